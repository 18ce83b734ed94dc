package decide

import (
	"fmt"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/downstream"
)

// Action is what to do with a downstream.
type Action string

// The actions.
const (
	Keep   Action = "keep"
	Hold   Action = "hold"
	Delete Action = "delete"
)

// Standing is what was proven about a downstream.
type Standing uint8

// The standings.
const (
	Undecided Standing = iota
	NoOrphan
	Orphan
)

// Decision always travels with its reason.
type Decision struct {
	Action   Action
	Standing Standing
	Reason   api.Reason
	Message  string
}

// Transient reports whether asking again soon may give another decision.
func (d Decision) Transient() bool {
	return d.Reason == api.ReadFailed || d.Reason == api.IndexNotReady
}

func keep(standing Standing, reason api.Reason, format string, args ...any) Decision {
	return Decision{Keep, standing, reason, fmt.Sprintf(format, args...)}
}

func hold(reason api.Reason, format string, args ...any) Decision {
	return Decision{Hold, Orphan, reason, fmt.Sprintf(format, args...)}
}

// Decide applies the five rules: Kyverno generated it, its policy is
// synchronized, its trigger does not want it, nobody else does, and nothing holds it.
func Decide(f Facts) Decision {
	switch o := f.Object; {
	case f.ReadError != "":
		return keep(Undecided, api.ReadFailed, "%s", f.ReadError)
	case o.Origin == downstream.Foreign, o.Origin == downstream.Mixed && len(f.Candidates) == 0:
		return keep(NoOrphan, api.NotGenerated, "no GeneratingPolicy generated it")
	case f.NamespaceTerminating:
		return keep(NoOrphan, api.NamespaceTerminating, "its namespace is terminating, so Kubernetes removes it")
	}

	decision := keep(Orphan, api.PolicyGone, "no policy named %q exists; it may be coming back", f.Object.Subject.Policy)
	for i, c := range f.Candidates {
		// Every candidate must agree, so the most careful answer stands.
		if d := byTrigger(f.Object.Key, c); i == 0 || care(d) > care(decision) {
			decision = d
		}
	}
	switch {
	case decision.Standing == NoOrphan:
		return decision
	case f.WantedBy != "":
		return keep(NoOrphan, api.WantedByOther, "%s wants it", f.WantedBy)
	case decision.Action == Keep:
		return decision
	}

	if d, found := turnedOff(f); found {
		return d
	}
	if f.Syncing != "" {
		return keep(Undecided, api.IndexNotReady, "another trigger may want it, and %s", f.Syncing)
	}
	if d, found := held(f); found && !f.Approved {
		return d
	}
	if f.Observe {
		return hold(api.ObserveMode, "observe mode; it would be deleted because %s", decision.Message)
	}
	return decision
}

func care(d Decision) int {
	return slices.Index([]Standing{Orphan, Undecided, NoOrphan}, d.Standing)
}

// byTrigger is rule 3 for one candidate.
func byTrigger(object cel.Key, c Candidate) Decision {
	t := c.Trigger
	switch {
	case c.Broken:
		return keep(Undecided, api.PolicyBroken, "policy %s does not compile", c.Policy)
	case t.Presence == ReadFailed:
		return keep(Undecided, api.ReadFailed, "its trigger could not be read: %s", t.Problem)
	case t.Presence == Unreadable && !c.GeneratesOnDelete:
		return keep(Undecided, api.TriggerUnreadable, "its trigger cannot be read back: %s", t.Problem)
	case c.GeneratesOnDelete && (t.Presence != Present || t.Namesake):
		return keep(NoOrphan, api.GeneratedOnDelete, "policy %s generates on DELETE or CONNECT, so it outlives its trigger", c.Policy)
	case t.Presence == Gone:
		return Decision{Delete, Orphan, api.TriggerGone, "its trigger no longer exists"}
	case c.Verdict.Result == cel.Match && slices.Contains(c.Wanted.Keys, object):
		return keep(NoOrphan, api.Wanted, "its trigger matches and generates it")
	case t.Terminating:
		return keep(NoOrphan, api.TriggerTerminating, "its trigger is terminating, and keeps it until it is gone")
	case c.Verdict.Lapsed():
		return Decision{Delete, Orphan, api.TriggerUnmatched, "its trigger no longer matches, since " + c.Verdict.String()}
	case c.Verdict.Cause == cel.LookupFailed:
		return keep(Undecided, api.ReadFailed, "%s", c.Verdict)
	case c.Verdict.Result != cel.Match:
		return keep(Undecided, api.VerdictUnknown, "%s", c.Verdict)
	case c.Wanted.Incomplete == cel.LookupFailed:
		return keep(Undecided, api.ReadFailed, "%s", c.Wanted.Detail)
	case c.Wanted.Incomplete != "":
		return keep(Undecided, api.SetIncomplete, "%s", c.Wanted.Detail)
	default:
		return Decision{Delete, Orphan, api.Surplus, "its trigger no longer generates it"}
	}
}

// turnedOff is rule 2, and the annotation's "off".
func turnedOff(f Facts) (Decision, bool) {
	const off = "%s has the annotation " + annotation.Key + "=off"
	for _, c := range f.Candidates {
		switch {
		case !c.Synchronized:
			return keep(Orphan, api.NotSynchronized, "policy %s is not synchronized", c.Policy), true
		case c.Cleanup == annotation.Off:
			return keep(Orphan, api.CleanupOff, off, "policy "+c.Policy.String()), true
		case c.Trigger.Cleanup == annotation.Off:
			return keep(Orphan, api.CleanupOff, off, "its trigger"), true
		}
	}
	return keep(Orphan, api.CleanupOff, off, "it"), f.Object.Cleanup == annotation.Off
}

// held is rule 1's middle ground, and rule 5.
func held(f Facts) (Decision, bool) {
	switch f.Object.Origin {
	case downstream.Copied:
		return hold(api.UnprovenOrigin, "Kyverno did not write its labels: it may be a copy, or restored from a backup"), true
	case downstream.Mixed:
		return hold(api.UnprovenOrigin, "it has the labels of a ClusterPolicy as well as of a GeneratingPolicy"), true
	}
	if f.Unlisted != "" {
		return hold(api.PossibleSharer, "it may be shared: %s", f.Unlisted), true
	}
	if d, found := asked("it", f.Object.Cleanup); found {
		return d, true
	}
	for _, c := range f.Candidates {
		if d, found := asked("its trigger", c.Trigger.Cleanup); found {
			return d, true
		}
		if d, found := asked("policy "+c.Policy.String(), c.Cleanup); found {
			return d, true
		}
		if d, found := doubted(f, c); found && c.Cleanup != annotation.Auto {
			return d, true
		}
	}
	return Decision{}, false
}

func asked(who string, cleanup annotation.Cleanup) (Decision, bool) {
	if cleanup == annotation.Misspelt {
		return hold(api.BadAnnotation, "%s has a value for %s that is not valid there, which acts as confirm", who, annotation.Key), true
	}
	return hold(api.ConfirmRequired, "%s has the annotation %s=confirm", who, annotation.Key), cleanup == annotation.Confirm
}

func doubted(f Facts, c Candidate) (Decision, bool) {
	present := c.Trigger.Presence == Present
	switch {
	case f.Protected:
		return hold(api.ProtectedKind, "a %s is only deleted on approval", f.Object.Kind), true
	case present && c.Verdict.Lapsed() && !c.GeneratesOnUpdate:
		return hold(api.NoUpdateRule, "policy %s does not list UPDATE, so nothing would generate it again", c.Policy), true
	case present && c.Verdict.Cause == cel.MissingKey && !c.Witnessed:
		return hold(api.MissingKey, "%s; nobody saw the trigger lose it", c.Verdict), true
	case f.PossibleSharer != "":
		return hold(api.PossibleSharer, "it may be shared: %s", f.PossibleSharer), true
	case present && c.Verdict.Result == cel.Match && c.MissingSibling:
		return hold(api.PossiblyRenamed, "its trigger wants another %s that is missing; a webhook may have renamed that to this", f.Object.Kind), true
	case f.OverBudget:
		return hold(api.OverBudget, "the sweep found more orphans of policy %s than it may delete in an hour", c.Policy), true
	}
	return Decision{}, false
}
