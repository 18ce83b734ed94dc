// Package decide says whether a downstream is deleted, held or kept: table.go has every rule.
// It is pure: the server, the gate and the commands all hand it facts.
package decide

import (
	"slices"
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
	By     Deleter
	// ReadError is a read of the object, its namespace or its policy that failed.
	ReadError            string
	NamespaceTerminating bool
	// KeepRequest is the value of gpol-reaper.io/cleanup that a record holds for the object.
	KeepRequest annotation.Cleanup
	// KeepAnnotated is set if that record was copied from an annotation on the object.
	KeepAnnotated bool
	// OwedUnder is the policy's revision when the gate refused Kyverno its deletion for another trigger's sake, if it did.
	OwedUnder *v1alpha1.PolicyRef
	// Overrides is the policy's, or else the server's.
	Overrides annotation.Overrides
	// Protected is set for a kind that always waits for approval.
	Protected bool
	// Candidates are the policies that its label can mean.
	Candidates []Candidate
	// LegacyExists is set if the ClusterPolicy or Policy on its labels exists.
	LegacyExists bool
	// TriggerCleanup is the annotation of the trigger on its labels, for when no candidate has read that.
	TriggerCleanup annotation.Cleanup
	// Adopter is the policy that is to generate it in its place, with that policy's trigger.
	Adopter Candidate
	// PassesOn is set if that is another policy or trigger than its labels name.
	PassesOn bool
	// Replaceable is set if it holds nothing but what the policy renders. NotAdmitted is why a dry run of its replacement failed.
	Replaceable bool
	NotAdmitted string

	// Sharers are the triggers, of any policy, that name the object or may.
	Sharers []Sharer
	// UnknownSharers are where such a trigger could be without our knowing.
	UnknownSharers []UnknownSharer

	// Named is set if the person who prunes it named its kind, or the one who replaces it named the object.
	Named bool
	// OrphanedAt is zero if no record says since when it has been an orphan.
	OrphanedAt, Now time.Time

	// Witnessed is set if a watch saw the change that orphaned it.
	Witnessed, OverBudget, Approved, Observe bool
	// Enforced is set if enforce mode has held it, or refused Kyverno its deletion.
	Enforced bool
}

// Owe notes that the gate has refused Kyverno the object's deletion.
func (f *Facts) Owe() { f.Enforced, f.By = true, max(f.By, Owed) }

// forKyverno reports whether the deletion is Kyverno's own, now or made up for later.
func (f *Facts) forKyverno() bool { return f.By == Kyverno || f.By == Owed }

func (f *Facts) anyPolicy(has func(Candidate) bool) bool {
	return slices.ContainsFunc(f.Candidates, has)
}

func (f *Facts) sourceGone() bool {
	return f.anyPolicy(func(c Candidate) bool { return c.SourceGone && !c.Trigger.Terminating })
}

// auto reports whether every policy of that name lifts the holds.
func (f *Facts) auto() bool {
	return len(f.Candidates) > 0 && !f.anyPolicy(func(c Candidate) bool { return c.Cleanup != annotation.Auto })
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
	// RendersCleanup is set if it may put that annotation on what it generates.
	RendersCleanup bool
	// Delay is the policy's own, or else the server's.
	Delay    time.Duration
	BadDelay bool
	// GeneratesOnUpdate is set if a trigger that matches again gets its downstreams, from its update or from a backfill.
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
