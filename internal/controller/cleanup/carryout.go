package cleanup

import (
	"context"
	"errors"
	"slices"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/work"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

const (
	// settle is how long an object must stay gone: Kyverno's own request for the same update may follow ours.
	settle = 2 * time.Second
	// patience is the number of attempts after which a Cleanup counts as failed. It is still retried.
	patience = 8
	// freshFor is how long a live read is acted on.
	freshFor = 2 * time.Second
	// lateSettle is for an object that Kyverno has put back after an earlier record's settle.
	lateSettle = 30 * time.Second
	// regret is how often a pending UpdateRequest is checked against the indexes.
	regret = 25 * time.Millisecond
)

func (r *Reconciler) caseOf(c *api.Cleanup) judge.Case {
	return records.CaseOf(c, r.Records.Of(downstream.SubjectOf(c)))
}

// carryOut takes one step, from a fresh live read. The record holds all the
// state, so the step after a crash is the same as any other.
func (r *Reconciler) carryOut(ctx context.Context, d *records.Draft) (time.Duration, error) {
	if d.Status.Reason == api.NeverLanded {
		d.Status.Downstreams, d.Status.Reason = nil, ""
		d.Note("The update landed after all")
	}
	d.ListNominated()
	var listed []api.ObjectRef
	for _, e := range d.Status.Downstreams {
		listed = append(listed, e.ObjectRef)
	}
	rulings := r.Judge.Live(ctx, r.caseOf(d.Cleanup), listed...)
	readAt := time.Now()
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	doomed := merge(d, rulings)
	doomed, retry := r.holdBack(d, doomed)
	if len(doomed) == 0 {
		return work.Soonest(r.rest(d), work.Soonest(retry, delayLeft(d, rulings))), nil
	}
	if wait := work.Backoff(d.Status.Attempts, r.Recheck) - d.SinceAttempt(); wait > 0 {
		conclude(d, false)
		return wait, nil
	}

	// What we are about to do is on record before we do it.
	ask := len(d.Status.UpdateRequests) == 0 && d.Status.Attempts == 0 && len(doomed) == len(rulings) && r.canAsk(doomed)
	if d.Status.Attempts == 0 {
		d.Note("A live read confirms that %s", doomed[0].Message)
	}
	d.Attempt()
	for _, ruling := range doomed {
		records.EntryOf(d.Cleanup, ruling.Object.Key).Tried = true
	}
	conclude(d, false)
	if err := d.Save(ctx); err != nil {
		return 0, err
	}
	if ask {
		r.ask(ctx, d, doomed)
	} else {
		r.remove(ctx, d, doomed, readAt)
	}
	conclude(d, false)
	return time.Nanosecond, nil
}

// rest concludes a Cleanup that has nothing to delete now, and says when to look again.
func (r *Reconciler) rest(d *records.Draft) time.Duration {
	var unsettled time.Duration
	for _, e := range d.Status.Downstreams {
		if e.GoneAt != nil && e.Tried && r.deletedBefore(d, e) {
			unsettled = max(unsettled, lateSettle-time.Since(e.GoneAt.Time))
		} else if e.GoneAt != nil {
			unsettled = max(unsettled, settle-time.Since(e.GoneAt.Time))
		}
	}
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
		return min(r.Recheck, max(100*time.Millisecond, time.Since(d.Spec.ChangedAt.Time)/4))
	}
}

// delayLeft is the time until the first delay runs out, or 0.
func delayLeft(d *records.Draft, rulings []judge.Ruling) (left time.Duration) {
	for _, r := range rulings {
		if r.Reason == api.Delayed && !d.Finished() {
			left = work.Soonest(left, max(100*time.Millisecond, time.Until(r.Until)))
		}
	}
	return left
}

// canAsk reports whether an UpdateRequest is safe. It removes everything that
// Kyverno remembers for the policy and the trigger's UID, without preconditions.
func (r *Reconciler) canAsk(doomed []judge.Ruling) bool {
	first := doomed[0]
	if first.Object.TriggerUID == "" || len(first.Policies) != 1 || first.Reason == api.Surplus {
		return false
	}
	var objects []*downstream.Object
	for _, ruling := range doomed {
		if ruling.Policy() != first.Policy() {
			return false
		}
		objects = append(objects, ruling.Object)
	}
	return r.Judge.Index.OwnsOnly(first.Policies[0].Policy, objects)
}

func (r *Reconciler) ask(ctx context.Context, d *records.Draft, doomed []judge.Ruling) {
	o := doomed[0].Object
	trigger := downstream.RefOf(o.Subject.Trigger, o.TriggerVersion, o.TriggerUID)
	requestCtx, cancel := context.WithCancel(ctx)
	watching := make(chan struct{})
	go func(cs judge.Case) {
		defer close(watching)
		r.cancelOnRegret(requestCtx, cancel, cs)
	}(r.caseOf(d.DeepCopy()))
	receipt, err := r.Requests.Send(requestCtx, urwriter.Request{Policy: doomed[0].Policy().String(), Delete: true}, records.TriggerOf(trigger),
		func(written urwriter.Receipt) {
			d.SetRequest(written, trigger)
			_ = d.Save(ctx) // Saved again, with its end, in a moment.
		})
	cancel()
	<-watching
	if err != nil {
		d.Note("No UpdateRequest was written: %v", err)
		return
	}
	d.SetRequest(receipt, trigger)
}

// cancelOnRegret takes the request back as soon as the indexes show something that must stay.
func (r *Reconciler) cancelOnRegret(ctx context.Context, cancel context.CancelFunc, cs judge.Case) {
	ticker := time.NewTicker(regret)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if slices.ContainsFunc(r.Judge.Cached(cs), func(c judge.Ruling) bool { return c.Action != decide.Delete && c.Reason != api.IndexNotReady }) {
			cancel()
		}
	}
}

func (r *Reconciler) remove(ctx context.Context, d *records.Draft, doomed []judge.Ruling, readAt time.Time) {
	progress := false
	for i, ruling := range doomed {
		// The first always goes, so that a slow API server cannot stop all progress.
		if i > 0 && time.Since(readAt) > freshFor {
			if progress {
				// Running out of time is no failure, and earns no backoff.
				d.Status.Attempts = max(1, d.Status.Attempts-1)
			}
			return
		}
		o := ruling.Object
		e := records.EntryOf(d.Cleanup, o.Key)
		switch err := r.Reaper.Delete(ctx, o); {
		case err == nil:
			d.Note("Deleted %s", o.Key)
			if e.Returns < maxReturns {
				progress = true
				set(e, api.OutcomePending, ruling.Reason, ruling.Message)
			}
		case errors.Is(err, reap.ErrChanged) && d.Status.Attempts < patience:
		default:
			r.fail(d, e, o, err)
		}
	}
}
