package cel_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

func TestCompileErrorsNameTheField(t *testing.T) {
	for _, c := range []struct {
		source source
		want   string
	}{
		{source{conditions: []string{yes, "1 +"}}, "spec.matchConditions[1].expression: line 1"},
		{source{conditions: []string{"object.metadata.name"}}, "must return bool"},
		{source{conditions: []string{"variables.v == 1"}, rest: "variables: [{name: v, expression: '1'}]"}, "variables.v is not defined here"},
		{source{rest: "variables: [{name: v, expression: variables.v}]"}, "spec.variables[0].expression"},
		{source{rest: "variables: [{name: v, expression: 'dyn(variables).v'}]"}, "followed by a name"},
		{source{rest: "variables: [{name: v, expression: '1'}, {name: v, expression: variables.v}]"}, "defined twice"},
		{source{generate: "generator.Apply([])"}, "spec.generate[0].expression"},
		{source{generate: "[{}]"}, "exactly one of"},
		{source{generate: `[{template: {value: "a: [hunter2"}}]`}, "spec.generate[0].template.value"},
		{source{generate: `{'password' 'hunter2'}`}, "syntax error"},
		{source{constraints: "resourceRules: []"}, "needs at least one rule"},
		{source{constraints: "objectSelector: {matchExpressions: [{key: a, operator: Near}]}"}, "objectSelector"},
		{source{rest: "variables: 7"}, "spec.variables"},
	} {
		p := c.source.compile(t)
		if p.Err == nil || !strings.Contains(p.Err.Error(), c.want) || strings.Contains(p.Err.Error(), "hunter2") {
			t.Errorf("%+v: got %v, want %q and no literal", c.source, p.Err, c.want)
		}
		if v := p.Match(t.Context(), account(t), nil); v.Cause != cel.Broken {
			t.Errorf("%+v: a broken policy gave %s", c.source, v)
		}
	}
}

func TestPublicPoliciesCompile(t *testing.T) {
	const dir = "../../shared/policies"
	table, err := os.ReadFile(filepath.Join(dir, "accepted.tsv"))
	if err != nil {
		t.Skipf("skipped: the public sample policies are absent: %v", err)
	}
	compiled := 0
	for line := range strings.Lines(string(table)) {
		columns := strings.Split(line, "\t")
		if len(columns) < 2 || columns[1] != "yes" {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, columns[0]))
		if err != nil {
			t.Fatal(err)
		}
		decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(data))
		for object := new(unstructured.Unstructured); decoder.Decode(object) == nil; object = new(unstructured.Unstructured) {
			if !strings.HasSuffix(object.GetKind(), "GeneratingPolicy") {
				continue
			}
			compiled++
			if err := cel.Compile(object).Err; err != nil {
				t.Errorf("%s: %v", columns[0], err)
			}
		}
	}
	if accepted := strings.Count(string(table), "\tyes\t"); compiled < accepted {
		t.Errorf("compiled %d policies from %d accepted files", compiled, accepted)
	}
}
