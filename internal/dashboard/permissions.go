package dashboard

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
)

// blockedResource is one resource that gpol-reaper cannot use as it must, however many policies need it.
type blockedResource struct {
	Resource string `json:"resource"`
	// Unseen is set if it could not be listed, and Error is why.
	Unseen   bool     `json:"unseen"`
	Error    string   `json:"error,omitempty"`
	Policies []string `json:"policies"`
	Remedy   remedy   `json:"remedy"`

	missing report.Permission
}

// grant is the remedy for missing rules.
func grant(rules []string) remedy {
	return remedy{
		Advice: "The ClusterRole that `gpol-reaper rbac` prints is bound to nobody: applied alone, it grants nothing. " +
			"Bind it to gpol-reaper's ServiceAccount, or give `helm upgrade --reuse-values -f` these values for least privilege:",
		Command: "gpol-reaper rbac -o values",
		Rules:   rules,
	}
}

func blockedResources(status report.Status) []blockedResource {
	byName := map[string]*blockedResource{}
	entry := func(resource string, policies ...string) *blockedResource {
		b := cmp.Or(byName[resource], &blockedResource{Resource: resource})
		b.Policies, byName[resource] = union(b.Policies, policies), b
		return b
	}
	for _, u := range needed(status.Sweep.Unseen) {
		b := entry(u.Resource)
		b.Unseen, b.Error = true, u.Error
	}
	for _, p := range status.Policies {
		for _, resource := range p.Unseen {
			entry(resource, p.Key()).Unseen = true
		}
		for _, permission := range p.MissingPermissions {
			b := entry(schema.GroupResource{Group: permission.Group, Resource: permission.Resource}.String(), p.Key())
			permission.Verbs = union(b.missing.Verbs, permission.Verbs)
			b.missing = permission
		}
	}
	var all []blockedResource
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		b := *byName[name]
		if len(b.missing.Verbs) > 0 {
			b.Remedy = grant([]string{b.missing.Rule()})
		} else {
			b.Remedy = remedy{Advice: "It is tried again by itself. If a permission is lacking, give `helm upgrade --reuse-values -f` these values:", Command: grant(nil).Command}
		}
		all = append(all, b)
	}
	return all
}

// union is sorted, and never nil.
func union(a, b []string) []string {
	return orEmpty(slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))))
}
