package decide

import (
	"slices"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// RefusesDeletion reports whether the gate stops Kyverno from deleting: the object is
// provably wanted, or the operator asked to keep it. Facts.KyvernoDeletes must have been set.
func (d Decision) RefusesDeletion() bool {
	return d.Reason == api.Wanted || d.Reason == api.WantedByOther || d.Reason == api.CleanupOff || d.asked()
}

// RefusesRecreation reports whether the gate stops Kyverno from putting the object back. A doubt does not.
func (d Decision) RefusesRecreation() bool { return d.Action == Delete || d.asked() }

func (d Decision) asked() bool {
	return slices.Contains([]api.Reason{api.ConfirmRequired, api.BadAnnotation, api.ProtectedKind, api.Delayed}, d.Reason)
}

// seconded takes the place of rules 4 and 5 for an object that Kyverno wants to delete. Kyverno
// does not ask twice, so after a refusal the deletion is ours to make, and only a doubt about
// whose object it is holds that.
func seconded(f Facts, d Decision) Decision {
	sourceGone := slices.ContainsFunc(f.Candidates, func(c Candidate) bool { return c.SourceGone })
	staying := slices.ContainsFunc(f.Candidates, func(c Candidate) bool { return !c.Trigger.Terminating })
	other, shared := wantedByOther(f)
	switch {
	case d.Transient():
		return d
	case len(f.Candidates) == 0:
		return withoutPolicy(f, d)
	case sourceGone && staying:
		d = keep(Undecided, api.SetIncomplete, "the object that it was cloned from is gone")
	case d.Reason == api.Wanted && staying:
		return d
	case shared:
		return other
	case !staying:
		d = remove(api.TriggerGone, "its trigger is being deleted")
	}
	if off, found := turnedOff(f); found {
		return off
	}
	rules := []rule{asked, delayed}
	if d.Action != Delete {
		// A delay is for orphans. Whether this is one, only a person can say.
		rules[1] = func(Facts) (Decision, bool) {
			return hold(api.UnprovenDeletion, "Kyverno's reason to delete it cannot be repeated: %s", d.Message), true
		}
	}
	if h, found := firstHold(f, rules...); found {
		return h
	}
	if wait, found := notReady(f); found {
		return wait
	}
	if d.Action != Delete {
		d = remove(api.UnprovenDeletion, "Kyverno wanted to delete it, and that was approved")
	}
	return unless(f, d, unproven, unlisted, possiblyShared)
}

// withoutPolicy leaves the downstreams of a deleted policy to Kyverno, unless the operator asked for the object itself.
func withoutPolicy(f Facts, policyGone Decision) Decision {
	if off, found := turnedOff(f); found {
		return off
	}
	h, found := asked(f)
	other, shared := wantedByOther(f)
	wait, syncing := notReady(f)
	switch {
	case !found:
		policyGone.Message = "its policy was deleted"
		return policyGone
	case shared:
		return other
	case !f.Approved:
		h.Message = "its policy was deleted, and " + h.Message
		return h
	case syncing:
		return wait
	}
	return unless(f, remove(api.PolicyGone, "its policy was deleted"))
}
