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
func (r request) grant(rules []string) remedy {
	answer := following(r.advisor.Grant())
	answer.Rules = rules
	return answer
}

func (r request) blockedResources() []blockedResource {
	status := r.status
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
			b.Remedy = r.grant([]string{b.missing.Rule()})
		} else {
			b.Remedy = following(slices.Insert(r.advisor.Grant(), 0, report.Step{Text: "It is tried again by itself. The rest is for a permission that is lacking."}))
		}
		all = append(all, b)
	}
	return all
}

// union is sorted, and never nil.
func union(a, b []string) []string {
	return orEmpty(slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))))
}
