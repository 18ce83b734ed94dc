// Package decide is the one function that says whether a downstream is deleted,
// held or kept. It is pure: the server, audit and explain all hand it facts.
package decide

import (
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// Facts are everything that is known about one downstream. A string that names
// a problem is empty when there is none.
type Facts struct {
	Object *downstream.Object
	// ReadError is a read of the object, its namespace or its policy that failed.
	ReadError            string
	NamespaceTerminating bool
	// Kept is the annotation that a record holds for the object, which Kyverno may have stripped of it.
	Kept annotation.Cleanup
	// Protected is set for a kind that always waits for approval.
	Protected bool
	// Candidates are the policies that its label can mean.
	Candidates []Candidate

	// Claims are the triggers, of any policy, that name the object or may.
	Claims []Claim
	// BlindSpots are where such a trigger could be without our knowing.
	BlindSpots []BlindSpot

	// Pruned is set if a person asks to delete what a policy that is gone has left.
	Pruned bool
	// KyvernoDeletes is set if Kyverno is at the gate to delete it, or was refused there.
	KyvernoDeletes bool
	// OrphanedAt is zero if no record says since when it has been an orphan.
	OrphanedAt, Now time.Time

	// Witnessed is set if a watch saw the change that orphaned it.
	Witnessed, OverBudget, Approved, Observe bool
}

// Presence is what a read of the trigger found.
type Presence uint8

// The presences. The zero value is the one that deletes nothing.
const (
	// ReadFailed may go away by itself; Unreadable will not.
	ReadFailed Presence = iota
	Unreadable
	Present
	Gone
)

// Trigger is the trigger that the labels name, or its namesake.
type Trigger struct {
	// Ref has the UID of the one that exists. It is empty unless one does.
	Ref      v1alpha1.ObjectRef
	Presence Presence
	// Problem explains ReadFailed and Unreadable.
	Problem string
	// Namesake is set unless the labels have this trigger's UID.
	Namesake    bool
	Terminating bool
	Cleanup     annotation.Cleanup
}

// Candidate is one policy's view of the downstream.
type Candidate struct {
	Policy               v1alpha1.PolicyRef
	Broken, Synchronized bool
	Cleanup              annotation.Cleanup
	// Delay is the policy's own, or else the server's.
	Delay    time.Duration
	BadDelay bool
	// GeneratesOnUpdate is set if Kyverno hears of the trigger's updates, and generates on them.
	GeneratesOnUpdate bool
	// GeneratesOnDelete includes CONNECT.
	GeneratesOnDelete bool

	Trigger Trigger
	Verdict cel.Verdict
	// Witnessed is set if the trigger was seen to lose its match under this revision.
	Witnessed bool
	Wanted    cel.Set
	// MissingSibling is set if the trigger wants an object of the same kind that does not exist.
	MissingSibling bool
	// SourceGone is set if the object is a clone of something that the policy no longer reads.
	SourceGone bool
}
