package server

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/decide/outlook"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Status is the dashboard's and the metrics' view of the policies and the findings.
func (s *server) Status() report.Status {
	status := report.Status{Mode: s.mode(), Sweep: s.sweeper.Report(), Policies: []report.Policy{}, Kyverno: s.KyvernoReport(), Health: s.health()}
	unseen := s.Index.Unseen()
	for _, p := range s.Policies.Set().All {
		described := s.describe(p)
		for _, u := range unseen {
			if u.Needed && policies.Needs(p.Policy, schema.ParseGroupResource(u.Resource), s.Catalog) {
				described.Unseen = append(described.Unseen, u.Resource)
			}
		}
		described.Unwatched = s.unwatched(p)
		status.Policies = append(status.Policies, outlook.Given(described))
	}
	return status
}

func (s *server) unwatched(p policies.Policy) (all []report.Unwatched) {
	for resource, err := range s.Index.Unwatched(p.Policy) {
		all = append(all, report.Unwatched{
			Resource: resource.String(), Error: err.Error(),
			Needs: report.Permission{Group: resource.Group, Resource: resource.Resource, Verbs: []string{"list", "watch"}},
		})
	}
	slices.SortFunc(all, func(a, b report.Unwatched) int { return cmp.Compare(a.Resource, b.Resource) })
	return all
}

func (s *server) describe(p policies.Policy) report.Policy {
	out := outlook.Of(p, s.Settings)
	out.Triggers = s.Index.Matches(p.Policy)
	out.Downstreams = s.Judge.Downstreams(p, s.Policies.Set())
	if limit := s.Index.OverLimit(p.Policy); limit != "" {
		out.Errors = append(out.Errors, limit)
	}
	if missing := s.missing.Load(); missing != nil && len((*missing)[p.Key()]) > 0 {
		out.MissingPermissions = (*missing)[p.Key()]
	}
	return out
}
