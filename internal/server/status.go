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

// inspectAll has every policy checked, and not only those that changed.
func (s *server) inspectAll() {
	s.allDue.Store(true)
	s.reinspect.Raise()
}

// keepInspecting checks a policy when it changes and after each sweep. The
// leader announces each problem once.
func (s *server) keepInspecting(ctx context.Context) {
	var (
		announced = map[policies.Policy][]problem{}
		known     = map[policies.Policy]bool{}
		// checked are the policies that need no look before the next sweep.
		checked   = map[policies.Policy]bool{}
		checker   *rbac.Checker
		checkedAt time.Time
	)
	for s.reinspect.Wait(ctx, s.SweepInterval) {
		if time.Since(checkedAt) >= s.SweepInterval/2 {
			checker, checkedAt = rbac.NewChecker(s.Kube.AuthorizationV1().SelfSubjectAccessReviews()), time.Now()
			clear(checked)
		}
		if s.allDue.Swap(false) {
			clear(checked)
		}
		all := s.Policies.Set().All
		for _, p := range s.noteChanges(known, all) {
			delete(announced, p)
			delete(checked, p)
		}
		due := slices.DeleteFunc(slices.Clone(all), func(p policies.Policy) bool { return checked[p] })
		if err := s.checkPermissions(ctx, checker, due, len(checked) > 0); err != nil {
			s.warn(ctx, "permissions could not be checked", err)
			continue
		}
		for _, p := range due {
			if checked[p] = true; s.leading.Load() {
				announced[p] = s.announceProblems(p, announced[p])
			}
		}
	}
}

type problem struct{ reason, message string }

// announceProblems leaves out those that were announced before, and returns all.
func (s *server) announceProblems(p policies.Policy, before []problem) (current []problem) {
	described := s.describe(p)
	for _, message := range described.Errors {
		current = append(current, problem{"PolicyError", message})
	}
	for _, permission := range described.MissingPermissions {
		current = append(current, problem{"PermissionMissing", "add this rule to gpol-reaper's ClusterRole: " + permission.Rule()})
	}
	for i, found := range current {
		if !slices.Contains(before, found) && !slices.Contains(current[:i], found) {
			s.announcer.PolicyProblem(policies.Ref(p.Policy), found.reason, found.message)
		}
	}
	return current
}

// noteChanges has held Cleanups looked at again when their policy is edited, annotated or deleted.
// It brings known up to date, and returns what has left it.
func (s *server) noteChanges(known map[policies.Policy]bool, all []policies.Policy) (left []policies.Policy) {
	for _, p := range all {
		known[p] = true
	}
	for p, current := range known {
		if known[p] = false; !current {
			delete(known, p)
			left = append(left, p)
			s.cleaner.PokePolicy(p.Name)
			if !slices.ContainsFunc(all, func(other policies.Policy) bool { return policies.Ref(other.Policy) == policies.Ref(p.Policy) }) {
				s.history.PolicyReplaced(p.Policy)
			}
		}
	}
	return left
}

// checkPermissions replaces what is known to be missing, or with partial only that of these policies.
func (s *server) checkPermissions(ctx context.Context, checker *rbac.Checker, due []policies.Policy, partial bool) error {
	missing := map[string][]report.Permission{}
	if partial {
		missing = maps.Clone(*s.missing.Load())
	}
	for _, p := range due {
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
