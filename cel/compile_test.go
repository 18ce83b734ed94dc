package cel_test

import (
	"bytes"
	"errors"
	"io/fs"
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

// TestWhatKyvernoAcceptsCompiles has one policy for each part of the language that users' policies rely on.
func TestWhatKyvernoAcceptsCompiles(t *testing.T) {
	in := func(objects string) string { return "generator.Apply(object.metadata.namespace, " + objects + ")" }
	one := func(name string) string { return in("[" + named(name) + "]") }
	const clone = "resource.Get('v1', 'secrets', 'team', 'source')"
	for name, c := range map[string]struct {
		source source
		// want has the names that it generates for the ServiceAccount team/app.
		want string
	}{
		"lower-case apply":       {source{generate: strings.Replace(one("'a'"), "Apply", "apply", 1)}, "a"},
		"mixed types in a map":   {source{generate: in("[{'apiVersion': 'v1', 'kind': 'Secret', 'immutable': true, 'metadata': {'name': 'a'}}]")}, "a"},
		"variables":              {source{rest: variables("object.metadata.name", "["+named("variables.v0")+"]"), generate: in("variables.v1")}, "app"},
		"a branch":               {source{generate: "has(object.secrets) ? " + one("'a'") + " : true"}, "a"},
		"a loop of calls":        {source{generate: "object.metadata.labels.names.split('.').all(n, " + one("n") + ")"}, "a b"},
		"two loop variables":     {source{generate: in("['a', 'b'].transformList(i, n, " + named("n + string(i)") + ")")}, "a0 b1"},
		"a binding":              {source{generate: "cel.bind(n, request.name.upperAscii().lowerAscii(), " + one("n") + ")"}, "app"},
		"optionals":              {source{generate: one("object.metadata.?annotations[?'name'].orValue('a')")}, "a"},
		"orValue, plain":         {source{generate: one("object.metadata.name.orValue('a')")}, "app"},
		"the namespace":          {source{generate: one("namespaceObject.metadata.labels.tier")}, "gold"},
		"a clone":                {source{generate: in("[" + clone + "]")}, "source"},
		"a cloned list":          {source{generate: in("[resource.List('v1', 'secrets', 'team')]")}, "source"},
		"namespaced, 1.18 style": {source{namespace: "team", generate: in("[" + clone + "]")}, "source"},
		"namespaced, 1.19 style": {source{namespace: "team", generate: "generator.Apply([resource.Get('v1', 'secrets', 'source')])"}, "source"},
		"a template":             {source{generate: templated("apiVersion: v1\nkind: Secret\nmetadata: {name: 'of-(( object.metadata.name ))', namespace: team}")}, "of-app"},
		"a random password":      {source{generate: in("[{'apiVersion': 'v1', 'kind': 'Secret', 'metadata': {'name': 'a'}, 'stringData': {'p': random('[a-z]{8}')}}]")}, "a"},
		"Kubernetes' libraries":  {source{conditions: []string{"quantity('1Gi').isGreaterThan(quantity('1Mi'))", "cidr('10.0.0.0/8').containsIP('10.1.1.1')", "isSemver('1.2.3')"}}, "a"},
		"Kyverno's libraries":    {source{generate: one("string(json.unmarshal('{\"n\": \"a\"}').n) + string(size(sha256('x')))")}, "a64"},
		"audit annotations":      {source{rest: "auditAnnotations: [{key: k, valueExpression: 'string(object.metadata.name)'}]"}, "a"},
	} {
		p := c.source.compile(t)
		verdict, set := p.Match(t.Context(), account(t), &world{}), p.Wanted(t.Context(), account(t), &world{})
		var got []string
		for _, key := range set.Keys {
			got = append(got, key.Name)
		}
		if verdict.Result != cel.Match || set.Incomplete != "" || strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %s, %+v and the error %v, want %s", name, verdict, set, p.Err, c.want)
		}
	}
}

// TestPublicPoliciesCompile reads other people's policies, which are no part of this repository.
func TestPublicPoliciesCompile(t *testing.T) {
	const dir = "../../shared/policies"
	table, err := os.ReadFile(filepath.Join(dir, "accepted.tsv"))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("skipped: no public policy was compiled, since there is no %s", dir)
	} else if err != nil {
		t.Fatal(err)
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
	if accepted := strings.Count(string(table), "\tyes\t"); compiled < max(accepted, 1) {
		t.Errorf("compiled %d policies from %d accepted files", compiled, accepted)
	}
}
