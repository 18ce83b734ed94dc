package approve

import api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"

// Effect says what an approval does to an object that has drifted. It is empty for an orphan, which is deleted.
func Effect(c *api.Cleanup, d api.DownstreamStatus) string {
	const ifNeeded = "Kyverno updates it, or it is deleted and generated again if no update can mend it"
	switch {
	case c.Spec.Reason != api.DownstreamDrifted:
		return ""
	case d.Reason == api.RandomValue:
		return ifNeeded + "; the trigger's random values, such as passwords, change"
	case d.Reason == api.OverBudget:
		return ifNeeded
	case d.Protected || d.Reason == api.ProtectedKind:
		return "it is deleted and generated again, and its data is lost"
	}
	return "it is deleted and generated again, and whatever the policy does not render is lost"
}
