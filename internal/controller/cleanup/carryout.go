package cleanup

import (
	"context"
	"slices"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/work"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
)

const (
	// settle is how long an object must stay gone: Kyverno's own request for the same update may follow ours.
	settle = 2 * time.Second
	// patience is the number of attempts after which a Cleanup counts as failed. It is still retried.
	patience = 8
	// freshFor is how long a live read is acted on.
	freshFor = 2 * time.Second
	// lateSettle is the longest that it must stay gone while Kyverno still has requests for the trigger.
	lateSettle = 30 * time.Second
)

// carryOut takes one step, from a fresh live read. The record holds all the
// state, so the step after a crash is the same as any other.
func (r *Controller) carryOut(ctx context.Context, d *records.Draft, later []*api.Cleanup) (time.Duration, error) {
	if d.Status.Reason == api.NeverLanded {
		d.Status.Downstreams, d.Status.Reason = nil, ""
		d.Note("The update landed after all")
	}
	d.ListNominated()
	noteApprovals(d)
	cached := r.Judge.Cached(d.Case())
	state := r.Judge.State(d.Generation, cached)
	if r.nothingNew(d, cached, state) {
		return work.Soonest(r.rest(d), delayLeft(d, cached)), nil
	}
	mayAsk := d.Status.Attempts == 0 && len(d.Status.UpdateRequests) == 0 && !r.ignored(d)
	backoff := work.Backoff(d.Status.Attempts, r.Recheck) - d.SinceAttempt()
	if r.Retrying(d) {
		backoff = 0
	}
	var rulings []judge.Ruling
	if read := func() []judge.Ruling { return r.read(ctx, d, cached, mayAsk) }; backoff > 0 {
		rulings = read()
	} else {
		rulings = r.recheck(ctx, read)
	}
	readAt := d.Now().Time
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	if slices.ContainsFunc(rulings, judge.Ruling.Deletes) && r.outdated(d, later) {
		return time.Nanosecond, nil
	}
	orphans, retry := r.holdBack(d, merge(d, rulings))
	if len(orphans) == 0 {
		r.noteConfirmed(d, rulings, state)
		return work.Soonest(r.rest(d), work.Soonest(retry, delayLeft(d, rulings))), nil
	}
	if backoff > 0 {
		conclude(d, false)
		return backoff, nil
	}

	// What we are about to do is on record before we do it.
	if d.Status.Attempts == 0 {
		d.Note("A live read confirms that %s", orphans[0].Message)
	}
	d.Attempt()
	for _, ruling := range orphans {
		e := records.EntryOf(d.Cleanup, ruling.Object.Key)
		e.Tried, e.Answer = true, ""
	}
	conclude(d, false)
	if err := d.Save(ctx); err != nil {
		return 0, err
	}
	if mayAsk && len(orphans) == len(rulings) && r.canAsk(orphans) {
		r.ask(ctx, d, orphans)
	} else {
		r.remove(ctx, d, orphans, readAt)
	}
	conclude(d, false)
	return time.Nanosecond, nil
}

// rest concludes a Cleanup that has nothing to delete now, and says when to look again.
func (r *Controller) rest(d *records.Draft) time.Duration {
	unsettled := r.unsettled(d)
	r.nameKyverno(d)
	r.noteLostHolds(d)
	conclude(d, unsettled <= 0)
	switch {
	case d.Finished():
		return 0
	case unsettled > 0:
		return unsettled
	case d.Status.Phase == api.Held:
		return r.Recheck
	default:
		// Waiting for a read, an index or a finalizer: soon at first, then less often.
		return min(r.Recheck, 15*time.Second, max(100*time.Millisecond, d.Since(d.Spec.ChangedAt.Time)/4))
	}
}

// unsettled is how much longer the objects that went must stay gone.
func (r *Controller) unsettled(d *records.Draft) (left time.Duration) {
	for _, e := range d.Status.Downstreams {
		if e.GoneAt != nil {
			left = max(left, settle-d.Since(e.GoneAt.Time))
		}
		// Under an objectSelector, Kyverno answers the very update that removed the label by generating again.
		if e.GoneAt != nil && d.Since(e.GoneAt.Time) < lateSettle && r.Theirs.Pending(d.Spec.Policy.Name, d.Spec.Trigger.UID) {
			left = max(left, settle/4)
		}
	}
	return left
}

// delayLeft is the time until the first delay runs out, or 0.
func delayLeft(d *records.Draft, rulings []judge.Ruling) (left time.Duration) {
	for _, r := range rulings {
		if r.Reason == api.Delayed && !d.Finished() {
			left = work.Soonest(left, max(100*time.Millisecond, -d.Since(r.Until)))
		}
	}
	return left
}
