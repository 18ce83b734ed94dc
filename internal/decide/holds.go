package decide

import (
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// rule finds a reason not to delete.
type rule func(Facts) (d Decision, found bool)

// firstHold finds none for an approved object.
func firstHold(f Facts, rules ...rule) (Decision, bool) {
	for _, r := range rules {
		if d, found := r(f); found && !f.Approved {
			return d, true
		}
	}
	return Decision{}, false
}

// unless returns the deletion if nothing holds it.
func unless(f Facts, deletion Decision, rules ...rule) Decision {
	if d, found := firstHold(f, rules...); found {
		return d
	}
	if f.Observe {
		return hold(api.ObserveMode, "observe mode; it would be deleted because %s", deletion.Message)
	}
	return deletion
}

// unproven is the middle ground of rule 1, which "auto" does not lift.
func unproven(f Facts) (Decision, bool) {
	switch f.Object.Origin {
	case downstream.Copied:
		return hold(api.UnprovenOrigin, "Kyverno did not write its labels: it may be a copy, or restored from a backup"), true
	case downstream.Mixed:
		return hold(api.UnprovenOrigin, "it has the labels of a ClusterPolicy as well as of a GeneratingPolicy"), true
	}
	return Decision{}, false
}

// restoring is how long a restore may take to bring back what a condition reads.
const restoring = time.Hour

// restored holds what Velero brought back, managedFields and all, for a trigger that may be yet to come.
// A change that a watch saw is an ordinary revocation, and so is any other once the restore is over.
func restored(f Facts) (Decision, bool) {
	gone := slices.ContainsFunc(f.Candidates, func(c Candidate) bool { return c.Trigger.Presence == Gone })
	switch at := f.Object.RestoredAt; {
	case at == nil || f.Witnessed:
		return Decision{}, false
	case gone:
		return hold(api.UnprovenOrigin, "it was restored from a backup, and nobody saw its trigger go: that may not have been restored yet"), true
	default:
		return hold(api.UnprovenOrigin, "it was restored from a backup less than %s ago, and what its trigger depends on may not be back yet", restoring), f.Now.Sub(at.Time) < restoring
	}
}

// asked is what the operator wants to approve first.
func asked(f Facts) (Decision, bool) {
	if d, found := annotated("it", f.Object.Cleanup); found {
		return d, true
	}
	if f.Kept != annotation.Unset {
		return hold(api.ConfirmRequired, "it was annotated with %s=confirm", annotation.Key), true
	}
	auto := len(f.Candidates) > 0
	for _, c := range f.Candidates {
		if d, found := annotated("its trigger", c.Trigger.Cleanup); found {
			return d, true
		}
		if d, found := annotated("policy "+c.Policy.String(), c.Cleanup); found {
			return d, true
		}
		if c.BadDelay {
			return hold(api.BadAnnotation, "policy %s has a value for %s that is no duration, which acts as confirm", c.Policy, annotation.DelayKey), true
		}
		auto = auto && c.Cleanup == annotation.Auto
	}
	return hold(api.ProtectedKind, "a %s is only deleted on approval", f.Object.Kind), f.Protected && !auto
}

func annotated(who string, cleanup annotation.Cleanup) (Decision, bool) {
	if cleanup == annotation.Misspelt {
		return hold(api.BadAnnotation, "%s has a value for %s that is not valid there, which acts as confirm", who, annotation.Key), true
	}
	return hold(api.ConfirmRequired, "%s has the annotation %s=confirm", who, annotation.Key), cleanup == annotation.Confirm
}

// doubted are our own doubts, which "auto" lifts.
func doubted(f Facts) (Decision, bool) {
	shared, maybeShared := possiblyShared(f)
	for _, c := range f.Candidates {
		switch present := c.Trigger.Presence == Present; {
		case c.Cleanup == annotation.Auto:
		case present && c.Verdict.Lapsed() && !c.GeneratesOnUpdate:
			return hold(api.NoUpdateRule, "Kyverno does not generate on its trigger's updates under policy %s, so nothing would generate it again", c.Policy), true
		case present && c.Verdict.Cause == cel.MissingKey && !c.Witnessed:
			return hold(api.MissingKey, "%s; a typo in the policy would look the same", c.Verdict), true
		case maybeShared:
			return shared, true
		case present && c.Verdict.Result == cel.Match && c.MissingSibling:
			return hold(api.PossiblyRenamed, "its trigger wants another %s that is missing; a webhook may have renamed that to this", f.Object.Kind), true
		case f.OverBudget:
			return hold(api.OverBudget, "the sweep found more orphans of policy %s than it may delete in an hour", c.Policy), true
		}
	}
	return Decision{}, false
}

// delayed comes last, so that a hold which needs a person shows at once.
func delayed(f Facts) (Decision, bool) {
	var delay time.Duration
	for _, c := range f.Candidates {
		delay = max(delay, c.Delay)
	}
	if f.OrphanedAt.IsZero() {
		return hold(api.Delayed, "an orphan is kept for the delay of %s", delay), delay > 0
	}
	until := f.OrphanedAt.Add(delay)
	d := hold(api.Delayed, "it is kept for the delay of %s, until %s", delay, until.UTC().Format(time.RFC3339))
	d.Until = until
	return d, delay > 0 && f.Now.Before(until)
}
