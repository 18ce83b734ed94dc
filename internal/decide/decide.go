package decide

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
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
	// Until is when a delay runs out, if that is known.
	Until time.Time
}

// Transient reports whether asking again soon may give another decision.
func (d Decision) Transient() bool {
	return d.Reason == api.ReadFailed || d.Reason == api.IndexNotReady
}

func keep(standing Standing, reason api.Reason, format string, args ...any) Decision {
	return Decision{Action: Keep, Standing: standing, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func hold(reason api.Reason, format string, args ...any) Decision {
	return Decision{Action: Hold, Standing: Orphan, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func remove(reason api.Reason, message string) Decision {
	return Decision{Action: Delete, Standing: Orphan, Reason: reason, Message: message}
}

// Decide applies the five rules: Kyverno generated it, its policy is
// synchronized, its trigger does not want it, nobody else does, and nothing holds it.
func Decide(f Facts) Decision {
	d := byRules(f)
	if (d.Action == Hold || d.Reason == api.CleanupOff) && f.Object.DeletedAt != nil {
		return keep(Orphan, api.Terminating, "something else has already begun to delete it, which no hold can stop")
	}
	return d
}

func byRules(f Facts) Decision {
	switch o := f.Object; {
	case f.ReadError != "":
		return keep(Undecided, api.ReadFailed, "%s", f.ReadError)
	case f.Pruned:
		return pruned(f)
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
	if f.KyvernoDeletes {
		return seconded(f, decision)
	}
	if d, found := wantedByOther(f); found && decision.Standing != NoOrphan {
		return d
	}
	if decision.Action == Keep {
		return decision
	}
	for _, keeps := range []rule{turnedOff, notReady} {
		if d, found := keeps(f); found {
			return d
		}
	}
	return unless(f, decision, unproven, unlisted, asked, restored, doubted, delayed)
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
		return remove(api.TriggerGone, "its trigger no longer exists")
	case c.Verdict.Result == cel.Match && slices.Contains(c.Wanted.Keys, object):
		return keep(NoOrphan, api.Wanted, "its trigger matches and generates it")
	case t.Terminating:
		return keep(NoOrphan, api.TriggerTerminating, "its trigger is terminating, and keeps it until it is gone")
	case c.Verdict.Lapsed():
		return remove(api.TriggerUnmatched, "its trigger no longer matches, since "+c.Verdict.String())
	case c.Verdict.Cause == cel.LookupFailed:
		return keep(Undecided, api.ReadFailed, "%s", c.Verdict)
	case c.Verdict.Result != cel.Match:
		return keep(Undecided, api.VerdictUnknown, "%s", c.Verdict)
	case c.Wanted.Incomplete == cel.LookupFailed:
		return keep(Undecided, api.ReadFailed, "%s", c.Wanted.Detail)
	case c.Wanted.Incomplete != "":
		return keep(Undecided, api.SetIncomplete, "%s", c.Wanted.Detail)
	default:
		return remove(api.Surplus, "its trigger no longer generates it")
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
	if f.Kept == annotation.Off {
		return keep(Orphan, api.CleanupOff, "someone asked to keep it for good"), true
	}
	return keep(Orphan, api.CleanupOff, off, "it"), f.Object.Cleanup == annotation.Off
}
