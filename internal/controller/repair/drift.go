package repair

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/work"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

const (
	// settle is how long an object must stay right: Kyverno may undo its own update.
	settle = 2 * time.Second
	// lookAfter is how long the watches have to show what a request has done.
	lookAfter = 50 * time.Millisecond
	// freshFor is how long the reads that opened a record also serve its first step.
	freshFor = time.Second
	// commandFor is how long the repair command has to delete what its record lists.
	commandFor = 30 * time.Second
)

// mending is one step of a record of drift.
type mending struct {
	*Controller
	*records.Draft
	// comparison is nil if the trigger no longer wants anything.
	comparison *judge.Comparison
	// asks is set if some object needs a request, and replaces has those that must go first.
	asks     bool
	replaces []*judge.Compared
	again    time.Duration
}

// stepDrift takes one step. The record holds all that a crash must not lose, so the step after one is the same as any other.
func (r *Controller) stepDrift(ctx context.Context, d *records.Draft) (time.Duration, error) {
	m := &mending{Controller: r, Draft: d}
	state := m.state()
	if last, _ := r.waiting.Get(d.UID); last == state && d.Since(d.ProgressAt()) < fightPause {
		return r.Recheck, nil
	}
	r.waiting.Remove(d.UID)
	if m.allFit() {
		for i := range d.Status.Downstreams {
			m.right(&d.Status.Downstreams[i])
		}
		return m.conclude(), nil
	}
	if err := m.read(ctx); err != nil {
		return 0, err
	}
	for i := range d.Status.Downstreams {
		m.look(ctx, &d.Status.Downstreams[i])
	}
	if len(m.replaces) > 0 {
		if err := m.replace(ctx); err != nil {
			return 0, err
		}
		m.conclude()
		return lookAfter, nil
	}
	again := work.Soonest(m.conclude(), m.again)
	if !m.asks {
		if d.Status.Phase != api.Pending && m.again == 0 {
			r.waiting.Add(d.UID, state)
		}
		return again, nil
	}
	if wait := m.pause() - d.SinceAttempt(); wait > 0 {
		return min(wait, r.Recheck), nil
	}
	m.ask(ctx)
	return lookAfter, nil
}

// state is the same for as long as live reads would only repeat themselves.
func (m *mending) state() [sha256.Size]byte {
	p, _ := m.Policies.Set().Get(m.Spec.Policy.Namespace, m.Spec.Policy.Name)
	_, version := m.Index.Revision(downstream.KeyOf(m.Spec.Trigger))
	state := fmt.Append(nil, m.Generation, version, p.Policy == nil, p.Drift, p.Cleanup, m.Judge.Kyverno().Version)
	for _, e := range m.Status.Downstreams {
		d, _ := m.Index.Difference(downstream.KeyOf(e.ObjectRef))
		state = fmt.Append(state, d.ChangedAt.UnixNano(), d.Seen, m.Index.Downstream(downstream.KeyOf(e.ObjectRef)) == nil)
		if d.Object != nil {
			// Without these, an early rule of the table would hide every change to a later one.
			add := func(f *decide.Facts) {
				f.Replaceable, f.PassesOn = true, d.Object.Subject != downstream.SubjectOf(m.Cleanup)
			}
			state = fmt.Append(state, m.Judge.CachedFor(judge.Case{Subject: d.Object.Subject, By: decide.Drift, Add: add}, d.Object).Message)
		}
	}
	return sha256.Sum256(state)
}

// allFit reports whether the digests show that every object is right, which saves the reads.
func (m *mending) allFit() bool {
	p, exists := m.Policies.Set().Get(m.Spec.Policy.Namespace, m.Spec.Policy.Name)
	if !exists {
		return false
	}
	state, _ := m.Index.Trigger(p.Policy, downstream.KeyOf(m.Spec.Trigger))
	return state != nil && state.Entry != nil && !slices.ContainsFunc(m.Status.Downstreams, func(e api.DownstreamStatus) bool {
		return !state.Entry.Fits(m.Index.Downstream(downstream.KeyOf(e.ObjectRef)))
	})
}

func (m *mending) read(ctx context.Context) (err error) {
	if d, differs := m.Index.Difference(downstream.KeyOf(m.Status.Downstreams[0].ObjectRef)); differs && m.Status.Phase == api.Pending && m.Status.Attempts == 0 {
		if c, at, _ := m.Comparisons.Known(d); c != nil && m.Since(at) < freshFor && c.Trigger.UID == m.Spec.Trigger.UID && c.Policy.Key() == m.Spec.Policy.String() {
			m.comparison = c
			return nil
		}
	}
	if m.comparison, err = m.Comparisons.Fresh(ctx, m.Spec.Policy, m.Spec.Trigger); m.comparison.Transient() {
		return fmt.Errorf("what the policy renders is not known: %s", cmp.Or(m.comparison.Admitted.Wanted.Detail, m.comparison.Admitted.Verdict.String()))
	}
	// What was proved for one trigger does not hold for its namesake.
	if c := m.comparison; c != nil && (c.Trigger.UID != m.Spec.Trigger.UID || (!c.Policy.Synchronized && !slices.ContainsFunc(m.Status.Downstreams, m.Replacing))) {
		m.comparison = nil
	}
	return err
}

// look says where one object stands, and notes what it needs.
func (m *mending) look(ctx context.Context, e *api.DownstreamStatus) {
	c, key := m.comparison, downstream.KeyOf(e.ObjectRef)
	switch o := c.Find(key); {
	case c.Doubt(key) != "":
		set(e, api.OutcomeFailed, api.Unrepairable, c.Doubt(key))
		m.again = m.Recheck
	case c == nil || !slices.Contains(c.Keys, key):
		set(e, api.OutcomeKept, api.NoLongerWanted, "the trigger no longer wants it")
	case slices.Contains(c.Missing, key):
		m.missing(e)
	case slices.Contains(c.Terminating, key):
		if set(e, api.OutcomePending, api.Drifted, "it is being deleted, and is generated again once it is gone"); m.SinceAttempt() > commandFor {
			set(e, api.OutcomeFailed, api.ForeignFinalizer, "it is being deleted, and waits for a finalizer")
		}
		m.again = m.Recheck
	case o == nil:
		m.right(e)
	default:
		m.drifted(ctx, e, o)
	}
}

func (m *mending) right(e *api.DownstreamStatus) {
	switch now := m.Index.Downstream(downstream.KeyOf(e.ObjectRef)); {
	case m.Replacing(*e) && now != nil && now.UID != e.UID:
		m.wentAway(e)
		set(e, api.OutcomeRestored, api.Replaced, "it was deleted, and Kyverno generated it with the new contents")
	case m.Status.Attempts > 0 || m.Spec.Evidence == api.Commanded:
		set(e, api.OutcomeRestored, api.Repaired, "Kyverno updated it when asked")
	default:
		set(e, api.OutcomeRestored, api.InSync, "it came right before gpol-reaper asked for anything")
	}
}

// missing has an object generated whatever the settings for drift say by now: we may be the ones who deleted it.
func (m *mending) missing(e *api.DownstreamStatus) {
	c := m.comparison
	g := *c.Generation
	g.MayChangeRandom = len(m.Spec.Approved) > 0
	obstacle := decide.Obstacle(&g, api.DownstreamLost, c.Missing)
	if m.Replacing(*e) {
		m.wentAway(e)
	}
	switch {
	case m.Observe:
		set(e, api.OutcomeHeld, api.ObserveMode, "observe mode; Kyverno would be asked to generate it again")
	case obstacle != "":
		set(e, api.OutcomeFailed, api.Unrepairable, "it is gone, and "+obstacle)
		m.again = m.Recheck
	case m.failed() || (m.lastState() != "" && m.Status.Attempts >= fightRequests):
		set(e, api.OutcomeFailed, api.Unrepairable, "it is gone, and "+m.whyNot(c.Generation))
		m.asks = true
	default:
		set(e, api.OutcomePending, api.Missing, "it is gone, and Kyverno is asked to generate it")
		m.asks = true
	}
}

func (m *mending) drifted(ctx context.Context, e *api.DownstreamStatus, o *judge.Compared) {
	c := m.comparison
	e.Fields, e.Difference, e.Protected = o.Fields, records.Clip(o.Summary), m.Judge.Protects(o.Object.GroupKind)
	if m.Spec.Evidence == api.Commanded {
		if set(e, api.OutcomePending, api.Drifted, o.Summary+"; the repair command is replacing it"); m.Since(m.CreationTimestamp.Time) > commandFor {
			set(e, api.OutcomeKept, api.NeverLanded, o.Summary+"; the repair command did not replace it")
		}
		m.again = time.Second
		return
	}
	if m.cameBack(e, o) {
		return
	}
	facts := m.facts(e, o)
	d := m.Judge.Mend(c, o, facts)
	if d.Action == decide.Recreate && m.provenFor(o) {
		if d = m.confirmReplacement(ctx, o, facts); d.Action == decide.Recreate {
			set(e, api.OutcomePending, d.Reason, d.Message)
			m.replaces = append(m.replaces, o)
			return
		}
		// The indexes do not show why, so nothing would announce its end.
		m.again = m.Recheck
	}
	switch {
	case d.Transient():
		set(e, api.OutcomePending, d.Reason, d.Message)
		m.again = busyPoll
	case d.Reason == api.ReportOnly:
		set(e, api.OutcomeKept, d.Reason, d.Message)
	case d.Action == decide.Report:
		set(e, api.OutcomeFailed, d.Reason, d.Message)
	case d.Action == decide.Hold && facts.Approved && m.takeBackApproval(ctx, e) != nil:
		set(e, api.OutcomePending, d.Reason, d.Message)
		m.again = busyPoll
	case d.Action == decide.Hold:
		if set(e, api.OutcomeHeld, d.Reason, d.Message); !d.Until.IsZero() {
			m.again = work.Soonest(m.again, max(busyPoll, -m.Since(d.Until)))
		}
	case m.fights(o):
		set(e, api.OutcomeFailed, api.ChangedBack, changedBack(o))
		m.again = m.Recheck
	case m.failed() && !m.refusedLast(o):
		set(e, api.OutcomeFailed, api.Unrepairable, o.Summary+"; "+m.whyNot(c.Generation))
		m.asks = true
	default:
		set(e, api.OutcomePending, d.Reason, d.Message)
		m.asks = true
	}
}

// facts adds what the record knows.
func (m *mending) facts(e *api.DownstreamStatus, o *judge.Compared) judge.Mending {
	facts := m.Mending(m.comparison, o)
	d, _ := m.Index.Difference(o.Object.Key)
	// The record was only opened with a proof, and a new leader may not have seen that.
	facts.Origin = decide.Loss{Generated: true}
	facts.OverBudget, facts.Approved = m.Spec.OverBudget && d.Seen == index.Unseen, slices.Contains(m.Spec.Approved, e.UID)
	facts.Refused, facts.ReplacementApproved = m.refused(o), m.approvedReplacement(e)
	facts.Add = func(f *decide.Facts) { f.OrphanedAt = m.CreationTimestamp.Time }
	return facts
}

// conclude sets the phase from the objects, and says when to look again.
func (m *mending) conclude() time.Duration {
	all := m.Status.Downstreams
	for _, rank := range []struct {
		outcome api.Outcome
		phase   api.Phase
	}{{api.OutcomePending, api.Pending}, {api.OutcomeFailed, api.Failed}, {api.OutcomeHeld, api.Held}} {
		if i := slices.IndexFunc(all, func(e api.DownstreamStatus) bool { return e.Outcome == rank.outcome }); i >= 0 {
			m.SetPhase(rank.phase, all[i].Reason, fmt.Sprintf("%s: %s", all[i].ObjectRef, all[i].Message))
			return m.Recheck
		}
	}
	i := slices.IndexFunc(all, func(e api.DownstreamStatus) bool { return e.Reason == api.Replaced })
	if i < 0 {
		i = slices.IndexFunc(all, func(e api.DownstreamStatus) bool { return e.Outcome == api.OutcomeRestored })
	}
	if i < 0 {
		m.SetPhase(api.Withdrawn, all[0].Reason, fmt.Sprintf("%s: %s", all[0].ObjectRef, all[0].Message))
		return 0
	}
	if left := settle - m.Since(m.ProgressAt()); left > 0 && m.Status.Attempts > 0 {
		for i := range all {
			if all[i].Outcome == api.OutcomeRestored {
				set(&all[i], api.OutcomePending, api.Drifted, "it is right now, and must stay so")
			}
		}
		m.SetPhase(api.Pending, api.Drifted, "it is right now, and must stay so")
		return left
	}
	verb := map[api.Reason]string{api.Repaired: "repaired", api.Replaced: "replaced", api.InSync: "sent no request, and found nothing wrong any more with"}
	m.SetPhase(api.Done, all[i].Reason, verb[all[i].Reason]+" "+records.Names(all, api.OutcomeRestored))
	return 0
}

// ask has Kyverno render the trigger's objects again. It lets go of the comparison first, since the answer may take long.
func (m *mending) ask(ctx context.Context) {
	c := m.comparison
	if m.Status.Attempts == 0 {
		m.Note("A live read confirms that %s", m.Status.Message)
	}
	m.Attempt()
	// By name is far quicker, but would also serve a namesake, which a tenant can make of a trigger in its namespace.
	// Kyverno would also take any object without a trigger's UID for this trigger's surplus.
	request := urwriter.Request{Policy: c.Policy.Key(), ByName: c.Trigger.Namespace == "" && !m.Index.HasAnonymous(c.Policy.Name)}
	if m.Send(ctx, m.Requests, request, c.Trigger) != urwriter.TimedOut && !m.failed() {
		m.countAnswer()
	}
}

// pause is the least time between two attempts. The second follows at once: it mends an update that Kyverno has undone.
func (m *mending) pause() time.Duration {
	if m.Status.Phase == api.Failed && m.failed() {
		return work.Backoff(m.Status.Attempts+5, max(m.Recheck, time.Minute))
	}
	return work.Backoff(m.Status.Attempts, time.Minute)
}

// lastState is how the last attempt ended, or "" if that was no request.
func (m *mending) lastState() urwriter.State {
	if requests := m.Status.UpdateRequests; len(requests) > 0 && !requests[len(requests)-1].CreatedAt.Before(m.Status.LastAttemptAt) {
		return urwriter.State(requests[len(requests)-1].State)
	}
	return ""
}

// failed reports whether Kyverno failed on this trigger in the last request, which others may have shared.
func (m *mending) failed() bool {
	_, failed := m.Theirs.Failure(m.Spec.Policy.Name, m.Spec.Trigger.UID)
	requests := m.Status.UpdateRequests
	return m.lastState() == urwriter.Failed && (failed || requests[len(requests)-1].Triggers == 1)
}

func set(e *api.DownstreamStatus, outcome api.Outcome, reason api.Reason, message string) {
	e.Outcome, e.Reason, e.Message = outcome, reason, records.Clip(message)
}
