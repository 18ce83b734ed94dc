package v1alpha1

import (
	"fmt"
	"slices"
)

// CutAfter is how many steps of a timeline come before its omitted ones.
const CutAfter = 20

// Steps is the whole story: the leader's timeline, and what any replica has added beside it.
func (c *Cleanup) Steps() []Step {
	steps := append([]Step{}, c.Status.Timeline...)
	if n := c.Status.OmittedSteps; n > 0 && len(steps) >= CutAfter {
		steps = slices.Insert(steps, CutAfter, Step{steps[CutAfter-1].At, fmt.Sprintf("(The timeline is cut here: %d more steps are left out)", n)})
	}
	for _, attempt := range c.Spec.EarlierAttempts {
		steps = append(steps, Step{attempt.At, "An update by " + attempt.By + " would have made the same change, and did not land"})
	}
	for _, review := range c.Spec.Gate {
		steps = append(steps, Step{review.At, review.String()})
	}
	for _, approval := range c.Status.Approvals {
		released := slices.DeleteFunc(slices.Clone(c.Status.Downstreams), func(d DownstreamStatus) bool { return !slices.Contains(approval.UIDs, d.UID) })
		if len(released) > 0 {
			steps = append(steps, Step{approval.At, fmt.Sprintf("%s approved %s", approval.By, CountKinds(released))})
		}
	}
	slices.SortStableFunc(steps, func(a, b Step) int { return a.At.Compare(b.At.Time) })
	return steps
}

// ApprovedBy returns the user whom the API server named for an object's approval, or "" if no review arrived.
func (c *Cleanup) ApprovedBy(d DownstreamStatus) string {
	for _, approval := range slices.Backward(c.Status.Approvals) {
		if slices.Contains(approval.UIDs, d.UID) {
			return approval.By
		}
	}
	return ""
}

// WhyAnonymous says why ChangedBy is empty, or returns "".
func (c *Cleanup) WhyAnonymous() string {
	const auditLog = " The API server's audit log has the user."
	switch {
	case c.Spec.ChangedBy != "":
		return ""
	case c.Spec.Evidence == Commanded:
		return "The API server did not tell the command who ran it." + auditLog
	case c.Spec.Reason == DownstreamDrifted:
		return "A repair answers what an object says, and no admission review tells gpol-reaper who changed that." + auditLog
	case c.IsRepair():
		return "A repair answers an object's absence, and no admission review tells gpol-reaper who removed it."
	case c.Spec.Reason == KeepRequested:
		return "A request to keep an object is not reviewed." + auditLog
	case c.Spec.Evidence == Inferred:
		return "A sweep found this after the fact, so nobody saw the request that caused it."
	case c.Spec.Reason == KyvernoDeletion:
		return "Kyverno acted by itself, and not on a user's write to the trigger."
	case c.Spec.Reason == MatchLost:
		return "No admission review of the update arrived: the webhook was unreachable, or does not cover it." + auditLog
	}
	return "Kyverno wrote no request for this change, and only that would have named the user." + auditLog
}
