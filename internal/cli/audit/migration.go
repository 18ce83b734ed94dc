package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/takeover"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/legacy"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

func (r *Report) drafted(s *snapshot.Snapshot) []policies.Policy {
	return slices.DeleteFunc(slices.Clone(s.Policies.Set().All), func(p policies.Policy) bool { return !slices.Contains(r.Drafts, p.Key()) })
}

// addPlan repeats what is new in the plan in the lists that --fail-on looks at.
func (r *Report) addPlan(ctx context.Context, before *Report, drafted, stored *snapshot.Snapshot) {
	if r.Plan == nil {
		return
	}
	r.uncompared = append(r.uncompared, r.Plan.Uncompared...)
	known := byObject(slices.Concat(before.Leftovers, r.Leftovers))
	for _, f := range r.Plan.Unwanted {
		if _, already := known[downstream.KeyOf(f.Downstream)]; !already {
			r.Leftovers = append(r.Leftovers, f)
		}
	}
	changed := byObject(r.Plan.Changed)
	for i, f := range r.Unadopted {
		r.Unadopted[i].Fields = changed[downstream.KeyOf(f.Downstream)].Fields
	}
	was := takeover.NewComparer(ctx, stored).Differences(ctx, before.Without(func(f report.Finding) bool {
		_, changes := changed[downstream.KeyOf(f.Downstream)]
		return !changes
	}).Unadopted)
	for _, f := range r.Plan.Changed {
		key := downstream.KeyOf(f.Downstream)
		d, already := r.Plan.Differences[key].Drift, was[key].Drift
		if was[key].Summary == r.Plan.Differences[key].Summary && (d == nil || (already != nil && already.Rendered == d.Rendered)) {
			continue
		}
		if p, _ := drafted.Policies.Set().Get(f.Policy.Namespace, f.Policy.Name); d == nil || !p.Compares(drafted.Judge.Drift) {
			r.changed++
			continue
		}
		f.Action, f.Reason, f.Fields = string(decide.Repair), api.Drifted, d.Fields
		if d.Immutable {
			f.Action = string(decide.Recreate)
		}
		r.Drifted = append(r.Drifted, f)
	}
	report.Sort(r.Leftovers)
	report.Sort(r.Drifted)
}

// noteClusterPolicies says what was not checked, so that a cluster that has yet to migrate gets no all-clear.
func (r *Report) noteClusterPolicies(ctx context.Context, s *snapshot.Snapshot) {
	all, err := legacy.List(ctx, s.Reader, s.Catalog)
	if r.legacyErr = err; err != nil && len(r.Drafts) == 0 {
		r.Notes = append(r.Notes, "The ClusterPolicies and Policies could not be listed. If any has a generate rule, its objects were not checked.")
	}
	for ref, p := range all {
		if p.Generates() && (r.Namespace == "" || ref.Namespace == "" || ref.Namespace == r.Namespace) {
			r.ClusterPolicies = append(r.ClusterPolicies, ref.String())
		}
	}
	slices.Sort(r.ClusterPolicies)
	switch named := r.ClusterPolicies; {
	case len(named) == 0:
	case len(r.Drafts) == 0:
		if len(named) > maxNamed {
			named = append(slices.Clone(named[:maxNamed]), fmt.Sprintf("and %d more", len(named)-maxNamed))
		}
		r.Notes = append(r.Notes, fmt.Sprintf("Did not check %s with generate rules, since gpol-reaper evaluates only GeneratingPolicies: %s. "+
			"To review a translation, run `gpol-reaper audit -f FILE`.", countLegacy(r.ClusterPolicies), strings.Join(named, ", ")))
	case r.Plan == nil:
		r.Notes = append(r.Notes, "The files want no object of any ClusterPolicy. If they are meant to replace one, add `--from NAME` to see which objects that would leave.")
	}
}

func countLegacy(names []string) string {
	namespaced := len(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(name, "/") }))
	cluster, others := display.Count(len(names)-namespaced, "ClusterPolicy", "ClusterPolicies"), display.Count(namespaced, "Policy", "Policies")
	switch namespaced {
	case 0:
		return cluster
	case len(names):
		return others
	}
	return cluster + " and " + others
}
