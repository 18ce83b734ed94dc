package telemetry

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// Approval announces who released a hold.
func (a *Announcer) Approval(c *api.Cleanup, by string, released api.KindCounts) {
	a.Log.Info("a hold was approved", "cleanup", c.Name, "by", by, "released", released.String())
	a.onCleanup(c, corev1.EventTypeNormal, "CleanupApproved", fmt.Sprintf("%s approved %s", by, released))
}

// UnknownApprovals announces entries of spec.approved that release nothing.
func (a *Announcer) UnknownApprovals(before, after *api.Cleanup) {
	if n := len(after.Status.UnknownApprovals); n > len(before.Status.UnknownApprovals) {
		a.Log.Warn("an approval names nothing", "cleanup", after.Name, "uid", after.Status.UnknownApprovals[n-1])
		a.onCleanup(after, corev1.EventTypeWarning, "UnknownApproval", fmt.Sprintf("spec.approved has %q, which is the UID of none of its objects", after.Status.UnknownApprovals[n-1]))
	}
}

func (a *Announcer) onCleanup(c *api.Cleanup, eventType, reason, message string) {
	if a.Events != nil {
		a.Events.Event(&corev1.ObjectReference{APIVersion: api.GroupVersion.String(), Kind: "Cleanup", Namespace: c.Namespace, Name: c.Name, UID: c.UID}, eventType, reason, message)
	}
}
