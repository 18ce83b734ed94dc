package differential_test

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// optIns are on every trigger and namespace: all that any policy selects by.
var optIns = map[string]string{
	"app": "critical", "app.kubernetes.io/managed-by": "my-app", "argocd.argoproj.io/secret-type": "repository",
	"color": "red", "networkpolicies": "one.two", "opt-in": "true", "xyz/namespace-creator": "enabled",
}

const podSpec = `{containers: [{name: app, image: corp.reg.com/app:1, securityContext: {allowPrivilegeEscalation: false}}]}`

// bodies make a trigger of each kind valid, and give it the fields that the policies read.
var bodies = map[string]string{
	"Namespace":      ``,
	"ServiceAccount": ``,
	"ConfigMap":      `data: {namespaces: "ID-1,ID-2,ID-3"}`,
	"Secret":         `stringData: {key: value}`,
	"NetworkPolicy":  `spec: {podSelector: {}}`,
	"Pod":            `spec: ` + podSpec,
	"Deployment":     `spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: ` + podSpec + `}}`,
}

// common are the sources that policies list, and Kyverno's leave to generate anything.
const common = `
{apiVersion: v1, kind: Namespace, metadata: {name: trust}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: roots, namespace: trust}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: intermediates, namespace: trust}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: subscriber, labels: {label-key: label-value}}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: baseline, namespace: default}, spec: {podSelector: {}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: differential}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:kyverno"}]
`

// What a policy's text spells out.
var (
	fixedName      = regexp.MustCompile(`object\.metadata\.name == '([\w-]+)'`)
	fixedNamespace = regexp.MustCompile(`object\.metadata\.namespace == '([\w-]+)'`)
	fixedTarget    = regexp.MustCompile(`(?:generator\.[aA]pply\("| namespace: )([\w-]+)`)
	fixedSource    = regexp.MustCompile(`resource\.[gG]et\("v1", "(secrets|configmaps)", (?:"([\w-]+)"|object\.metadata\.namespace), "([\w-]+)"\)`)
)

func (s *sample) spelled(pattern *regexp.Regexp) string {
	if match := pattern.FindStringSubmatch(s.text); match != nil {
		return match[1]
	}
	return ""
}

func build(t *testing.T, apiVersion, kind, namespace, name, body string) *unstructured.Unstructured {
	objects, err := cluster.Objects(fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\n%s", apiVersion, kind, name, body))
	must(t, err)
	objects[0].SetNamespace(namespace)
	return objects[0]
}

// stage makes up a trigger that matches, and returns what must exist before it.
func (s *sample) stage(t *testing.T, catalog *kube.Catalog) (before []*unstructured.Unstructured) {
	s.kind, _ = catalog.ByResource(policies.TriggerResources(s.policy)[0])
	body, known := bodies[s.kind.Kind]
	if !known {
		t.Fatalf("%s: add a %s to bodies", s.file, s.kind.Kind)
	}
	need := func(kind, namespace, name string) {
		if name != "" {
			before = append(before, build(t, "v1", kind, namespace, name, ""))
		}
	}
	name, home := cmp.Or(s.spelled(fixedName), s.id), ""
	if names := s.policy.Rules()[0].ResourceNames; len(names) > 0 {
		name = names[0]
	}
	if s.kind.Namespaced {
		home = cmp.Or(s.policy.Namespace, s.spelled(fixedNamespace), s.id)
	} else {
		name = cmp.Or(s.policy.Namespace, name)
	}
	s.trigger = build(t, s.kind.Preferred().GroupVersion().String(), s.kind.Kind, home, name, strings.ReplaceAll(body, "ID", s.id))
	labels := maps.Clone(optIns)
	labels[sampleLabel] = s.id
	if s.kind.Kind == "Secret" {
		labels["label-key"] = "label-value"
	}
	s.trigger.SetLabels(labels)

	need("Namespace", "", home)
	if s.policy.Namespace == "" {
		need("Namespace", "", s.spelled(fixedTarget))
	}
	if s.kind.Kind == "Pod" {
		need("ServiceAccount", home, "default")
	}
	if strings.Contains(s.text, "object.data.namespaces") {
		for _, suffix := range []string{"-1", "-2", "-3"} {
			need("Namespace", "", s.id+suffix)
		}
	}
	for _, source := range fixedSource.FindAllStringSubmatch(s.text, -1) {
		need("Namespace", "", source[2])
		need(map[string]string{"secrets": "Secret", "configmaps": "ConfigMap"}[source[1]], cmp.Or(source[2], home), source[3])
	}
	for _, object := range before {
		if object.GetKind() == "Namespace" {
			object.SetLabels(optIns)
		}
	}
	return before
}
