package server

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

func TestTheRememberedFingerprintFollowsEachChange(t *testing.T) {
	t.Parallel()
	type state struct {
		namespace, resource, condition, url, caBundle string
		admission                                     bool
	}
	var last fingerprinted
	s := state{"a", "secrets", "object.type == 'x'", "https://one", "one", true}
	for i, change := range []func(){
		func() {},
		func() { s.condition = "object.type == 'y'" },
		func() { s.condition = "has(object.data)" },
		func() { s.resource = "configmaps" },
		func() { s.namespace = "b" },
		func() { s.url = "https://two" },
		func() { s.caBundle = "two" },
		func() { s.admission = false },
	} {
		change()
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal(fmt.Appendf(nil, `{kind: NamespacedGeneratingPolicy, metadata: {name: p, namespace: %s}, spec: {
			evaluation: {admission: {enabled: %t}}, matchConditions: [{name: c, expression: %q}], generate: [{expression: "true"}],
			matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [%s], operations: [UPDATE]}]}}}`,
			s.namespace, s.admission, s.condition, s.resource), &object.Object); err != nil {
			t.Fatal(err)
		}
		registration, all := webhook.Registration{URL: s.url}, []*cel.Policy{cel.Compile(object)}
		if got, want := last.update(registration, all, []byte(s.caBundle)), registration.Fingerprint(all, []byte(s.caBundle)); got != want {
			t.Errorf("after change %d: got %s, want %s", i, got, want)
		}
	}
}
