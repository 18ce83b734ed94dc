package index

import (
	"slices"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/drift"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// Entry is what one trigger wants, or might want, under one policy. Its exported fields never change.
type Entry struct {
	Policy  *cel.Policy
	Verdict cel.Verdict
	Wanted  cel.Set
	// Retained is what it was last known to want, and its failing evaluation no longer yields.
	Retained []cel.Key
	// Matched is set if it matches, or did when its evaluation began to fail.
	Matched bool

	trigger *trigger
	digest  uint64
	// contents has a digest for each of Wanted.Keys, or is nil if they are not compared.
	contents []drift.Digest
}

// newEntry returns nil for a trigger that does not match.
func newEntry(t *trigger, now *evaluation, old *Entry) *Entry {
	if now.verdict.Lapsed() {
		return nil
	}
	e := &Entry{Policy: now.policy, Verdict: now.verdict, Wanted: now.wanted, Matched: now.verdict.Result == cel.Match, trigger: t, digest: now.digest, contents: now.contents}
	if old != nil && (e.mayRecover() || e.Wanted.Incomplete == cel.Failed) {
		e.Matched = e.Matched || (old.Matched && passing(e.Verdict.Cause))
		if e.Wanted.Incomplete != "" {
			e.Retained = without(old.names(), e.Wanted.Keys)
		}
	}
	return e
}

func passing(cause cel.Cause) bool { return cause == cel.LookupFailed || cause == cel.OverLimit }

// mayRecover reports whether the same evaluation may end differently next time.
func (e *Entry) mayRecover() bool { return passing(e.Verdict.Cause) || passing(e.Wanted.Incomplete) }

func (e *Entry) names() []cel.Key {
	if len(e.Retained) == 0 {
		return e.Wanted.Keys
	}
	return slices.Concat(e.Wanted.Keys, e.Retained)
}

// Names reports whether the entry names an object.
func (e *Entry) Names(key cel.Key) bool {
	return slices.Contains(e.Wanted.Keys, key) || slices.Contains(e.Retained, key)
}

// Fits reports whether the digests show that an object says what the entry renders. o may be nil.
func (e *Entry) Fits(o *downstream.Object) bool {
	if o == nil || o.DeletedAt != nil || e.contents == nil {
		return false
	}
	i := slices.Index(e.Wanted.Keys, o.Key)
	return i >= 0 && e.contents[i].Fits(drift.Digest(o.Contents))
}

func (e *Entry) equal(other *Entry) bool {
	return e.Policy == other.Policy && e.Verdict == other.Verdict && e.Matched == other.Matched &&
		e.Wanted.Incomplete == other.Wanted.Incomplete && e.Wanted.Detail == other.Wanted.Detail &&
		slices.Equal(e.Wanted.Keys, other.Wanted.Keys) && slices.Equal(e.Retained, other.Retained) && slices.Equal(e.contents, other.contents)
}

func (e *Entry) deletion() Transition {
	return Transition{Policy: e.Policy, Trigger: e.Trigger(), From: Existing, Cause: v1alpha1.TriggerDeleted, Dropped: e.names()}
}

// Subject returns the policy and the trigger as a downstream's labels would.
func (e *Entry) Subject() downstream.Subject {
	return downstream.Subject{Policy: e.Policy.Name, Trigger: e.trigger.key()}
}

// Trigger names the trigger.
func (e *Entry) Trigger() v1alpha1.ObjectRef { return e.trigger.ref() }

func without(keys, others []cel.Key) []cel.Key {
	return slices.DeleteFunc(slices.Clone(keys), func(key cel.Key) bool { return slices.Contains(others, key) })
}
