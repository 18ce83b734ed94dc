package server

import (
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/decide/outlook"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Status is the dashboard's and the metrics' view of the policies and the last sweep.
func (s *server) Status() report.Status {
	status := report.Status{Mode: s.mode(), Sweep: s.sweeper.Report(), Policies: []report.Policy{}, Kyverno: s.KyvernoReport()}
	for _, p := range s.Policies.Set().All {
		status.Policies = append(status.Policies, s.describe(p))
	}
	return status
}

func (s *server) describe(p policies.Policy) report.Policy {
	out := outlook.Of(p, s.Settings)
	out.Triggers = s.Index.Matches(p.Policy)
	for _, n := range s.Index.Holdings(p.Policy) {
		out.Downstreams += n
	}
	if limit := s.Index.OverLimit(p.Policy); limit != "" {
		out.Errors = append(out.Errors, limit)
	}
	if missing := s.missing.Load(); missing != nil && len((*missing)[p.Key()]) > 0 {
		out.MissingPermissions = (*missing)[p.Key()]
	}
	return out
}
