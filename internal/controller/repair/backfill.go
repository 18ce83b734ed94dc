package repair

import (
	"context"
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

const backfillWorkers = 8

// unmet is a trigger that may lack what it wants.
type unmet struct {
	policy   api.PolicyRef
	trigger  api.ObjectRef
	evidence api.Evidence
}

// Backfill takes a missing object that two sweeps in a row have found.
func (r *Controller) Backfill(f report.Finding) {
	r.unmet.Add(unmet{f.Policy, f.Trigger, api.Inferred}, 0)
}

// Mended takes a missing object whose cause has gone, and asks for it without waiting out an earlier failure.
func (r *Controller) Mended(f report.Finding) {
	r.loop.Retry(downstream.Subject{Policy: f.Policy.Name, Trigger: downstream.KeyOf(f.Trigger)})
	r.Backfill(f)
}

// backfills is for a sure match only: generating grants access.
func (r *Controller) backfills(e *index.Entry) bool {
	p, exists := r.Policies.Set().Get(e.Policy.Namespace, e.Policy.Name)
	return exists && !r.Observe && p.Backfills() && e.Verdict.Result == cel.Match && e.Wanted.Incomplete == ""
}

// nominateBackfill records a repair if the trigger lacks something, and Kyverno can safely be asked for it.
func (r *Controller) nominateBackfill(ctx context.Context, u unmet) (time.Duration, error) {
	subject := downstream.Subject{Policy: u.policy.Name, Trigger: downstream.KeyOf(u.trigger)}
	p, exists := r.Policies.Set().Get(u.policy.Namespace, u.policy.Name)
	if !exists || r.repairing(subject) {
		return 0, nil
	}
	// Where the index cannot tell, the next sweep will.
	state, _ := r.Index.Trigger(p.Policy, subject.Trigger)
	if state == nil || state.Entry == nil || !r.backfills(state.Entry) || !slices.ContainsFunc(state.Entry.Wanted.Keys, r.neverSeen) ||
		decide.Obstacle(r.Judge.Expected(p, u.trigger, state.Entry.Verdict, state.Entry.Wanted), api.DownstreamMissing, state.Entry.Wanted.Keys) != "" {
		return 0, nil
	}
	if wait := crowded(r.Records.Of(subject), api.DownstreamMissing, r.Clock.Now()); wait > 0 {
		return wait, nil
	}
	if r.Theirs.Pending(p.Name, u.trigger.UID) {
		return grace, nil
	}
	g, err := r.Judge.Generation(ctx, u.policy, u.trigger)
	if err != nil || g == nil {
		return 0, err
	}
	var missing []cel.Key
	for _, key := range g.Keys {
		if o, err := r.Judge.Read(ctx, key); err != nil {
			return 0, err
		} else if o == nil {
			missing = append(missing, key)
		}
	}
	if len(missing) == 0 || decide.Obstacle(g, api.DownstreamMissing, missing) != "" {
		return 0, nil
	}
	spec := api.CleanupSpec{
		Policy: policies.Ref(g.Policy.Policy), Trigger: g.Trigger, Reason: api.DownstreamMissing, Evidence: u.evidence,
		Message: "the trigger wants objects that Kyverno has not generated", ChangedAt: *records.At(r.Clock.Now()),
	}
	for _, key := range missing[:min(len(missing), records.MaxDownstreams)] {
		spec.Downstreams = append(spec.Downstreams, r.Judge.Ref(key))
	}
	return 0, r.record(ctx, records.Name(p.Name, "backfill", string(g.Trigger.UID)), spec)
}

// neverSeen leaves an object that was lost to an ordinary repair, and one of a kind that we cannot list alone.
func (r *Controller) neverSeen(key cel.Key) bool {
	_, lost := r.lossOf(key)
	return !lost && r.Index.Labelled(key) == nil && r.Index.Inventories(key.GroupKind)
}
