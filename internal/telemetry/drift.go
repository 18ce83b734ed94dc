package telemetry

import (
	corev1 "k8s.io/api/core/v1"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// driftChange is Change for a record of drift, whose objects were neither lost nor orphans.
func (a *Announcer) driftChange(before, after *api.Cleanup) {
	phase, policy := after.Status.Phase, after.Spec.Policy.String()
	reached := map[string][]api.DownstreamStatus{}
	for _, e := range after.Status.Downstreams {
		switch was := records.EntryOf(before, downstream.KeyOf(e.ObjectRef)); e.Outcome {
		case api.OutcomeRestored:
			// Until the record is Done, Kyverno may undo its update, and the object comes right a second time.
			if phase == api.Done && before.Status.Phase != api.Done {
				reached[string(e.Reason)] = append(reached[string(e.Reason)], e)
			}
		case api.OutcomeHeld, api.OutcomeFailed:
			if was == nil || was.Outcome != e.Outcome {
				reached[string(e.Outcome)] = append(reached[string(e.Outcome)], e)
			}
		}
	}
	for outcome, entries := range reached {
		a.Metrics.DriftRepairs.WithLabelValues(policy, outcome).Add(float64(len(entries)))
	}
	// InSync has no Event: gpol-reaper did nothing.
	a.event(after, reached[string(api.Repaired)], corev1.EventTypeNormal, "DriftRepaired", "Repaired")
	a.event(after, reached[string(api.Replaced)], corev1.EventTypeNormal, "DriftReplaced", "Replaced")
	a.event(after, reached[string(api.OutcomeHeld)], corev1.EventTypeWarning, "DriftHeld", "Holding the repair of")
	a.event(after, reached[string(api.OutcomeFailed)], corev1.EventTypeWarning, "DriftRepairFailed", "Could not repair")

	if phase != before.Status.Phase && phase != api.Pending {
		a.Log.Info("a repair of drift reached a phase", "name", after.Name, "phase", phase, "policy", policy,
			"trigger", after.Spec.Trigger.String(), "reason", after.Status.Reason, "message", after.Status.Message)
	}
}
