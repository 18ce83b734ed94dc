package telemetry

import (
	"fmt"
	"log/slog"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// Announcer is safe for concurrent use.
type Announcer struct {
	Log     *slog.Logger
	Metrics *Metrics
	// Events is nil in observe mode.
	Events  record.EventRecorder
	Catalog *kube.Catalog
}

// Request counts an UpdateRequest that has ended.
func (a *Announcer) Request(r urwriter.Receipt) {
	kind := "generate"
	if r.Delete {
		kind = "delete"
	}
	a.Metrics.UpdateRequests.WithLabelValues(r.Policy, kind, string(r.State)).Inc()
	a.Log.Info("UpdateRequest ended", "name", r.Name, "policy", r.Policy, "type", kind, "triggers", r.Triggers, "state", r.State)
}

// Change announces the difference between two states of a record.
func (a *Announcer) Change(before, after *api.Cleanup) {
	a.lostHolds(before, after)
	if after.Spec.Reason == api.DownstreamDrifted {
		a.driftChange(before, after)
		return
	}
	reached := map[api.Outcome][]api.DownstreamStatus{}
	for _, e := range after.Status.Downstreams {
		was := records.EntryOf(before, downstream.KeyOf(e.ObjectRef))
		// One that keeps coming back is announced the first time that it is seen gone.
		again := e.Outcome == api.OutcomeDeleted && e.Returns > 0 && (e.DeletedAt == nil || (was != nil && was.DeletedAt != nil))
		if again || (was != nil && was.Outcome == e.Outcome) {
			continue
		}
		reached[e.Outcome] = append(reached[e.Outcome], e)
		if e.Outcome == api.OutcomeDeleted && e.GoneAt != nil {
			a.Metrics.ChangeToGone.Observe(e.GoneAt.Sub(after.Spec.ChangedAt.Time).Seconds())
		}
	}
	a.event(after, reached[api.OutcomeDeleted], corev1.EventTypeNormal, "DownstreamDeleted", "Deleted")
	a.event(after, reached[api.OutcomeRestored], corev1.EventTypeNormal, "DownstreamRestored", "Restored")
	a.event(after, reached[api.OutcomeHeld], corev1.EventTypeWarning, "CleanupHeld", "Holding")
	if after.IsRepair() {
		a.event(after, reached[api.OutcomeFailed], corev1.EventTypeWarning, "RepairFailed", "Could not restore")
	} else {
		a.event(after, reached[api.OutcomeFailed], corev1.EventTypeWarning, "CleanupFailed", "Could not delete")
	}

	phase, policy := after.Status.Phase, after.Spec.Policy.String()
	if phase == before.Status.Phase || phase == api.Pending {
		return
	}
	if after.IsRepair() {
		a.Metrics.Repairs.WithLabelValues(policy, string(phase)).Inc()
	} else {
		a.Metrics.Cleanups.WithLabelValues(policy, string(after.Spec.Reason), string(phase)).Inc()
	}
	a.Log.Info("Cleanup reached a phase", "name", after.Name, "phase", phase, "policy", policy,
		"trigger", after.Spec.Trigger.String(), "reason", after.Status.Reason, "message", after.Status.Message)
}

func (a *Announcer) event(c *api.Cleanup, entries []api.DownstreamStatus, eventType, reason, verb string) {
	if len(entries) == 0 {
		return
	}
	objects := make([]api.ObjectRef, len(entries))
	for i, e := range entries {
		objects[i] = e.ObjectRef
	}
	full := fmt.Sprintf("%s %s: %s %s", verb, listed(objects, api.ObjectRef.String), entries[0].Message, origin(c))
	a.emit(c, objects, eventType, reason, func(namespace string) string {
		if namespace == "" {
			return full
		}
		// The reason that is given should be that of an object which is named.
		first := entries[max(0, slices.IndexFunc(objects, func(o api.ObjectRef) bool { return o.ShownIn(namespace, c.Spec.Trigger) }))]
		why := remedies.Gloss(first.Reason)
		if eventType == corev1.EventTypeWarning {
			why += " To do: " + remedies.ForTenant(namespace, remedies.StateOf(c), report.Finding{Trigger: c.Spec.Trigger, Downstream: first.ObjectRef, Reason: first.Reason})
		}
		return fmt.Sprintf("%s %s. %s %s", verb, listed(objects, nameIn(namespace, c)), why, originIn(namespace, c))
	})
}

func (a *Announcer) lostHolds(before, after *api.Cleanup) {
	var lost []api.DownstreamStatus
	for _, e := range after.Status.Downstreams {
		if was := records.EntryOf(before, downstream.KeyOf(e.ObjectRef)); e.LostHold != nil && (was == nil || was.LostHold == nil) {
			a.Log.Error("a hold was lost", "object", e.String(), "reason", e.LostHold.Reason, "message", e.LostHold.Message, "cleanup", after.Name)
			e.Reason, e.Message = api.HoldLost, e.LostHold.Message
			lost = append(lost, e)
		}
	}
	a.event(after, lost, corev1.EventTypeWarning, string(api.HoldLost), "Lost")
}

// Refusal announces what the gate refused Kyverno.
func (a *Announcer) Refusal(c *api.Cleanup, review api.GateReview) {
	reason, verb := "DeletionRefused", "delete"
	if review.Operation == admissionv1.Create {
		reason, verb = "RecreationRefused", "recreate"
	}
	a.Log.Info("the gate refused Kyverno", "operation", review.Operation, "object", review.Object.String(), "reason", review.Reason, "cleanup", c.Name)
	a.emit(c, []api.ObjectRef{review.Object}, corev1.EventTypeNormal, reason, func(namespace string) string {
		if namespace == "" {
			return fmt.Sprintf("%s %s", review, origin(c))
		}
		return fmt.Sprintf("The gate refused to let Kyverno %s %s. %s %s", verb, nameIn(namespace, c)(review.Object), remedies.Gloss(review.Reason), originIn(namespace, c))
	})
}

// PolicyProblem announces something that the owner of a policy should fix.
func (a *Announcer) PolicyProblem(policy api.PolicyRef, reason, message string) {
	a.Log.Warn("a policy has a problem", "policy", policy.String(), "reason", reason, "message", message)
	a.onPolicy(policy, corev1.EventTypeWarning, reason, message)
}

func (a *Announcer) onPolicy(p api.PolicyRef, eventType, reason, message string) {
	gk := policies.ClusterKind
	if p.Namespace != "" {
		gk = policies.NamespacedKind
	}
	if kind, served := a.Catalog.ByKind(gk); served && a.Events != nil {
		a.Events.Event(&corev1.ObjectReference{
			APIVersion: kind.Preferred().GroupVersion().String(), Kind: gk.Kind, Namespace: p.Namespace, Name: p.Name, UID: p.UID,
		}, eventType, reason, message)
	}
}
