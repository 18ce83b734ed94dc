package kyverno

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestWhoseWritesKyvernoMayHaveIgnored(t *testing.T) {
	type data = map[string]string
	for _, c := range []struct {
		data     data
		resource string
		mirror   bool
		want     string
	}{
		{data{"excludeGroups": "system:nodes"}, "namespaces", false, ""},
		{data{"excludeGroups": "system:nodes"}, "pods", false, ""},
		{data{"excludeGroups": "system:nodes"}, "pods", true, `the group "system:nodes"`},
		{data{"excludeGroups": "system:nodes"}, "leases.coordination.k8s.io", false, `the group "system:nodes"`},
		{data{"excludeGroups": "system:nodes, ci,,"}, "namespaces", false, `the group "ci"`},
		{data{"excludeRoles": "a:dev", "excludeClusterRoles": "view"}, "namespaces", false, `the role "a:dev", the cluster role "view"`},
		{data{"excludeUsernames": "!alice"}, "namespaces", false, ""},
		{data{"excludeUsernames": "alice,bob,! al*"}, "namespaces", false, `the user "bob"`},
		{data{"excludeUsernames": "al*,!alice,!al?"}, "namespaces", false, `the user "al*"`},
		{data{"excludeUsernames": "!*", "excludeGroups": "ci"}, "namespaces", false, ""},
		{data{"excludeUsernames": "alice", "excludeGroups": "!system:authenticated"}, "namespaces", false, ""},
	} {
		if got := strings.Join(Settings{Excluded: excludedBy(c.data)}.ExcludedWriters(schema.ParseGroupResource(c.resource), c.mirror), ", "); got != c.want {
			t.Errorf("%v, for %s: got %q, want %q", c.data, c.resource, got, c.want)
		}
	}
}
