package legacy

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func TestWhatAClusterPolicyMayGenerateIsNotPruned(t *testing.T) {
	key := cel.Key{GroupKind: schema.GroupKind{Kind: "ConfigMap"}, Namespace: "team", Name: "app-settings"}
	for rule, may := range map[string]bool{
		`generate: {kind: ConfigMap, name: app-settings, namespace: "{{request.object.metadata.name}}"}`: true,
		`generate: {kind: ConfigMap, name: "{{a}}-{{b}}ings"}`:                                           true,
		`generate: {foreach: [{kind: ConfigMap, name: "app-{{element}}"}]}`:                              true,
		`generate: {cloneList: {kinds: [v1/Secret, v1/ConfigMap]}}`:                                      true,
		`generate: {cloneList: {kinds: [v1/Secret]}}`:                                                    false,
		`generate: {kind: ConfigMap, name: app-settings, namespace: elsewhere}`:                          false,
		`generate: {kind: ConfigMap, name: "{{request.object.metadata.name}}-ca"}`:                       false,
		`generate: {kind: Secret, name: app-settings}`:                                                   false,
		`validate: {message: none}`:                                                                      false,
	} {
		rules := Policies{}
		if err := rules.add(kubetest.Parse("{kind: ClusterPolicy, metadata: {name: other}, spec: {rules: [{%s}]}}", rule)); err != nil {
			t.Fatal(err)
		}
		if got := rules.Sharers(key); (len(got) > 0) != may {
			t.Errorf("%s: got %v", rule, got)
		}
	}
}
