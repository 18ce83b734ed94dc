package cel_test

import (
	"strings"
	"testing"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

func TestBackground(t *testing.T) {
	rule := func(from, to string) string { return strings.Replace(accountRule, from, to, 1) }
	exclude := func(operation string) string {
		return strings.Replace(rule("CREATE, UPDATE", operation), "resourceRules", "excludeResourceRules", 1)
	}
	when := func(condition string) source { return source{conditions: []string{condition}} }
	for _, c := range []struct {
		source          source
		usual, repaired cel.Result
	}{
		{when("request.operation == 'CREATE' && !request.dryRun"), cel.Unknown, cel.Match},
		{when("has(request.userInfo.username)"), cel.Unknown, cel.NoMatch},
		{when("request.oldObject == null && oldObject == {}"), cel.Unknown, cel.Match},
		{when("random('[a-z]') == 'a'"), cel.Unknown, cel.Unknown},
		{when("request.namespace == namespaceObject.metadata.name"), cel.Match, cel.Match},
		{source{constraints: rule("CREATE, UPDATE", "UPDATE")}, cel.Match, cel.NoMatch},
		{source{constraints: rule("CREATE, UPDATE", "'*'")}, cel.Match, cel.Match},
		{source{constraints: rule("serviceaccounts", "serviceaccounts/status")}, cel.Match, cel.NoMatch},
		{source{constraints: exclude("CREATE")}, cel.Match, cel.NoMatch},
		{source{constraints: exclude("UPDATE")}, cel.Match, cel.Match},
	} {
		p, trigger := c.source.mustCompile(t), account(t)
		usual := p.Match(t.Context(), trigger, nil)
		trigger.Background = true
		if repaired := p.Match(t.Context(), trigger, nil); usual.Result != c.usual || repaired.Result != c.repaired {
			t.Errorf("%+v: usually %v, and in the background %v", c.source, usual, repaired)
		}
	}

	p := source{constraints: rule("serviceaccounts", "namespaces"), conditions: []string{"!has(request.namespace) && dyn(namespaceObject) == null"}}.mustCompile(t)
	for background, want := range map[bool]cel.Result{false: cel.NoMatch, true: cel.Match} {
		trigger := cel.Trigger{Object: parse(t, "{apiVersion: v1, kind: Namespace, metadata: {name: a}}"), Background: background}
		trigger.Resource = account(t).Resource.GroupVersion().WithResource("namespaces")
		if got := p.Match(t.Context(), trigger, nil); got.Result != want {
			t.Errorf("a Namespace, with Background %t: %v", background, got)
		}
	}
}
