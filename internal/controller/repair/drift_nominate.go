package repair

import (
	"context"
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

const (
	// editGrace is how long Kyverno has to follow an edit, or to revert it, by itself.
	editGrace = time.Second
	// readAgain is the least time between two reads for an object that keeps changing.
	readAgain = time.Second
)

// drifting is an object whose digest does not fit.
type drifting struct {
	key cel.Key
	// counted is set if a survey has weighed it against the budget.
	counted, overBudget bool
}

// Drifted takes an object that a survey has found, and that has no Cleanup.
func (r *Controller) Drifted(key cel.Key, overBudget bool) {
	r.drifting.Add(drifting{key, true, overBudget}, 0)
}

// differs runs under the index's lock.
func (r *Controller) differs(key cel.Key) { r.drifting.Add(drifting{key: key}, 0) }

// Mending is what this replica knows about a drifted object that has no Cleanup.
func (r *Controller) Mending(c *judge.Comparison, o *judge.Compared) (m judge.Mending) {
	d, _ := r.Index.Difference(o.Object.Key)
	if value, seen := r.left.Get(leftObject{o.Object.Key, o.Object.Subject}); seen && d.Seen != index.Unseen {
		m.Under, m.LostMatch, m.Witnessed = value.(api.PolicyRef), true, true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	m.Origin = decide.Loss{Generated: r.Theirs.GeneratedFor(c.Policy.Key(), c.Trigger.UID), Planted: r.planted.Has(o.Object.Key) && !r.generated(o.Object)}
	return m
}

// leftObject is a shared object whose own trigger a watch saw lose its match.
type leftObject struct {
	cel.Key
	downstream.Subject
}

func (r *Controller) triggerLeft(t index.Transition) {
	for _, key := range t.Dropped {
		if t.Cause == api.MatchLost && r.Index.Downstream(key) != nil {
			r.left.Add(leftObject{key, downstream.Subject{Policy: t.Policy.Name, Trigger: downstream.KeyOf(t.Trigger)}}, policies.Ref(t.Policy))
		}
	}
}

// nominateDrift records a repair if live reads bear the difference out, and something can be done about it.
func (r *Controller) nominateDrift(ctx context.Context, item drifting) (time.Duration, error) {
	d, differs := r.Index.Difference(item.key)
	if !differs {
		r.pokeWanting(item.key)
		return 0, nil
	}
	subject := d.Entry.Subject()
	// So that two objects of one trigger make one record.
	defer r.nominating.take(subject.Policy + subject.Trigger.String())()
	if records.Repairing(r.Records.Open(subject), item.key) != nil {
		r.changed.Add(subject, 0)
		return 0, nil
	}
	p, exists := r.Policies.Set().Get(d.Entry.Policy.Namespace, d.Entry.Policy.Name)
	if !exists || r.Observe || p.Drift.Or(r.Judge.Drift) != annotation.DriftRepair || (d.Seen == index.Unseen && !item.counted) {
		return 0, nil
	}
	if wait := r.giveWay(d); wait > 0 {
		return wait, nil
	}
	c, _, known := r.Comparisons.Known(d)
	if !known {
		if last, read := r.lastRead.Get(item.key); read && r.Clock.Since(last.(time.Time)) < readAgain {
			return readAgain, nil
		}
		r.lastRead.Add(item.key, r.Clock.Now())
		var err error
		if c, err = r.Comparisons.Of(ctx, d); err != nil {
			return 0, err
		}
	}
	if o := c.Find(item.key); o == nil || r.Judge.Mend(c, o, r.Mending(c, o)).Action == decide.Report {
		return 0, nil
	}
	return 0, r.recordDrift(ctx, c, d, item.overBudget)
}

// pokeWanting tells the repairs of an object that it has come right, or has gone.
func (r *Controller) pokeWanting(key cel.Key) {
	for _, e := range r.Index.WantedBy(key) {
		if r.repairing(e.Subject()) {
			r.changed.Add(e.Subject(), 0)
		}
	}
}

// giveWay says how long Kyverno still has to mend it by itself.
func (r *Controller) giveWay(d index.Difference) time.Duration {
	waited, subject := r.Clock.Since(d.Since), d.Entry.Subject()
	if wait := crowded(r.Records.Of(subject), api.DownstreamDrifted, r.Clock.Now()); wait > 0 {
		return wait
	}
	switch {
	case waited >= busyLimit:
		return 0
	case r.Theirs.Pending(subject.Policy, d.Entry.Trigger().UID):
		return busyPoll / 2
	case d.Seen != index.SeenLookup:
		return editGrace - waited
	case d.Object.SourceUID == "":
		// Kyverno does not hear of this change.
		return 0
	}
	// It follows the source of a clone, one clone after the other.
	if last, following := r.followed.Get(d.Object.SourceUID); following {
		waited = min(waited, r.Clock.Since(last.(time.Time)))
	}
	return editGrace - waited
}

// recordDrift adds the trigger's drifted objects to its open record, or opens one.
func (r *Controller) recordDrift(ctx context.Context, c *judge.Comparison, d index.Difference, overBudget bool) error {
	add := func(record *api.Cleanup) {
		for _, o := range c.Drifted {
			if !records.Lists(record, o.Object.Key) && len(record.Spec.Downstreams) < records.MaxDownstreams {
				record.Spec.Downstreams = append(record.Spec.Downstreams, o.Object.Ref())
			}
		}
	}
	open := r.Records.Open(d.Entry.Subject())
	if i := slices.IndexFunc(open, func(other *api.Cleanup) bool {
		return other.Spec.Reason == api.DownstreamDrifted && other.Spec.Evidence != api.Commanded && other.Spec.Policy.String() == c.Policy.Key()
	}); i >= 0 {
		return r.Records.Amend(ctx, open[i].Name, add)
	}
	record := &api.Cleanup{Spec: api.CleanupSpec{
		Policy: policies.Ref(c.Policy.Policy), Trigger: c.Trigger, Reason: api.DownstreamDrifted, Evidence: api.Witnessed, ChangedAt: *records.At(d.Since),
		Message: "the trigger, the policy or a downstream changed, and Kyverno has not brought the contents in line",
	}}
	switch add(record); d.Seen {
	case index.SeenLookup:
		record.Spec.Message = "an object that the policy looks up changed, and Kyverno has not followed it"
	case index.Unseen:
		record.Spec.Evidence, record.Spec.OverBudget = api.Inferred, overBudget
		record.Spec.Message = "a downstream differs from what the policy renders, and no change was seen that explains it"
	}
	return r.record(ctx, records.Name(c.Policy.Name, "drift", c.Policy.Namespace, string(c.Trigger.UID)), record.Spec)
}
