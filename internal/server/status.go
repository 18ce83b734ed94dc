package server

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/decide/outlook"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/rbac"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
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

// keepInspecting checks the policies when they change and after each sweep. The
// leader announces each problem once.
func (s *server) keepInspecting(ctx context.Context) {
	type problem struct {
		policy          policies.Policy
		reason, message string
	}
	var (
		announced = map[problem]bool{}
		known     = map[policies.Policy]bool{}
		checker   *rbac.Checker
		checkedAt time.Time
	)
	for s.reinspect.Wait(ctx, s.SweepInterval) {
		if time.Since(checkedAt) >= s.SweepInterval/2 {
			checker, checkedAt = rbac.NewChecker(s.Kube.AuthorizationV1().SelfSubjectAccessReviews()), time.Now()
		}
		all := s.Policies.Set().All
		known = s.noteChanges(known, all)
		if err := s.checkPermissions(ctx, checker, all); err != nil || !s.leading.Load() {
			s.warn(ctx, "permissions could not be checked", err)
			continue
		}
		current := map[problem]bool{}
		for _, p := range all {
			described := s.describe(p)
			for _, message := range described.Errors {
				current[problem{p, "PolicyError", message}] = true
			}
			for _, permission := range described.MissingPermissions {
				current[problem{p, "PermissionMissing", "add this rule to gpol-reaper's ClusterRole: " + permission.Rule()}] = true
			}
		}
		for p := range current {
			if !announced[p] {
				s.announcer.PolicyProblem(policies.Ref(p.policy.Policy), p.reason, p.message)
			}
		}
		announced = current
	}
}

// noteChanges has held Cleanups looked at again when their policy is edited, annotated or deleted.
func (s *server) noteChanges(before map[policies.Policy]bool, all []policies.Policy) map[policies.Policy]bool {
	now := make(map[policies.Policy]bool, len(all))
	for _, p := range all {
		now[p] = true
	}
	for p := range before {
		if !now[p] {
			s.cleaner.PokePolicy(p.Name)
			if !slices.ContainsFunc(all, func(other policies.Policy) bool { return policies.Ref(other.Policy) == policies.Ref(p.Policy) }) {
				s.history.PolicyReplaced(p.Policy)
			}
		}
	}
	return now
}

func (s *server) checkPermissions(ctx context.Context, checker *rbac.Checker, all []policies.Policy) error {
	missing := map[string][]report.Permission{}
	for _, p := range all {
		needs := rbac.Needs{}
		needs.Add(p.Policy, s.Catalog, slices.Collect(maps.Keys(s.Index.Holdings(p.Policy)))...)
		needs.AddFinalized(slices.DeleteFunc(s.Index.Finalized(), func(o *downstream.Object) bool {
			return o.Subject.Policy != p.Name || (p.Namespace != "" && p.Namespace != o.Tenant())
		}), s.Catalog)
		var err error
		if missing[p.Key()], err = checker.Missing(ctx, needs); err != nil {
			return err
		}
	}
	s.missing.Store(&missing)
	return nil
}
