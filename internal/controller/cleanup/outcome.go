package cleanup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// How long something that usually passes by itself may last before it is reported.
const (
	readGrace      = 15 * time.Second
	finalizerGrace = 15 * time.Second
	// kyvernoGrace is for Kyverno to generate the object that is missing, or to delete the orphan itself.
	kyvernoGrace = 3 * time.Second
)

func set(e *api.DownstreamStatus, outcome api.Outcome, reason api.Reason, message string) {
	e.Outcome, e.Reason, e.Message = outcome, reason, records.Clip(message)
}

// merge writes the rulings into the record, and returns those that call for a delete now.
func merge(d *records.Draft, rulings []judge.Ruling) (orphans []judge.Ruling) {
	for _, r := range rulings {
		// A copy is left to the sweep, which bounds the records that copies hold open.
		candidate := (r.Action != decide.Keep || r.Proof == decide.Orphan) && r.Object.Origin != downstream.Copied
		if records.WholeTrigger(d.Cleanup) && candidate && records.EntryOf(d.Cleanup, r.Object.Key) == nil && len(d.Status.Downstreams) < records.MaxDownstreams {
			d.Status.Downstreams = append(d.Status.Downstreams, api.DownstreamStatus{ObjectRef: r.Object.Ref(), OrphanedAt: d.Now()})
		}
	}
	for i := range d.Status.Downstreams {
		e := &d.Status.Downstreams[i]
		at := slices.IndexFunc(rulings, func(r judge.Ruling) bool { return r.Object.Key == downstream.KeyOf(e.ObjectRef) })
		if at < 0 {
			gone(d, e)
		} else if update(d, e, rulings[at]) {
			orphans = append(orphans, rulings[at])
		}
	}
	return orphans
}

const removedByOther = "something else removed it"

// reasons stand in for that of a deletion, once a finalizer or a failure has taken its place in the record.
var reasons = map[api.Cause]api.Reason{api.MatchLost: api.TriggerUnmatched, api.TriggerDeleted: api.TriggerGone, api.NoLongerGenerated: api.Surplus}

// unanswered reports whether a request ended without Kyverno's answer. Taking it back does not stop a Kyverno that has begun.
func unanswered(d *records.Draft) bool {
	return slices.ContainsFunc(d.Status.UpdateRequests, func(r api.UpdateRequest) bool {
		return r.State != string(urwriter.Completed) && r.State != string(urwriter.Failed)
	})
}

// gone claims a deletion only if ours was accepted.
func gone(d *records.Draft, e *api.DownstreamStatus) {
	switch ours := e.Answer == api.Accepted || e.Outcome == api.OutcomeDeleted; {
	case !ours && d.DeletedByKyverno(e.UID):
		set(e, api.OutcomeGone, "", "Kyverno deleted it")
	case e.GoneAt != nil:
		return
	case !ours && e.Tried && unanswered(d):
		set(e, api.OutcomeGone, "", "it is not known who removed it: Kyverno may have carried out gpol-reaper's request after gpol-reaper stopped waiting")
	case !e.Tried || e.Answer == api.Refused:
		set(e, api.OutcomeGone, "", removedByOther)
	case !ours:
		set(e, api.OutcomeGone, "", "it went while gpol-reaper was trying to delete it; no answer is on record, so it is not known who removed it")
	case e.Outcome == api.OutcomePending && e.Reason != api.ForeignFinalizer && e.Reason != api.ReadFailed:
		e.Outcome = api.OutcomeDeleted
	case e.Reason == api.ForeignFinalizer:
		set(e, api.OutcomeDeleted, reasons[d.Spec.Reason], d.Spec.Message+"; gpol-reaper deleted it, and it went once its finalizers were removed")
	default:
		set(e, api.OutcomeDeleted, reasons[d.Spec.Reason], d.Spec.Message+"; gpol-reaper deleted it")
	}
	if e.GoneAt = cmp.Or(e.GoneAt, d.Now()); e.Outcome == api.OutcomeDeleted {
		e.DeletedAt = cmp.Or(e.DeletedAt, e.GoneAt)
	}
}

// update reports whether the object is to be deleted now.
func update(d *records.Draft, e *api.DownstreamStatus, r judge.Ruling) bool {
	o, age := r.Object, d.Since(d.Spec.ChangedAt.Time)
	switch {
	case r.Transient() && e.GoneAt != nil && o.UID == e.UID:
		return false
	case r.Transient():
		if records.NoOrphan(e) {
			e.OrphanedAt = d.Now()
		}
		outcome := api.OutcomePending
		if age > readGrace && (r.Reason == api.ReadFailed || e.Outcome == api.OutcomeFailed || d.Since(d.ProgressAt()) > api.StallAfter) {
			outcome = api.OutcomeFailed
		}
		// A moment of doubt does not hide a hold or a failure.
		if e.Outcome != api.OutcomeHeld && (e.Outcome != api.OutcomeFailed || passing(e)) {
			set(e, outcome, r.Reason, r.Message)
			e.GoneAt = nil
		}
		return false
	case o.UID != e.UID && r.Action == decide.Keep:
		// The one that we knew is gone, and its successor is wanted. It inherits no approval.
		gone(d, e)
		e.Tried = false
		return false
	case o.UID != e.UID:
		adopt(d, e, r)
	}
	if records.NoOrphan(e) && r.Action != decide.Keep && r.Reason != api.UnprovenDeletion {
		e.OrphanedAt = d.Now()
	}

	if e.Protected = r.Protected; o.DeletedAt == nil && e.Answer == api.Accepted {
		e.Answer = api.Refused
	}
	switch {
	case o.DeletedAt != nil && (e.Tried || r.Action == decide.Delete || r.Reason == api.Terminating || d.DeletedByKyverno(o.UID)):
		terminating(d, e, o)
	case r.Action == decide.Keep:
		e.Enforced = e.Enforced && r.Reason == api.WantedTerminating
		set(e, api.OutcomeKept, r.Reason, r.Message)
	case (r.Reason == api.PossiblyRenamed || r.Reason == api.NoUpdateRule || r.Reason == api.UnapprovedOverride) && age < kyvernoGrace:
		set(e, api.OutcomePending, r.Reason, r.Message)
	case r.Action == decide.Hold:
		set(e, api.OutcomeHeld, r.Reason, r.Message)
		e.Enforced = e.Enforced || (!r.Observe && r.BindsKyverno())
	case e.Outcome != api.OutcomeFailed || passing(e):
		set(e, api.OutcomePending, r.Reason, r.Message)
		return true
	default:
		return true
	}
	return false
}

func passing(e *api.DownstreamStatus) bool { return decide.Decision{Reason: e.Reason}.Transient() }

// adopt points an entry at the object that has taken its name.
func adopt(d *records.Draft, e *api.DownstreamStatus, r judge.Ruling) {
	if e.Tried && e.ReturnedAs != r.Object.UID {
		e.Returns++
		d.Note("%s was created again", r.Object.Key)
	}
	e.GoneAt, e.ReturnedAs = nil, r.Object.UID
	// The entry keeps the UID that was approved for as long as the approval covers its successor.
	if !e.Tried || r.Action == decide.Hold {
		e.UID, e.ReturnedAs, e.OrphanedAt, e.ApprovedAt = r.Object.UID, "", d.Now(), nil
	}
}

func terminating(d *records.Draft, e *api.DownstreamStatus, o *downstream.Object) {
	waitsFor := "Kubernetes to finish deleting it"
	if len(o.Finalizers) > 0 {
		waitsFor = "the finalizer " + strings.Join(o.Finalizers, ", ")
	}
	outcome := api.OutcomePending
	if d.Since(o.DeletedAt.Time) > finalizerGrace {
		outcome = api.OutcomeFailed
	}
	state := "something else has already begun to delete it"
	if e.Answer == api.Accepted {
		state = "it is deleted"
	} else if d.DeletedByKyverno(o.UID) {
		state = "Kyverno has already begun to delete it"
	} else if e.Tried && (e.Answer == "" || unanswered(d)) {
		state = "it is being deleted, perhaps after gpol-reaper's attempt"
	}
	set(e, outcome, api.ForeignFinalizer, state+", and it waits for "+waitsFor)
}

// conclude derives the phase from the downstreams. What needs a person comes first.
func conclude(d *records.Draft, settled bool) {
	all := d.Status.Downstreams
	first := func(outcome api.Outcome) *api.DownstreamStatus {
		if i := slices.IndexFunc(all, func(e api.DownstreamStatus) bool { return e.Outcome == outcome }); i >= 0 {
			return &all[i]
		}
		return nil
	}
	about := func(phase api.Phase, e *api.DownstreamStatus) {
		d.SetPhase(phase, e.Reason, fmt.Sprintf("%s: %s", e.ObjectRef, e.Message))
	}
	count := map[api.Outcome]int{}
	for _, e := range all {
		count[e.Outcome]++
	}
	lost := slices.IndexFunc(all, func(e api.DownstreamStatus) bool { return e.LostHold != nil })
	switch {
	case count[api.OutcomeFailed] > 0:
		about(api.Failed, first(api.OutcomeFailed))
	case count[api.OutcomePending] > 0:
		about(api.Pending, first(api.OutcomePending))
	case count[api.OutcomeHeld] > 0:
		concludeHeld(d)
	case !settled:
		d.SetPhase(api.Pending, d.Status.Reason, "making sure that nothing comes back")
	case lost >= 0:
		d.SetPhase(api.Done, api.HoldLost, fmt.Sprintf("%s: %s", all[lost].ObjectRef, all[lost].LostHold.Message))
	case count[api.OutcomeDeleted] > 0:
		d.SetPhase(api.Done, first(api.OutcomeDeleted).Reason, fmt.Sprintf("deleted %d of %d downstreams: %s", count[api.OutcomeDeleted], len(all), records.Names(all, api.OutcomeDeleted)))
	case count[api.OutcomeKept] > 0:
		about(api.Withdrawn, first(api.OutcomeKept))
	case slices.ContainsFunc(all, func(e api.DownstreamStatus) bool { return d.DeletedByKyverno(e.UID) }):
		d.SetPhase(api.Done, "", "Kyverno deleted the downstreams itself: "+records.Names(all, api.OutcomeGone))
	case count[api.OutcomeGone] > 0:
		d.SetPhase(api.Done, "", fmt.Sprintf("nothing was left to delete. %s: %s", records.Names(all, api.OutcomeGone), first(api.OutcomeGone).Message))
	default:
		d.SetPhase(api.Done, "", "nothing was left to delete")
	}
}

// concludeHeld names a protected object first, and all that an approval would release.
func concludeHeld(d *records.Draft) {
	held := slices.DeleteFunc(slices.Clone(d.Status.Downstreams), func(e api.DownstreamStatus) bool { return e.Outcome != api.OutcomeHeld })
	e := held[max(0, slices.IndexFunc(held, func(e api.DownstreamStatus) bool { return e.Protected }))]
	message := fmt.Sprintf("%s: %s", e.ObjectRef, e.Message)
	if len(held) > 1 {
		message += fmt.Sprintf(". It holds %s in all", api.CountKinds(held))
	}
	d.SetPhase(api.Held, e.Reason, message)
}
