package server

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/rbac"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// inspectAll has every policy checked, and not only those that changed.
func (s *server) inspectAll() {
	s.allDue.Store(true)
	s.reinspect.Raise()
}

// inspection is what is known of one policy as it is annotated now.
type inspection struct {
	announced []problem
	// checked is set if it needs no look before the next sweep.
	checked bool
}

// keepInspecting checks a policy when it changes and after each sweep. The
// leader announces each problem once.
func (s *server) keepInspecting(ctx context.Context) {
	var (
		known     map[policies.Policy]*inspection
		checker   *rbac.Checker
		checkedAt time.Time
	)
	for every := s.SweepInterval; s.reinspect.Wait(ctx, every); every = s.inspectEvery() {
		allDue := s.allDue.Swap(false)
		if time.Since(checkedAt) >= every/2 {
			checker, checkedAt, allDue = rbac.NewChecker(s.Kube.AuthorizationV1().SelfSubjectAccessReviews()), time.Now(), true
		}
		known = s.noteChanges(known, s.Policies.Set())
		var due []policies.Policy
		for p, state := range known {
			if state.checked = state.checked && !allDue; !state.checked {
				due = append(due, p)
			}
		}
		if err := s.checkPermissions(ctx, checker, due, len(due) < len(known)); err != nil {
			s.warn(ctx, "permissions could not be checked", err)
			continue
		}
		for _, p := range due {
			if known[p].checked = true; s.leading.Load() {
				known[p].announced = s.announceProblems(p, known[p].announced)
			}
		}
	}
}

// inspectEvery is short while a permission is missing: someone may be granting it, and waits to see that.
func (s *server) inspectEvery() time.Duration {
	for _, missing := range ptr.Deref(s.missing.Load(), nil) {
		if len(missing) > 0 {
			return min(s.SweepInterval, 5*time.Second)
		}
	}
	return s.SweepInterval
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
// It returns what is known of the present ones.
func (s *server) noteChanges(before map[policies.Policy]*inspection, set *policies.Set) map[policies.Policy]*inspection {
	known := make(map[policies.Policy]*inspection, len(set.All))
	for _, p := range set.All {
		if known[p] = before[p]; known[p] == nil {
			known[p] = &inspection{}
		}
	}
	for p := range before {
		if known[p] != nil {
			continue
		}
		s.cleaner.PokePolicy(p.Name)
		s.repairer.PokePolicy(p.Name)
		if now, exists := set.Get(p.Namespace, p.Name); !exists || policies.Ref(now.Policy) != policies.Ref(p.Policy) {
			s.history.PolicyReplaced(p.Policy)
		}
	}
	return known
}

// checkPermissions replaces what is known to be missing, or with partial only that of these policies.
func (s *server) checkPermissions(ctx context.Context, checker *rbac.Checker, due []policies.Policy, partial bool) error {
	missing := map[string][]report.Permission{}
	if partial {
		missing = maps.Clone(*s.missing.Load())
	}
	finalized := s.Index.Finalized()
	for _, p := range due {
		needs := rbac.Needs{}
		needs.Add(p.Policy, s.Catalog, slices.Collect(maps.Keys(s.Index.Holdings(p.Policy)))...)
		needs.AddFinalized(slices.DeleteFunc(slices.Clone(finalized), func(o *downstream.Object) bool {
			return o.Subject.Policy != p.Name || (p.Namespace != "" && p.Namespace != o.Tenant())
		}), s.Catalog)
		var err error
		if missing[p.Key()], err = checker.Missing(ctx, needs); err != nil {
			return err
		}
	}
	for policy, before := range ptr.Deref(s.missing.Swap(&missing), nil) {
		if countVerbs(missing[policy]) < countVerbs(before) {
			s.cleaner.RetryPolicy(policy)
		}
	}
	return nil
}

func countVerbs(permissions []report.Permission) (n int) {
	for _, p := range permissions {
		n += len(p.Verbs)
	}
	return n
}
