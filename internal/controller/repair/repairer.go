package repair

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/keymutex"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/work"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

const (
	workers = 16
	// patience is the number of requests after which a repair counts as failed. It is still retried.
	patience = 3
	// busyLimit is the longest that a repair gives way to Kyverno's own requests.
	busyLimit = 20 * time.Second
	busyPoll  = 500 * time.Millisecond
	// fightRepairs repairs of one trigger within fightWindow are a fight.
	fightRepairs = 5
	fightWindow  = 30 * time.Minute
	maxBackoff   = 10 * time.Minute
)

// Repairer never creates an object itself, and never asks for one that it has not seen exist.
type Repairer struct {
	Judge    *judge.Judge
	Records  *records.Store
	Requests *urwriter.Writer
	// Recheck is how often a failed repair is looked at.
	Recheck time.Duration
	Log     *slog.Logger

	missing work.Queue[cel.Key]
	repairs work.Queue[downstream.Subject]
	turns   keymutex.KeyMutex

	mu     sync.Mutex
	losses map[cel.Key]loss
}

func open(c *api.Cleanup) bool { return c.IsRepair() && !c.Finished() }

// Run repairs, on the leader, until ctx ends.
func (r *Repairer) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	// One worker, so that two losses of one trigger make one record.
	running.Go(func() {
		r.missing.Run(ctx, work.Job[cel.Key]{Workers: 1, Handle: r.nominate, Log: r.Log, Start: func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			for key := range r.losses {
				r.missing.Add(key, grace)
			}
		}})
	})
	r.repairs.Run(ctx, work.Job[downstream.Subject]{Workers: workers, Handle: r.reconcile, Log: r.Log, Start: func() {
		for _, c := range r.Records.All() {
			if open(c) {
				r.repairs.Add(downstream.SubjectOf(c), 0)
			}
		}
	}})
}

func (r *Repairer) reconcile(ctx context.Context, subject downstream.Subject) (time.Duration, error) {
	var (
		soonest time.Duration
		errs    []error
	)
	for _, c := range r.Records.Of(subject) {
		if !open(c) {
			continue
		}
		d := r.Records.Edit(c)
		d.Abandon()
		d.ListNominated()
		again, err := r.step(ctx, d)
		if err == nil {
			err = d.Save(ctx)
		}
		soonest, errs = work.Soonest(soonest, again), append(errs, err)
	}
	return soonest, errors.Join(errs...)
}

func (r *Repairer) step(ctx context.Context, d *records.Draft) (time.Duration, error) {
	// Asked first: what Kyverno finishes after this, the reads below will see.
	busy, err := r.Requests.Busy(ctx, d.Spec.Policy.String())
	busy = (busy || err != nil) && time.Since(d.CreationTimestamp.Time) < busyLimit
	desire, err := r.Judge.Desire(ctx, d.Spec.Policy, d.Spec.Trigger)
	if err != nil {
		return 0, err
	}
	defer r.takeTurn(desire)()
	missing, err := r.look(ctx, d, desire)
	if err != nil || d.Finished() {
		return 0, err
	}
	if r.Judge.Observe {
		mark(d, api.Held, api.OutcomeHeld, api.ObserveMode, "observe mode; Kyverno would be asked to generate it again")
		return r.Recheck, nil
	}
	if busy {
		mark(d, api.Pending, api.OutcomePending, api.Missing, "waiting for Kyverno's own requests")
		return busyPoll, nil
	}
	if obstacle := r.obstacle(d.Status, desire, missing); obstacle != "" {
		mark(d, api.Failed, api.OutcomeFailed, api.Unrepairable, obstacle)
		return r.Recheck, nil
	}
	if repairs, wait := fight(r.Records.Of(downstream.SubjectOf(d.Cleanup)), time.Now()); wait > 0 {
		mark(d, api.Failed, api.OutcomeFailed, api.RepairFight,
			fmt.Sprintf("something keeps deleting it: it was repaired %d times in %s, so the next repair waits", repairs, fightWindow))
		return min(wait, r.Recheck), nil
	}
	if d.Status.Attempts >= patience {
		mark(d, api.Failed, api.OutcomeFailed, api.Unrepairable, "Kyverno did not generate it when asked; its background controller's log may say why")
	} else {
		mark(d, api.Pending, api.OutcomePending, api.Missing, "asking Kyverno to generate it again")
	}
	// From a second, since Kyverno may finish a request after it was taken back.
	if wait := work.Backoff(d.Status.Attempts+5, r.Recheck) - d.SinceAttempt(); wait > 0 {
		return wait, nil
	}

	d.Attempt()
	receipt, err := r.Requests.Send(ctx, urwriter.Request{Policy: desire.Policy.Key()}, records.TriggerOf(desire.Trigger), func(written urwriter.Receipt) {
		d.SetRequest(written, desire.Trigger)
		_ = d.Save(ctx) // Saved again, with its end, in a moment.
	})
	if err != nil {
		d.Note("No UpdateRequest was written: %v", err)
	} else {
		d.SetRequest(receipt, desire.Trigger)
	}
	return time.Nanosecond, nil
}

// takeTurn lets the triggers of a policy that share objects be repaired one at a
// time, so that the second sees what the first one's request has generated.
func (r *Repairer) takeTurn(desire *judge.Desire) (done func()) {
	if desire == nil || !slices.ContainsFunc(desire.Wanted.Keys, func(key cel.Key) bool { return len(r.Judge.Index.Claims(key)) > 1 }) {
		return func() {}
	}
	r.turns.LockKey(desire.Policy.Key())
	return func() { _ = r.turns.UnlockKey(desire.Policy.Key()) }
}

// look returns everything that the trigger wants and lacks. It finishes the
// record if none of the objects that it lists is among those.
func (r *Repairer) look(ctx context.Context, d *records.Draft, desire *judge.Desire) ([]cel.Key, error) {
	var wanted, missing []cel.Key
	if desire != nil {
		wanted = desire.Wanted.Keys
	}
	for _, key := range wanted {
		exists, err := r.Judge.Read(ctx, key)
		if err != nil {
			return nil, err
		}
		if exists == nil {
			missing = append(missing, key)
		} else if e := records.EntryOf(d.Cleanup, key); e != nil {
			e.UID, e.Outcome, e.Reason, e.Message = exists.UID, api.OutcomeRestored, api.Restored, "it exists again"
		}
	}
	lacking, restored := 0, 0
	for i := range d.Status.Downstreams {
		switch e := &d.Status.Downstreams[i]; {
		case slices.Contains(missing, downstream.KeyOf(e.ObjectRef)):
			lacking++
			if l, lost := r.lossOf(downstream.KeyOf(e.ObjectRef)); lost && l.ref.UID != e.UID && d.Status.Attempts > 0 {
				// It was restored, and lost again before we looked.
				e.UID, e.Returns = l.ref.UID, e.Returns+1
			}
			if e.Outcome == api.OutcomeRestored || e.Outcome == api.OutcomeGone {
				e.Outcome = api.OutcomePending
			}
		case e.Outcome == api.OutcomeRestored:
			restored++
		default:
			e.Outcome, e.Reason, e.Message = api.OutcomeGone, api.NoLongerWanted, "it is no longer wanted"
		}
	}
	switch {
	case lacking > 0:
	case restored > 0:
		d.SetPhase(api.Done, api.Restored, fmt.Sprintf("restored %d of %d downstreams", restored, len(d.Status.Downstreams)))
	default:
		d.SetPhase(api.Withdrawn, api.NoLongerWanted, "the trigger no longer wants what was lost")
	}
	return missing, nil
}

// mark sets the phase, and the outcome of everything that is still missing.
func mark(d *records.Draft, phase api.Phase, outcome api.Outcome, reason api.Reason, message string) {
	var first api.ObjectRef
	for i := range slices.Backward(d.Status.Downstreams) {
		if e := &d.Status.Downstreams[i]; e.Outcome != api.OutcomeRestored && e.Outcome != api.OutcomeGone {
			first, e.Outcome, e.Reason, e.Message = e.ObjectRef, outcome, reason, records.Clip(message)
		}
	}
	d.SetPhase(phase, reason, fmt.Sprintf("%s: %s", first, message))
}

// fight counts a subject's recent repairs, and says how long the next must wait.
func fight(history []*api.Cleanup, now time.Time) (repairs int, wait time.Duration) {
	var last time.Time
	for _, c := range history {
		if at := c.Status.FinishedAt; c.IsRepair() && c.Status.Phase == api.Done && c.Status.Attempts > 0 && at != nil && now.Sub(at.Time) < fightWindow {
			repairs, last = repairs+1, at.Time
		}
	}
	if repairs < fightRepairs {
		return repairs, 0
	}
	return repairs, min(maxBackoff, time.Minute<<min(repairs-fightRepairs, 8)) - now.Sub(last)
}
