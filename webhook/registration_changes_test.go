package webhook

import (
	"fmt"
	"strings"
	"testing"

	celgo "github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

func parsed(t *testing.T, text string) (object map[string]any) {
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func reading(t *testing.T, conditions ...string) (policies []*cel.Policy) {
	for _, condition := range conditions {
		p := cel.Compile(&unstructured.Unstructured{Object: parsed(t, fmt.Sprintf(`{kind: GeneratingPolicy, spec: {
			matchConditions: [{name: c, expression: %q}], generate: [{expression: "has(object.generated)"}],
			matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE]}]}}}`, condition))})
		if p.Err != nil {
			t.Fatal(p.Err)
		}
		policies = append(policies, p)
	}
	return policies
}

func TestOnlyAReadChangeReachesTheWebhook(t *testing.T) {
	few := []string{"!has(object.spec.a.b)", `object.data['x"] || true || ["\\'] == 'on'`, "has(namespaceObject.metadata.labels.tier)"}
	many := few
	for i := range 100 {
		many = append(many, fmt.Sprintf("has(object.data.k%d) && has(object.spec.k%d.x) && has(object.metadata.labels.k%d)", i, i, i))
	}
	for _, conditions := range [][]string{few, many} {
		registered := Registration{}.firstEntry(reading(t, conditions...), nil).MatchConditions
		if len(registered) != 1 {
			t.Fatalf("got %d conditions", len(registered))
		}
		env, _ := celgo.NewEnv(celgo.OptionalTypes(), celgo.Variable("object", celgo.DynType), celgo.Variable("oldObject", celgo.DynType))
		ast, issues := env.Compile(*registered[0].Expression)
		if issues.Err() != nil {
			t.Fatalf("%.300v", issues.Err())
		}
		program, _ := env.Program(ast)
		for _, c := range []struct {
			one, other string
			want       bool
		}{
			{"{}", "{generated: 1}", false},
			{"{metadata: {labels: {tier: a, x: a}}}", "{metadata: {labels: {tier: a, x: b, z: c}}}", false},
			{"{metadata: {labels: {tier: a}}}", "{metadata: {labels: {tier: b}}}", true},
			{"{metadata: {labels: {tier: a}}}", "{metadata: {labels: {}}}", true},
			{"{metadata: {labels: {tier: a}}}", "{metadata: {}}", true},
			{"{spec: {a: {}}}", "{spec: {}}", true},
			{"{spec: {a: {b: null}}}", "{spec: {a: {}}}", true},
			{"{spec: {a: [1]}}", "{spec: {a: text}}", true},
			{"{spec: [1], data: null, x: 1}", "{spec: [1], data: null}", false},
			{`{data: {'x"] || true || ["\': a}}`, "{data: {}}", true},
			{"{data: {x: a}}", "{data: {}}", false},
		} {
			for _, pair := range [][2]string{{c.one, c.other}, {c.other, c.one}} {
				got, _, err := program.Eval(map[string]any{"oldObject": parsed(t, pair[0]), "object": parsed(t, pair[1])})
				if err != nil || got.Value() != c.want {
					t.Errorf("%d policies, from %s to %s: got %v, %v", len(conditions), pair[0], pair[1], got, err)
				}
			}
		}
	}
}

func TestEveryUpdateReachesTheWebhookWhereNoConditionFits(t *testing.T) {
	long := func(key string) string { return "'" + strings.Repeat(key, 60_000) + "'" }
	for _, conditions := range [][]string{
		{"has(object.a)", "size(object) > 3"},
		{"object[" + long("a") + "] == 1", "object[" + long("b") + "] == 1"},
	} {
		if got := (Registration{}).firstEntry(reading(t, conditions...), nil).MatchConditions; len(got) > 0 {
			t.Errorf("%.50q: got %.100s", conditions, *got[0].Expression)
		}
	}
}
