package kyverno

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

// Kyverno's own flags that matter here. Only the first is a boolean to Go's flag package.
const (
	enableExceptionsFlag   = "enablePolicyException"
	exceptionNamespaceFlag = "exceptionNamespace"
	protectFlag            = "protectManagedResources"
)

var (
	// Any other number, such as a date or the chart's version, says nothing about Kyverno.
	releaseTag = regexp.MustCompile(`^v?[12]\.\d+(\.\d+)?([-_+].*)?$`)
	// What ScopesByTrigger or UpdatesInPlace promises may have come after one of these.
	preRelease119 = regexp.MustCompile(`^v?1\.19\.[01]-(alpha|beta|rc|dev)`)
)

// ParseVersion reads a release's tag, such as v1.19.1 or 1.19.1-fips. It returns nil for any other.
func ParseVersion(tag string) *version.Version {
	if !releaseTag.MatchString(tag) || preRelease119.MatchString(tag) {
		return nil
	}
	v, _ := version.ParseGeneric(tag)
	return v
}

// splitImage returns the last part of an image's name, and its tag.
func splitImage(image string) (name, tag string) {
	image, _, _ = strings.Cut(image, "@")
	name, tag, _ = strings.Cut(path.Base(image), ":")
	return name, tag
}

// flagsOf reads a container's command line as Go's flag package does. It returns false if that is in doubt.
func flagsOf(c *corev1.Container, binary string) (map[string]string, bool) {
	args := c.Args
	if len(c.Command) > 0 {
		// A shell or a wrapper may pass on anything.
		if !strings.HasSuffix(c.Command[0], binary) {
			return nil, false
		}
		args = slices.Concat(c.Command[1:], args)
	}
	flags := map[string]string{}
	for i := 0; i < len(args); i++ {
		name, value, hasValue := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(args[i], "-"), "-"), "=")
		if substituted(name) {
			return nil, false
		}
		if name == "" || !strings.HasPrefix(args[i], "-") {
			break
		}
		switch {
		case hasValue:
		case name == enableExceptionsFlag:
			value = "true"
		case i+1 == len(args):
		case name == exceptionNamespaceFlag, name == protectFlag:
			i++
			value = args[i]
		case args[i+1] == "true", args[i+1] == "false", substituted(args[i+1]):
			// After a boolean flag this word ends the flags, after any other it is the value.
			return nil, false
		case !strings.HasPrefix(args[i+1], "-"):
			i++
		}
		flags[name] = value
	}
	return flags, true
}

// substituted reports whether the kubelet may put a variable's value into the text.
func substituted(text string) bool { return strings.Contains(text, "$(") }

// variableOf returns a variable's value, "" if it is not set, and false if the pod's spec does not show it.
func variableOf(c *corev1.Container, name string) (string, bool) {
	for _, v := range slices.Backward(c.Env) {
		if v.Name == name {
			return v.Value, v.ValueFrom == nil && !substituted(v.Value)
		}
	}
	return "", !slices.ContainsFunc(c.EnvFrom, func(from corev1.EnvFromSource) bool { return strings.HasPrefix(name, from.Prefix) })
}

// toggleOf reads a boolean that is off by default.
func toggleOf(text string) Toggle {
	switch on, err := strconv.ParseBool(text); {
	case on:
		return On
	case err == nil || text == "":
		return Off
	default:
		return ""
	}
}
