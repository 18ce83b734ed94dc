package cel_test

import (
	"fmt"
	"testing"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

const password = "random('[a-z]{9}')"

func holding(data string) string {
	return "{'apiVersion': 'v1', 'kind': 'Secret', 'metadata': {'name': 'a'}, 'stringData': " + data + "}"
}

func secretTemplate(rest string) string {
	return templated("apiVersion: v1\nkind: Secret\nmetadata: {name: a, namespace: team}\n" + rest)
}

func TestUnrepeatableDataKeepsTheName(t *testing.T) {
	secret := holding("{'p': " + password + "}")
	for name, s := range map[string]source{
		"random":     {generate: applied("[" + secret + "]")},
		"http":       {generate: applied("[" + holding("http.Get('http://127.0.0.1:1')") + "]")},
		"annotation": {generate: applied("[{'apiVersion': 'v1', 'kind': 'Secret', 'metadata': {'name': 'a', 'annotations': {'by': request.userInfo.username, ?'at': optional.of(string(time.now()))}}}]")},
		"variables":  {rest: variables(password, holding("{'p': variables.v0}"), "[dyn(variables.v1)]"), generate: applied("variables.v2")},
		"loops":      {generate: "['x'].all(n, " + applied("['y'].map(m, "+secret+")") + ")"},
		"bound":      {generate: "cel.bind(p, " + password + ", cel.bind(s, " + holding("{'p': p}") + ", " + applied("[s]") + "))"},
		"items":      {generate: no + " || " + applied("[{'items': ["+secret+"]}]")},
		"template":   {rest: variables(password), generate: secretTemplate("stringData:\n  p: x-(( variables.v0 ))\n  by: (( request.userInfo.username ))")},
		"spliced":    {rest: variables(holding("{'p': " + password + "}")), namespace: "team", generate: templated("(( variables.v0 ))")},
	} {
		p := s.mustCompile(t)
		if set := p.Wanted(t.Context(), account(t), &world{}); set.Incomplete != "" || fmt.Sprint(set.Keys) != "[Secret team/a]" || len(p.Unrepeatable()) == 0 {
			t.Errorf("%s: got %+v, with the inputs %q", name, set, p.Unrepeatable())
		}
	}
}

func TestWhatDecidesANameStaysUnknown(t *testing.T) {
	secret, other := holding("{'p': "+password+"}"), applied("["+named("'b'")+"]")
	held := variables(secret)
	after := func(condition string) source {
		return source{rest: held, generate: applied("[variables.v0]") + " && ((" + condition + " ? " + other + " : true) || true)"}
	}
	for name, s := range map[string]source{
		"namespace":       {generate: "generator.Apply(" + password + ", [" + secret + "])"},
		"read back":       {rest: held, generate: applied("[variables.v0, " + named("variables.v0.stringData.p") + "]")},
		"compared":        after("variables.v0.stringData.p == 'x'"),
		"compared whole":  after("variables.v0.stringData == {'p': 'x'}"),
		"counted":         after("size(variables.v0.stringData) == 0"),
		"bound and read":  {generate: "cel.bind(s, " + secret + ", " + applied("[s]") + " && (s.stringData.p == 'x' ? " + other + " : true))"},
		"filter":          {generate: applied("[" + secret + "].filter(s, s.stringData.p == 'x')")},
		"fallback":        {generate: applied("["+secret+"]") + " || " + other},
		"first that does": {generate: "['a', 'b'].exists(n, " + applied("["+secret+"]") + ")"},
		"Apply in data":   {generate: applied("[" + holding("{'p': string("+password+" == 'x' ? "+other+" : true)}") + "]")},
		"template alias":  {generate: templated("apiVersion: v1\nkind: Secret\ntype: &n (( " + password + " ))\nmetadata: {name: *n, namespace: team}")},
	} {
		if set := s.mustCompile(t).Wanted(t.Context(), account(t), &world{}); set.Incomplete != cel.Unrepeatable {
			t.Errorf("%s: got %+v", name, set)
		}
	}
}

func TestOtherErrorsInDataCount(t *testing.T) {
	data := "{'p': " + password + ", 'q': object.absent}"
	for name, s := range map[string]source{
		"literal":  {generate: applied("[" + holding(data) + "]")},
		"variable": {rest: variables(data), generate: applied("[" + holding("variables.v0") + "]")},
		"template": {generate: secretTemplate("stringData:\n  p: (( " + password + " ))\n  q: (( object.absent ))")},
	} {
		if set := s.mustCompile(t).Wanted(t.Context(), account(t), &world{}); set.Incomplete != cel.Failed {
			t.Errorf("%s: got %+v", name, set)
		}
	}
}

func TestABackgroundRequestHasNoUserForTheData(t *testing.T) {
	trigger := account(t)
	trigger.Background = true
	for by, want := range map[string]cel.Cause{"request.userInfo.username": cel.Failed, "request.operation": ""} {
		p := source{generate: applied("[" + holding("{'p': "+password+", 'by': "+by+"}") + "]")}.mustCompile(t)
		if set := p.Wanted(t.Context(), trigger, &world{}); set.Incomplete != want {
			t.Errorf("%s: got %+v", by, set)
		}
	}
}

func TestAFailingObjectKeepsItsSiblings(t *testing.T) {
	for _, generate := range []string{
		applied("[" + named("''") + ", " + named("'a'") + "]"),
		templated("kind: Secret\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: a, namespace: team}"),
	} {
		set := source{generate: generate}.mustCompile(t).Wanted(t.Context(), account(t), &world{})
		if set.Incomplete != cel.Failed || fmt.Sprint(set.Keys) != "[Secret team/a]" {
			t.Errorf("%s: got %+v", generate, set)
		}
	}
}
