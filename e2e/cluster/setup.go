package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

// defaultWorkers is Kyverno's default for --genWorkers.
const defaultWorkers = 10

// Versions are the Kyverno versions that are built and run here, newest first.
var Versions = []string{"v1.19.1", "v1.18.2"}

// Setup is one way in which people run Kyverno.
type Setup struct {
	// Name fits a subtest.
	Name string
	Options
}

// ProtectedSetup stands in for Kyverno 1.19.2 and 1.20 at their defaults.
var ProtectedSetup = Setup{Versions[0] + "-protected", Options{Kyverno: Versions[0], Protected: true}}

// Setups are those that the scenarios run on, newest first.
var Setups = []Setup{
	ProtectedSetup,
	{Versions[0], Options{Kyverno: Versions[0]}},
	{Versions[1], Options{Kyverno: Versions[1]}},
}

// KyvernoAtLeast compares the running version with one such as "1.19".
func (c *Cluster) KyvernoAtLeast(least string) bool {
	running, err := version.ParseGeneric(c.Kyverno)
	return err == nil && running.AtLeast(version.MustParseGeneric(least))
}

func (c *Cluster) choose(opts Options) {
	c.Kyverno, c.Protected, c.Exceptions = opts.Kyverno, opts.Protected, !opts.Protected
	// 1.18's workers share their state, and label objects with each other's triggers.
	c.Workers = cmp.Or(opts.Workers, 1)
	if opts.Protected {
		c.Workers = cmp.Or(opts.Workers, defaultWorkers)
	}
}

// settings are the arguments that a controller's process and its Deployment share.
func (c *Cluster) settings(controller string) []string {
	args := []string{"--enableReporting=", fmt.Sprint("--enablePolicyException=", c.Exceptions)}
	if c.Exceptions {
		args = append(args, "--exceptionNamespace=*")
	}
	if controller == background && c.Workers != defaultWorkers {
		args = append(args, fmt.Sprint("--genWorkers=", c.Workers))
	}
	return args
}

// describe makes a controller's Deployment say what its process runs with.
func (c *Cluster) describe(deployment *appsv1.Deployment) {
	container := &deployment.Spec.Template.Spec.Containers[0]
	for _, setting := range c.settings(deployment.Name) {
		name, _, _ := strings.Cut(setting, "=")
		others := slices.DeleteFunc(container.Args, func(arg string) bool { return strings.HasPrefix(arg, name+"=") })
		container.Args = append(others, setting)
	}
}

// learn is the reverse of describe, for the background controller of an existing cluster.
func (c *Cluster) learn(deployment *appsv1.Deployment) (err error) {
	container := deployment.Spec.Template.Spec.Containers[0]
	image, _, _ := strings.Cut(container.Image, "@")
	c.Kyverno, c.Workers = image[strings.LastIndex(image, ":")+1:], defaultWorkers
	if _, err := version.ParseGeneric(c.Kyverno); err != nil {
		return fmt.Errorf("the tag of Kyverno's image %s must be a version", container.Image)
	}
	for _, arg := range container.Args {
		switch name, value, _ := strings.Cut(strings.TrimLeft(arg, "-"), "="); name {
		case "enablePolicyException":
			c.Exceptions, err = strconv.ParseBool(cmp.Or(value, "true"))
		case "genWorkers":
			c.Workers, err = strconv.Atoi(value)
		}
		if err != nil {
			return fmt.Errorf("reading Kyverno's argument %s: %w", arg, err)
		}
	}
	return nil
}
