package cel_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

func TestWanted(t *testing.T) {
	object := func(kind, name string) string {
		return fmt.Sprintf("{'apiVersion': 'v1', 'kind': '%s', 'metadata': {'name': %s, 'namespace': 'ignored'}}", kind, name)
	}
	apply := func(list string) string { return "generator.apply('team', " + list + ")" }
	a := "[" + object("ConfigMap", "'a'") + "]"
	for name, c := range map[string]struct {
		source     source
		keys       string
		incomplete cel.Cause
		outputs    []cel.Output
	}{
		"literal": {source{generate: apply(a)}, "[ConfigMap team/a]", "", []cel.Output{{Kind: "ConfigMap", Name: "a"}}},
		"empty":   {source{generate: apply("[]")}, "[]", "", nil},
		"variable": {
			source{rest: fmt.Sprintf("variables: [{name: unused, expression: 'oldObject.x'}, {name: v, expression: %q}]", a), generate: apply("variables.v")},
			"[ConfigMap team/a]", "", []cel.Output{{Kind: "ConfigMap", Name: "a"}},
		},
		"comprehension": {
			source{generate: "object.metadata.labels.names.split('.').all(n, " + apply("["+object("ConfigMap", "n")+"]") + ")"},
			"[ConfigMap team/a ConfigMap team/b]", "", []cel.Output{{Kind: "ConfigMap"}},
		},
		"ternary":        {source{generate: no + " ? " + apply(a) + " : true"}, "[]", "", []cel.Output{{Kind: "ConfigMap", Name: "a"}}},
		"cluster-scoped": {source{generate: apply("[" + object("ClusterRole", "'a'") + "]")}, "[ClusterRole a]", "", []cel.Output{{Kind: "ClusterRole", Name: "a"}}},
		"clone":          {source{generate: apply("[resource.Get('v1', 'secrets', 'x', 'source')]")}, "[Secret team/source]", "", []cel.Output{{Resource: "secrets"}}},
		"whole list":     {source{generate: apply("[resource.List('v1', 'secrets', 'x')]")}, "[Secret team/source]", "", []cel.Output{{Resource: "secrets"}}},
		"filtered list": {
			source{generate: apply("dyn(resource.List('v1', 'secrets', 'x').items).filter(s, true)")},
			"[Secret team/source]", "", []cel.Output{{Resource: "secrets"}},
		},
		"template": {
			source{generate: `[{template: {interpolate: cel, value: "apiVersion: v1\nkind: Secret\nmetadata:\n  name: (( object.metadata.name ))-key\n  namespace: x\n"}}]`},
			"[Secret x/app-key]", "", []cel.Output{{Kind: "Secret"}},
		},
		"namespaced, 1.19":  {source{namespace: "team", generate: "generator.Apply(" + a + ")"}, "[ConfigMap team/a]", "", []cel.Output{{Kind: "ConfigMap", Name: "a"}}},
		"namespaced escape": {source{namespace: "mine", generate: apply(a)}, "[]", cel.Failed, []cel.Output{{Kind: "ConfigMap", Name: "a"}}},
		"missing source":    {source{generate: apply("[resource.Get('v1', 'secrets', 'x', 'absent')]")}, "[]", cel.Failed, []cel.Output{{Resource: "secrets"}}},
		"unserved kind":     {source{generate: apply("[" + object("Unserved", "'a'") + "]")}, "[]", cel.LookupFailed, []cel.Output{{Kind: "Unserved", Name: "a"}}},
		"swallowed lookup":  {source{generate: forbidden + " || " + apply(a)}, "[ConfigMap team/a]", cel.LookupFailed, []cel.Output{{Kind: "ConfigMap", Name: "a"}}},
		"swallowed request": {source{generate: "(" + byRequest + " ? " + apply(a) + " : false) || true"}, "[]", cel.Unrepeatable, []cel.Output{{Kind: "ConfigMap", Name: "a"}}},
		"random name":       {source{generate: apply("[" + object("ConfigMap", "random('[a-z]{5}')") + "]")}, "[]", cel.Unrepeatable, []cel.Output{{Kind: "ConfigMap"}}},
		"too many": {
			source{generate: apply("lists.range(1001).map(i, " + object("ConfigMap", "string(i)") + ")")},
			"[]", cel.OverLimit, []cel.Output{{Kind: "ConfigMap"}},
		},
		"runaway template": {
			source{generate: fmt.Sprintf(`[{template: {interpolate: cel, value: "apiVersion: v1\nkind: Secret\nx: (( %s ))\n"}}]`, runaway)},
			"[]", cel.OverLimit, []cel.Output{{Kind: "Secret"}},
		},
		"computed kind": {source{generate: apply("[object]")}, "[ServiceAccount team/app]", "", []cel.Output{{}}},
	} {
		t.Run(name, func(t *testing.T) {
			p := c.source.mustCompile(t)
			set := p.Wanted(t.Context(), account(t), &world{})
			if got := fmt.Sprint(set.Keys); got != c.keys || set.Incomplete != c.incomplete {
				t.Errorf("got %s %q (%s), want %s %q", got, set.Incomplete, set.Detail, c.keys, c.incomplete)
			}
			if !slices.Equal(p.Outputs(), c.outputs) {
				t.Errorf("outputs: got %+v, want %+v", p.Outputs(), c.outputs)
			}
		})
	}
}
