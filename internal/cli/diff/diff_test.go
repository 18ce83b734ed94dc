package diff

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/drift"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	o := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), o); err != nil {
		t.Fatal(err)
	}
	return o
}

func TestOnlyRealDifferencesAreShown(t *testing.T) {
	const (
		configMap = "apiVersion: v1\nkind: ConfigMap\n"
		secret    = "apiVersion: v1\nkind: Secret\n"
		pod       = "apiVersion: v1\nkind: Pod\n"
		binding   = "apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\n"
		stored    = "metadata: {name: x, uid: noise, labels: {generate.kyverno.io/policy-name: noise}, managedFields: [{manager: noise}]}\n"
	)
	for name, test := range map[string]struct {
		rendered, live string
		fromSecret     bool
		changes        []string
	}{
		"a changed, an added and a random key": {
			rendered: configMap + "data: {a: new, same: v, random: " + cel.NotRepeatable + "}", live: configMap + stored + "data: {a: old, same: v, random: noise, extra: e}",
			changes: []string{"- a: old", "- extra: e", "+ a: new"},
		},
		"defaults, status and an injected container": {
			rendered: pod + "spec: {containers: [{name: app, image: new}]}",
			live:     pod + stored + "spec: {nodeName: noise, containers: [{name: noise, image: noise}, {name: app, image: old, imagePullPolicy: noise}]}\nstatus: {phase: noise}",
			changes:  []string{"- - image: old", "+ - image: new"},
		},
		"a longer list, with defaults in it": {
			rendered: "apiVersion: v1\nkind: Service\nspec: {ports: [{port: 1}]}", live: "apiVersion: v1\nkind: Service\nspec: {ports: [{port: 1, protocol: noise}, {port: 2}]}",
			changes: []string{"- - port: 2"},
		},
		"an added subject": {
			rendered: binding + "subjects: [{kind: ServiceAccount, name: a}]", live: binding + "subjects: [{kind: ServiceAccount, name: a}, {name: b}]",
			changes: []string{"- - name: b"},
		},
		"the source's owner": {
			rendered: configMap + "metadata: {namespace: other, resourceVersion: '1', ownerReferences: [{kind: K, name: o, uid: u}]}",
			live:     configMap + "metadata: {ownerReferences: [{kind: K, name: o, uid: u}]}",
			changes:  []string{"- ownerReferences:", "- - kind: K", "- name: o", "- uid: u", "+ ownerReferences: []"},
		},
		"a Secret, in context lines too": {
			rendered: secret + "metadata: {labels: {l: new}, annotations: {applied: noise}}\ndata: {a: noiseAAA, same: noiseCCC}",
			live:     secret + "metadata: {labels: {l: old}, annotations: {applied: noise}}\ntype: Opaque\ndata: {a: noiseBBB, same: noiseCCC, extra: noiseDDD}",
			changes:  []string{"- a: '*** (before)'", "- extra: '***'", "+ a: '*** (after)'", "- l: old", "+ l: new"},
		},
		"built from a Secret": {
			rendered: binding + "subjects: [{kind: User, name: noise1}]", live: binding + "subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: noise2}]",
			fromSecret: true, changes: []string{"- name: '*** (before)'", "+ name: '*** (after)'"},
		},
		"control characters": {
			rendered: configMap + "data: {a: b}", live: configMap + `data: {a: "\e[2J\u202e\r"}`,
			changes: []string{`- a: "\e[2J\u202e\r"`, "+ a: b"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			rendered := parse(t, test.rendered)
			key := cel.Key{GroupKind: rendered.GroupVersionKind().GroupKind(), Namespace: "a", Name: "x"}
			before, after := drift.Sides(drift.Render(key, rendered), parse(t, test.live), downstream.Managers())
			text, err := object{downstream.RefOf(key, "v1", ""), before, after}.masked(test.fromSecret).unified()
			var changes []string
			for _, line := range strings.Split(text, "\n")[3:] {
				if strings.HasPrefix(line, "+") || strings.HasPrefix(line, "-") {
					changes = append(changes, strings.Join(strings.Fields(line[:1]+" "+line[1:]), " "))
				}
			}
			if err != nil || !slices.Equal(changes, test.changes) || strings.Contains(text, "noise") {
				t.Errorf("want %q and no noise, got %v:\n%s", test.changes, err, text)
			}
		})
	}
}
