package cleanup

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// noteLostHolds marks the objects that someone else deleted, although the gate would refuse that to Kyverno.
func (r *Controller) noteLostHolds(d *records.Draft) {
	for i := range d.Status.Downstreams {
		e := &d.Status.Downstreams[i]
		if e.Tried || e.LostHold != nil || !r.deletedJustNow(d, e) || letThrough(d, e) {
			continue
		}
		cs := d.Case()
		cs.By = decide.Kyverno
		hold := r.Judge.CachedFor(cs, &downstream.Object{
			Key: downstream.KeyOf(e.ObjectRef), UID: e.UID, Origin: downstream.Generated, Subject: cs.Subject, TriggerUID: d.Spec.Trigger.UID,
		})
		wasToStay := decide.BindsKyverno(hold.Reason) || hold.Reason == api.CleanupOff || (e.Enforced && hold.Action != decide.Delete && !hold.Transient())
		// Observe mode promises no hold of its own, and a tenant can annotate an object that names no policy at all.
		promised := (!hold.Observe || e.Enforced || hold.Reason == api.CleanupOff) && (!hold.KeepAnnotated || len(hold.Policies) > 0)
		if wasToStay && promised && (hold.Protected || len(hold.Policies) == 0 || !r.byHand(d, e)) {
			e.LostHold = &api.LostHold{At: *d.Now(), Reason: hold.Reason, Message: records.Clip(
				fmt.Sprintf("it was deleted although %s. %s", hold.Message, r.whoDeleted(d, e)))}
			d.Note("The hold on %s was lost: %s", e.ObjectRef, e.LostHold.Message)
		}
	}
}

// deletedJustNow waits until the gate's answer and a change to the policy have had time to arrive. An object that
// went with its namespace is not lost, and neither is one that went long before somebody asked for a hold.
func (r *Controller) deletedJustNow(d *records.Draft, e *api.DownstreamStatus) bool {
	at := d.Now().Time
	if o := r.Index.Downstream(downstream.KeyOf(e.ObjectRef)); o != nil && o.UID == e.UID && o.DeletedAt != nil {
		at = o.DeletedAt.Time
	} else if e.GoneAt != nil {
		at = e.GoneAt.Time
	}
	return d.Since(at) >= settle && (e.Enforced || d.Since(at) < lateSettle) && (e.Namespace == "" || r.Index.Namespace(e.Namespace) != nil)
}

// byHand reports whether Kyverno is known to have had no part in it. Deleting a held orphan oneself is a way to end its hold.
func (r *Controller) byHand(d *records.Draft, e *api.DownstreamStatus) bool {
	watched := min(d.Since(*r.runningSince.Load()), d.Since(r.Theirs.WatchedSince())) > lateSettle
	return watched && !d.DeletedByKyverno(e.UID) && len(r.Theirs.For(d.Spec.Policy.Name, d.Spec.Trigger.UID)) == 0
}

// letThrough reports whether the gate judged Kyverno's deletion, and found nothing against it.
func letThrough(d *records.Draft, e *api.DownstreamStatus) bool {
	return slices.ContainsFunc(d.Spec.Gate, func(g api.GateReview) bool {
		return g.Operation == admissionv1.Delete && g.Object.UID == e.UID && g.Allowed && !decide.Decision{Reason: g.Reason}.Transient()
	})
}

func (r *Controller) whoDeleted(d *records.Draft, e *api.DownstreamStatus) string {
	switch {
	case d.DeletedByKyverno(e.UID):
		return "Kyverno deleted it while the gate could not decide"
	case !r.GatesDeletion():
		return "The gate refuses no DELETE here, so Kyverno may have done it; the API server's audit log has the user"
	case e.Protected:
		return "The gate fails closed for this kind, so it was most likely not Kyverno; the API server's audit log has the user"
	}
	return "Kyverno did that while the gate did not answer, or someone else did; the API server's audit log has the user"
}

// nameKyverno says what is known of Kyverno's part in a deletion that did not pass the gate, as none does in observe mode.
func (r *Controller) nameKyverno(d *records.Draft) {
	if !r.Judge.Observe && r.GatesDeletion() {
		return
	}
	deletes := slices.ContainsFunc(r.Theirs.For(d.Spec.Policy.Name, d.Spec.Trigger.UID), func(request kyverno.Request) bool { return request.Deletes })
	for i := range d.Status.Downstreams {
		switch e := &d.Status.Downstreams[i]; {
		case e.Outcome != api.OutcomeGone || !strings.HasPrefix(e.Message, removedByOther):
		case deletes && !d.RefusedDeletion(e.UID):
			e.Message = "Kyverno most likely deleted it itself: it had a request of its own for this trigger"
		default:
			e.Message = removedByOther + ": a user, or Kyverno itself"
		}
	}
}
