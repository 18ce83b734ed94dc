package kyverno

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

const componentLabel = "app.kubernetes.io/component"

// component is one of Kyverno's controllers: its label, its binary and image, and its container in the chart.
type component struct{ label, binary, container string }

var (
	background = component{"background-controller", "background-controller", "controller"}
	admission  = component{"admission-controller", "kyverno", "kyverno"}
)

// fact is a value and its source or, if it is not known, the reason for that.
type fact[T any] struct {
	value  T
	known  bool
	source string
}

func known[T any](value T, source string) fact[T] { return fact[T]{value, true, source} }

func unknown[T any](why string) fact[T] { return fact[T]{source: why} }

// agreed is what both say.
func agreed[T comparable](a, b fact[T], disagreement string) fact[T] {
	switch {
	case !a.known:
		return a
	case !b.known:
		return b
	case a.value != b.value:
		return unknown[T](disagreement)
	}
	return a
}

func older(a, b fact[*version.Version]) fact[*version.Version] {
	if !a.known || (b.known && b.value.AtLeast(a.value)) {
		return a
	}
	return b
}

// controller is what holds for every pod of one component.
type controller struct {
	component           component
	version             fact[*version.Version]
	exceptions, protect fact[Toggle]
	// exceptionNamespace is "*" for any.
	exceptionNamespace, configMap fact[string]
	account                       fact[string]
}

func unknownController(of component, why string) controller {
	return controller{of, unknown[*version.Version](why), unknown[Toggle](why), unknown[Toggle](why), unknown[string](why), unknown[string](why), unknown[string](why)}
}

// and is the careful side of two sets of pods that may both be running.
func (c controller) and(other controller, disagreement string) controller {
	return controller{
		c.component, older(c.version, other.version),
		agreed(c.exceptions, other.exceptions, disagreement), agreed(c.protect, other.protect, disagreement),
		agreed(c.exceptionNamespace, other.exceptionNamespace, disagreement), agreed(c.configMap, other.configMap, disagreement),
		agreed(c.account, other.account, disagreement),
	}
}

// controllerOf reads a Deployment. Its spec does not show the pods that a rollout has yet
// to replace: those are as it was last read, or unknown.
func controllerOf(d *appsv1.Deployment, last *controller) controller {
	of := background
	if d.Labels[componentLabel] == admission.label {
		of = admission
	}
	source := "Deployment " + d.Namespace + "/" + d.Name
	c := fromTemplate(of, d.Spec.Template.Spec.Containers, source)
	account := known(cmp.Or(d.Spec.Template.Spec.ServiceAccountName, "default"), source)
	unseen := d.Status.ObservedGeneration != 0 && d.Status.ObservedGeneration < d.Generation
	switch rolling := source + " is rolling out"; {
	case !unseen && d.Status.UpdatedReplicas >= d.Status.Replicas:
	case last == nil:
		c = unknownController(of, rolling)
	default:
		// An old pod holds Kyverno's Lease, and so does the work, until the rollout ends.
		c, account = c.and(*last, rolling), last.account
	}
	// Never unknown: a guess in its place would turn the gate off for as long as a rollout lasts.
	c.account = account
	return c
}

func fromTemplate(of component, containers []corev1.Container, source string) controller {
	container := mainContainer(of, containers)
	if container == nil {
		return unknownController(of, "it is not clear which container of "+source+" is Kyverno")
	}
	c := unknownController(of, "the arguments and variables of "+source+" do not show it")
	c.version.source = fmt.Sprintf("the image %s of %s has no release's tag", container.Image, source)
	if _, tag := splitImage(container.Image); ParseVersion(tag) != nil {
		c.version = known(ParseVersion(tag), source)
	}
	if name, shown := variableOf(container, "INIT_CONFIG"); shown {
		c.configMap = known(cmp.Or(name, defaultConfigMap), source)
	}
	flags, sure := flagsOf(container, of.binary)
	if !sure {
		return c
	}
	if enabled := toggleOf(flags[enableExceptionsFlag]); enabled != "" {
		c.exceptions = known(enabled, source)
	}
	if namespace := flags[exceptionNamespaceFlag]; !substituted(namespace) {
		c.exceptionNamespace = known(cmp.Or(namespace, AnyNamespace), source)
	}
	protect, shown := flags[protectFlag], true
	if protect == "" {
		protect, shown = variableOf(container, "FLAG_PROTECT_MANAGED_RESOURCES")
	}
	if shown && toggleOf(protect) != "" {
		c.protect = known(toggleOf(protect), source)
	}
	return c
}

// mainContainer tells Kyverno from its sidecars, or returns nil.
func mainContainer(of component, containers []corev1.Container) *corev1.Container {
	for _, is := range []func(corev1.Container) bool{
		func(c corev1.Container) bool {
			name, _ := splitImage(c.Image)
			return strings.HasSuffix(name, of.binary)
		},
		func(c corev1.Container) bool { return c.Name == of.container },
		func(corev1.Container) bool { return true },
	} {
		if found := slices.DeleteFunc(slices.Clone(containers), func(c corev1.Container) bool { return !is(c) }); len(found) == 1 {
			return &found[0]
		}
	}
	return nil
}
