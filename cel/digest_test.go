package cel_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

// The webhook and the index skip an update whose digest is unchanged, so a
// digest that misses a read would hide a transition.
func TestEqualDigestsMeanEqualAnswers(t *testing.T) {
	var policies []*cel.Policy
	for _, s := range []source{
		{conditions: []string{yes}},
		{conditions: []string{"has(object.metadata.labels.k)"}},
		{conditions: []string{"'k' in object.metadata.labels"}},
		{conditions: []string{"object.?metadata.?labels[?'k'].orValue('') == 'on'"}},
		{conditions: []string{"object.metadata.labels[object.metadata.annotations.k] == 'on'"}},
		{conditions: []string{"request.object.metadata.labels.exists(k, k == 'on')"}},
		{conditions: []string{"cel.bind(m, object.metadata, m.labels.k == 'on')"}},
		{conditions: []string{"dyn(request).object.metadata.labels.k == 'on'"}},
		{constraints: "objectSelector: {matchExpressions: [{key: k, operator: NotIn, values: ['off']}]}"},
		{exceptions: []string{yes}},
		{generate: "generator.Apply(object.metadata.labels.k, [{'apiVersion': 'v1', 'kind': 'Secret', 'metadata': {'name': 'a'}}])"},
		{generate: `[{template: {interpolate: cel, value: "apiVersion: v1\nkind: Secret\nmetadata:\n  name: (( object.metadata.labels.k ))\n  namespace: x\n"}}]`},
	} {
		policies = append(policies, s.mustCompile(t))
	}
	base := account(t)
	pairs := rapid.MapOf(rapid.SampledFrom([]string{"k", "on"}), rapid.SampledFrom([]string{"on", "off", "k"}))
	triggers := rapid.Custom(func(r *rapid.T) cel.Trigger {
		trigger := base
		trigger.Object = base.Object.DeepCopy()
		for _, field := range []string{"labels", "annotations"} {
			unstructured.RemoveNestedField(trigger.Object.Object, "metadata", field)
			if rapid.Bool().Draw(r, field) {
				_ = unstructured.SetNestedStringMap(trigger.Object.Object, pairs.Draw(r, field), "metadata", field)
			}
		}
		return trigger
	})
	rapid.Check(t, func(r *rapid.T) {
		a, b := triggers.Draw(r, "a"), triggers.Draw(r, "b")
		for i, p := range policies {
			if p.Digest(a.Object) != p.Digest(b.Object) {
				continue
			}
			diff := cmp.Diff(p.Match(t.Context(), a, nil), p.Match(t.Context(), b, nil)) +
				cmp.Diff(p.Wanted(t.Context(), a, &world{}), p.Wanted(t.Context(), b, &world{}))
			if diff != "" {
				r.Fatalf("policy %d: same digest, different answers:\n%s", i, diff)
			}
		}
	})
}

func TestDigestIgnoresWhatIsNotRead(t *testing.T) {
	p := source{conditions: []string{yes}}.mustCompile(t)
	before, after := account(t).Object, account(t).Object
	after.SetLabels(map[string]string{"k": "on", "other": "x"})
	if p.Digest(before) != p.Digest(after) {
		t.Error("an unrelated label changed the digest")
	}
}
