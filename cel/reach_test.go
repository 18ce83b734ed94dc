package cel_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

func named(name string) string {
	return "{'apiVersion': 'v1', 'kind': 'Secret', 'metadata': {'name': " + name + "}}"
}

func applied(objects string) string { return "generator.Apply('team', " + objects + ")" }

func templated(value string) string {
	return fmt.Sprintf("[{template: {interpolate: cel, value: %q}}]", value)
}

// variables names the expressions v0, v1 and so on.
func variables(expressions ...string) string {
	var list string
	for i, e := range expressions {
		list += fmt.Sprintf("{name: v%d, expression: %q},", i, e)
	}
	return "variables: [" + list + "]"
}

func TestMayName(t *testing.T) {
	const all, own = "a b a-x-b", "object.metadata.name"
	one := func(name string) string { return applied("[" + named(name) + "]") }
	document := func(name string) string { return "apiVersion: v1\nkind: Secret\nmetadata:\n  name: " + name + "\n" }
	doubling := []string{"'a'"}
	for i := range 60 {
		doubling = append(doubling, fmt.Sprintf("variables.v%d + variables.v%d", i, i))
	}
	for name, c := range map[string]struct {
		source source
		want   string
	}{
		"constant":         {source{generate: one("'a'")}, "a"},
		"computed":         {source{generate: one(own)}, all},
		"chain":            {source{generate: one("'a' + '-' + " + own + " + '-b'")}, "a-x-b"},
		"variables":        {source{rest: variables("'a-' + "+own, named("variables.v0")), generate: applied("[variables.v1]")}, "a-x-b"},
		"doubling":         {source{rest: variables(doubling...), generate: one("variables.v60")}, ""},
		"branches":         {source{generate: one(no + " ? 'a' : 'b'")}, "a b"},
		"loop":             {source{generate: applied("['x'].map(n, " + named("n + '-b'") + ")")}, "a-x-b"},
		"shadowed":         {source{rest: variables("'a'"), generate: "true && [{'v0': 'b'}].all(variables, " + one("variables.v0") + ")"}, all},
		"in a variable":    {source{rest: variables(one("'b'")), generate: "variables.v0 && " + one("'a'")}, "a b"},
		"computed key":     {source{generate: applied("[{'metadata': {'name': 'a'}, " + own + ": {'name': 'b'}}]")}, all},
		"items":            {source{generate: applied("[{'metadata': {'name': 'a'}, 'items': [" + named("'b'") + "]}]")}, "a b"},
		"clone":            {source{generate: applied("[resource.Get('v1', 'secrets', 'x', 'b')]")}, "b"},
		"clones":           {source{generate: applied("[resource.List('v1', 'secrets', 'x')]")}, all},
		"template":         {source{generate: templated(document("a") + "---\n" + document("a-(( "+own+" ))-b"))}, "a a-x-b"},
		"template, whole":  {source{rest: variables("'b'"), generate: templated(document("(( variables.v0 ))"))}, "b"},
		"template, splice": {source{generate: templated("kind: Secret\nmetadata: (( object.metadata ))")}, all},
		"broken":           {source{generate: one("'a'") + " && nonsense"}, all},
		"unknown field":    {source{rest: "twins: true"}, all},
	} {
		p := c.source.compile(t)
		if (p.Err != nil) != (name == "broken") {
			t.Errorf("%s: %v", name, p.Err)
		}
		var got []string
		for _, candidate := range strings.Fields(all) {
			if p.MayName(candidate) {
				got = append(got, candidate)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestMayGenerateFor(t *testing.T) {
	const all = "team/app-x team/other-x away/app-x team-dev/app-x /app-x /other-x"
	into := func(namespace, name string) string {
		return "generator.Apply(" + namespace + ", [" + named(name) + "])"
	}
	document := func(name string) string {
		return templated("kind: Secret\nmetadata:\n  namespace: away\n  name: " + name)
	}
	const own, computed = "object.metadata.name + '-x'", "object.metadata.labels.k"
	for name, c := range map[string]struct {
		source        source
		trigger, want string
	}{
		"own namespace":      {source{generate: into("request.namespace", computed)}, "app", "team/app-x team/other-x /app-x /other-x"},
		"own name":           {source{generate: into(computed, own)}, "app", "team/app-x away/app-x team-dev/app-x /app-x"},
		"any trigger":        {source{generate: into("'away'", own)}, "", "away/app-x /app-x /other-x"},
		"derived namespace":  {source{rest: variables("object.metadata"), generate: into("variables.v0.namespace + '-dev'", own)}, "app", "team-dev/app-x /app-x"},
		"each call apart":    {source{generate: into("'away'", own) + " && " + into("'team'", "'other-x'")}, "app", "team/other-x away/app-x /app-x /other-x"},
		"computed":           {source{generate: into(computed, computed)}, "app", all},
		"transformed":        {source{generate: into(computed, "object.metadata.name.replace('app', 'other') + '-x'")}, "app", all},
		"shadowed":           {source{generate: "object.secrets.all(object, " + into(computed, own) + ")"}, "app", all},
		"template":           {source{generate: document("(( object.metadata.name ))-x")}, "app", "away/app-x /app-x"},
		"template, computed": {source{generate: document("(( object.metadata.name.trim() ))-x")}, "app", "away/app-x /app-x /other-x"},
		"unknown field":      {source{generate: into("request.namespace", own), rest: "twins: true"}, "app", all},
	} {
		p := c.source.mustCompile(t)
		var got []string
		for _, candidate := range strings.Fields(all) {
			namespace, name, _ := strings.Cut(candidate, "/")
			if p.MayGenerateFor("team", c.trigger, cel.Key{Namespace: namespace, Name: name}) {
				got = append(got, candidate)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestStaysInNamespace(t *testing.T) {
	into := func(namespace string) string { return "generator.Apply(" + namespace + ", [" + named("'a'") + "])" }
	on := func(resources string) string { return strings.Replace(accountRule, "serviceaccounts", resources, 1) }
	document := func(namespace string) string { return templated("kind: Secret\nmetadata:\n  namespace: " + namespace) }
	for want, sources := range map[bool][]source{
		true: {
			{namespace: "team"},
			{generate: into("object.metadata.namespace") + " && " + into("request.namespace") + " && " + into("namespaceObject.metadata.name")},
			{constraints: on("namespaces"), rest: variables("object.metadata", "string(variables.v0.name)"), generate: into("variables.v1")},
			{generate: document("(( object.metadata.namespace ))")},
		},
		false: {
			{},
			{generate: into("object.metadata.name")},
			{constraints: on("namespaces, pods"), generate: into("object.metadata.name")},
			{generate: into("request.namespace + '-x'")},
			{generate: into(no + " ? request.namespace : 'x'")},
			{generate: into("request.namespace") + " && " + into("'x'")},
			{generate: "object.secrets.all(object, " + into("object.metadata.namespace") + ")"},
			{generate: document("(( object.metadata.namespace ))-x")},
			{generate: templated("(( object ))")},
			{generate: into("request.namespace"), rest: "twins: true"},
		},
	} {
		for _, s := range sources {
			if s.mustCompile(t).StaysInNamespace() != want {
				t.Errorf("%+v: want %t", s, want)
			}
		}
	}
}
