package server

import (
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
		status.Policies = append(status.Policies, outlook.Given(described))
	}
	return status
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
