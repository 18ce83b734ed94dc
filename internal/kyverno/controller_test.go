package kyverno

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// deployment takes containers in YAML's flow style.
func deployment(t *testing.T, of component, containers string) *appsv1.Deployment {
	t.Helper()
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "kyverno", Name: of.label, Labels: map[string]string{componentLabel: of.label}}}
	if err := yaml.UnmarshalStrict([]byte("["+containers+"]"), &d.Spec.Template.Spec.Containers); err != nil {
		t.Fatal(err)
	}
	return d
}

func (f fact[T]) String() string {
	if !f.known {
		return "?"
	}
	return fmt.Sprint(f.value)
}

func TestVersionComesFromTheImage(t *testing.T) {
	const digest = "@sha256:0123456789abcdef"
	for image, want := range map[string]string{
		"reg.kyverno.io/kyverno/background-controller:v1.19.1": "1.19.1",
		"mirror:5000/background-controller:1.18.2" + digest:    "1.18.2",
		"background-controller:v1.20.0-rc.1":                   "1.20.0",
		"background-controller:v1.19.2-fips":                   "1.19.2",
		"background-controller:v1.19":                          "1.19",
		"background-controller:v1.19.0-rc.1":                   "?",
		"background-controller:latest":                         "?",
		"background-controller:v1":                             "?",
		"background-controller:3.9.2":                          "?",
		"background-controller:2026.10.1":                      "?",
		"background-controller" + digest:                       "?",
		"mirror:1.19/background-controller":                    "?",
	} {
		if got := fromTemplate(background, []corev1.Container{{Image: image}}, "").version; got.String() != want {
			t.Errorf("%s: got %s, want %s", image, got, want)
		}
	}
}

func TestSidecarsAreNotTakenForKyverno(t *testing.T) {
	for containers, want := range map[string]string{
		"{name: controller, image: 'proxy:1.27.0'}, {name: main, image: 'k/background-controller:v1.18.2'}": "1.18.2",
		"{name: proxy, image: 'proxy:1.27.0'}, {name: controller, image: 'renamed:v1.18.2'}":                "1.18.2",
		"{name: proxy, image: 'proxy:1.27.0'}, {name: main, image: 'renamed:v1.18.2'}":                      "?",
	} {
		if got := controllerOf(deployment(t, background, containers), nil).version; got.String() != want {
			t.Errorf("%s: got %s, want %s", containers, got, want)
		}
	}
}

func TestFlagsAndVariables(t *testing.T) {
	const protected = "env: [{name: FLAG_PROTECT_MANAGED_RESOURCES, value: 'true'}]"
	// The exceptions, their namespace, protectManagedResources and the ConfigMap.
	for fields, want := range map[string]string{
		"":                               "off * off kyverno",
		"args: [-enablePolicyException]": "on * off kyverno",
		"args: [--enablePolicyException=1, --exceptionNamespace=]":          "on * off kyverno",
		"args: [--enablePolicyException, --enablePolicyException=false]":    "off * off kyverno",
		"args: [--v, '2', --enablePolicyException, -exceptionNamespace, a]": "on a off kyverno",
		"args: [--enablePolicyException, 'false', --exceptionNamespace=a]":  "on * off kyverno",
		"args: [--, --enablePolicyException]":                               "off * off kyverno",
		"args: [--dumpPayload, --enablePolicyException]":                    "on * off kyverno",
		"args: [--enablePolicyException, --dumpPayload, 'true', -v=2]":      "? ? ? kyverno",
		"args: [--enablePolicyException=$(ON), --exceptionNamespace=$(NS)]": "? ? off kyverno",
		"args: [$(EXTRA)]": "? ? ? kyverno",
		"command: [/ko-app/kyverno, -enablePolicyException], args: [--v=2]":  "on * off kyverno",
		"command: [sh, -c], args: [kyverno --enablePolicyException]":         "? ? ? kyverno",
		"args: [--protectManagedResources, 'true', --enablePolicyException]": "on * on kyverno",
		protected: "off * on kyverno",
		protected + ", args: [--protectManagedResources=false]":               "off * off kyverno",
		"env: [{name: INIT_CONFIG, value: a}, {name: INIT_CONFIG, value: b}]": "off * off b",
		"env: [{name: INIT_CONFIG, valueFrom: {configMapKeyRef: {key: a}}}]":  "off * off ?",
		"envFrom: [{configMapRef: {name: a}}]":                                "off * ? ?",
		"envFrom: [{prefix: OTEL_, configMapRef: {name: a}}]":                 "off * off kyverno",
	} {
		c := controllerOf(deployment(t, admission, "{"+fields+"}"), nil)
		if got := fmt.Sprint(c.exceptions, c.exceptionNamespace, c.protect, c.configMap); got != want {
			t.Errorf("%s: got %s, want %s", fields, got, want)
		}
	}
}

func TestARolloutTakesTheCarefulSide(t *testing.T) {
	const before, after = "{image: 'b:v1.18.2', args: [--enablePolicyException]}", "{image: 'b:v1.19.1'}"
	var (
		unseen  = appsv1.DeploymentStatus{ObservedGeneration: 1, Replicas: 1, UpdatedReplicas: 1}
		rolling = appsv1.DeploymentStatus{ObservedGeneration: 2, Replicas: 2, UpdatedReplicas: 1}
		done    = appsv1.DeploymentStatus{ObservedGeneration: 2, Replicas: 1, UpdatedReplicas: 1}
	)
	for name, c := range map[string]struct {
		last, now string
		status    appsv1.DeploymentStatus
		want      string
	}{
		"not begun":        {before, after, unseen, "1.18.2 ?"},
		"an upgrade":       {before, after, rolling, "1.18.2 ?"},
		"a downgrade":      {after, before, rolling, "1.18.2 ?"},
		"a restart":        {after, after, rolling, "1.19.1 off"},
		"first seen in it": {"", after, rolling, "? ?"},
		"done":             {before, after, done, "1.19.1 off"},
	} {
		var last *controller
		if c.last != "" {
			last = new(controllerOf(deployment(t, background, c.last), nil))
		}
		d := deployment(t, background, c.now)
		d.Generation, d.Status = 2, c.status
		got := controllerOf(d, last)
		if fmt.Sprint(got.version, got.exceptions) != c.want || (!got.exceptions.known && !strings.Contains(got.exceptions.source, "rolling out")) {
			t.Errorf("%s: got %s %s (%s), want %s", name, got.version, got.exceptions, got.exceptions.source, c.want)
		}
	}
}
