package decide

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// Action is what to do with a downstream.
type Action string

// The actions.
const (
	Keep   Action = "keep"
	Hold   Action = "hold"
	Delete Action = "delete"
)

// Proof is what was proven about a downstream.
type Proof uint8

// The proofs.
const (
	Undecided Proof = iota
	NoOrphan
	Orphan
)

// Decision always travels with its reason.
type Decision struct {
	Action  Action
	Proof   Proof
	Reason  api.Reason
	Message string
	// Until is when a delay runs out, if that is known.
	Until time.Time
	// WouldHold is set for drift that is only reported, and whose repair would need an approval.
	WouldHold bool
}

// Transient reports whether asking again soon may give another decision.
func (d Decision) Transient() bool {
	return d.Reason == api.ReadFailed || d.Reason == api.IndexNotReady
}

func keep(proof Proof, reason api.Reason, format string, args ...any) Decision {
	return Decision{Action: Keep, Proof: proof, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func hold(reason api.Reason, format string, args ...any) Decision {
	return Decision{Action: Hold, Proof: Orphan, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func remove(reason api.Reason, message string) Decision {
	return Decision{Action: Delete, Proof: Orphan, Reason: reason, Message: message}
}

// rule finds a reason not to delete. own is what the object's own trigger and policy say.
type rule func(f *Facts, own Decision) (d Decision, found bool)

// Decide goes through the table.
func Decide(f Facts) Decision {
	f = f.withoutTenantPolicies()
	own, by := byOwnTrigger(&f), deleters(1)<<f.By
	for _, row := range table {
		if (row.binds|row.lets)&by == 0 {
			continue
		}
		switch d, found := row.rule(&f, own); {
		case !found, d.Action == Hold && f.Approved && d.Reason != api.ObserveMode:
		case row.lets&by != 0:
			d.Action = Delete
			return d
		case (d.Action == Hold || d.Reason == api.CleanupOff) && f.Object.DeletedAt != nil:
			return keep(Orphan, api.Terminating, "something else has already begun to delete it, which no hold can stop")
		case (d.Reason == api.Wanted || d.Reason == api.WantedByOther) && f.Object.DeletedAt != nil:
			return keep(Undecided, api.WantedTerminating, "%s, but something has begun to delete it, which cannot be undone", d.Message)
		default:
			return d
		}
	}
	return deletion(&f, own)
}

// deletion says why an object goes that no rule has stopped.
func deletion(f *Facts, own Decision) Decision {
	switch {
	case f.By == Drift:
		return remove(api.Drifted, "no update can mend it")
	case own.Action == Delete:
		return own
	case len(f.Candidates) > 0:
		return remove(api.UnprovenDeletion, "Kyverno's reason to delete it cannot be repeated: "+own.Message)
	case f.forKyverno():
		return remove(api.PolicyGone, "its policy was deleted")
	case f.Object.Legacy != nil:
		return remove(api.ClusterPolicyGone, fmt.Sprintf("the ClusterPolicy or Policy %s is gone, and no policy wants it", f.Object.Legacy))
	}
	return remove(api.PolicyGone, "its policy is gone, and no policy wants it")
}

// RefusesRecreation reports whether the gate stops Kyverno from putting an object back, given the table's decision d:
// it is a proven orphan, or a clone of something that is gone, that we would delete, now or once the operator lets us.
// A doubt of our own does not stop Kyverno.
func RefusesRecreation(f Facts, d Decision) bool {
	_, left := OwnTriggerLeft(f)
	// Kyverno itself wanted such a clone gone, and can have it only from its cache.
	stale := f.By == Owed && f.sourceGone() && !f.anyPolicy(func(c Candidate) bool { return c.Wanted.Incomplete != cel.Failed })
	return (left || stale) && (d.Action == Delete || BindsKyverno(d.Reason) || d.Reason == api.UnapprovedOverride || d.Reason == api.UnprovenDeletion)
}

// OwnTriggerLeft reports whether the trigger on the object's labels is proven not to want it, whoever else does.
func OwnTriggerLeft(f Facts) (Decision, bool) {
	f = f.withoutTenantPolicies()
	own := byOwnTrigger(&f)
	return own, own.Action == Delete
}

// BindsKyverno reports whether a hold is one that the operator asked for.
func BindsKyverno(hold api.Reason) bool {
	return slices.Contains([]api.Reason{api.ConfirmRequired, api.BadAnnotation, api.ProtectedKind, api.Delayed}, hold)
}
