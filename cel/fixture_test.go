package cel_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

const (
	accountRule  = `resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [serviceaccounts]}]`
	oneConfigMap = `generator.Apply('team', [{'apiVersion': 'v1', 'kind': 'ConfigMap', 'metadata': {'name': 'a'}}])`
)

func parse(t testing.TB, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

// source is a policy on ServiceAccounts, in which every field is optional.
type source struct {
	namespace, constraints, rest, generate string
	conditions                             []string
	exceptions                             []string
}

func (s source) compile(t testing.TB) *cel.Policy {
	t.Helper()
	kind := "GeneratingPolicy"
	if s.namespace != "" {
		kind = cel.NamespacedKind
	}
	if !strings.Contains(s.constraints, "resourceRules") {
		s.constraints = accountRule + ", " + s.constraints
	}
	if s.generate == "" {
		s.generate = oneConfigMap
	}
	if !strings.HasPrefix(s.generate, "[{") {
		s.generate = fmt.Sprintf("[{expression: %q}]", s.generate)
	}
	var conditions string
	for i, c := range s.conditions {
		conditions += fmt.Sprintf("{name: c%d, expression: %q},", i, c)
	}
	var exceptions []*unstructured.Unstructured
	for _, e := range s.exceptions {
		exceptions = append(exceptions, parse(t, fmt.Sprintf("{kind: PolicyException, spec: {matchConditions: [{name: e, expression: %q}]}}", e)))
	}
	return cel.Compile(parse(t, fmt.Sprintf(
		"{kind: %s, metadata: {name: p, namespace: %q}, spec: {matchConstraints: {%s}, matchConditions: [%s], generate: %s, %s}}",
		kind, s.namespace, s.constraints, conditions, s.generate, s.rest)), exceptions...)
}

func (s source) mustCompile(t testing.TB) *cel.Policy {
	t.Helper()
	p := s.compile(t)
	if p.Err != nil {
		t.Fatal(p.Err)
	}
	return p
}

func account(t testing.TB) cel.Trigger {
	return cel.Trigger{
		Object: parse(t, `{apiVersion: v1, kind: ServiceAccount, secrets: [{name: s}],
			metadata: {name: app, namespace: team, labels: {k: "on", names: a.b}}}`),
		Resource:  corev1.SchemeGroupVersion.WithResource("serviceaccounts"),
		Namespace: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team", Labels: map[string]string{"tier": "gold"}}},
	}
}

// world holds one object of any resource under the name "source", and fails for "forbidden".
type world struct{ reads []string }

func (w *world) Get(_ context.Context, r schema.GroupVersionResource, namespace, name string, _ ...string) (*unstructured.Unstructured, error) {
	w.reads = append(w.reads, namespace+"/"+name)
	switch name {
	case "source":
		kind := map[string]string{"secrets": "Secret", "configmaps": "ConfigMap"}[r.Resource]
		return &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "v1", "kind": kind, "data": map[string]any{"value": "hunter2"},
			"metadata": map[string]any{"name": name, "namespace": namespace},
		}}, nil
	case "absent":
		return nil, nil
	}
	return nil, fmt.Errorf("%s is forbidden", name)
}

func (w *world) List(ctx context.Context, r schema.GroupVersionResource, namespace string, _ map[string]string) (*unstructured.UnstructuredList, error) {
	item, err := w.Get(ctx, r, namespace, "source")
	return &unstructured.UnstructuredList{Object: map[string]any{"kind": "List"}, Items: []unstructured.Unstructured{*item}}, err
}

func (*world) Resource(kind schema.GroupKind) (metav1.APIResource, error) {
	if kind.Kind == "Unserved" {
		return metav1.APIResource{}, fmt.Errorf("%s is not served", kind)
	}
	return metav1.APIResource{Name: strings.ToLower(kind.Kind) + "s", Namespaced: !strings.HasPrefix(kind.Kind, "Cluster")}, nil
}
