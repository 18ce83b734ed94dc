package index

import (
	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// Existing is the From of a trigger's deletion.
const Existing = "existing"

// FromNamespace is the From of a change to the trigger's namespace.
func FromNamespace(resourceVersion string) string { return "namespace " + resourceVersion }

// Transition is a change that a watch saw take downstreams away from a trigger. What only
// a list shows is none: nobody saw how it came about, so the sweep and its budget deal with it.
type Transition struct {
	Policy  *cel.Policy
	Trigger v1alpha1.ObjectRef
	// From is the state that was left. Every replica, and the admission review, spell it the same.
	From    string
	Cause   v1alpha1.Cause
	Verdict cel.Verdict
	// Dropped is what the trigger wanted before and does not now.
	Dropped []cel.Key
}

// Listener hears of changes, those of one trigger in order. It must not block. Any field may be nil.
type Listener struct {
	Lost func(Transition)
	// Wants reports a new result for a trigger that matches, or might. news is set if the trigger, its
	// namespace or an object that it looks up was seen to change.
	Wants func(e *Entry, news bool)
	// Downstream reports a change in the inventory. One of the two may be nil.
	Downstream func(before, after *downstream.Object)
	// Differs reports that an object's Difference has begun, changed or ended. It must not call the Index.
	Differs func(cel.Key)
	// LookupLost reports that a trigger no longer wants something, because an object that it looks up was seen to change.
	LookupLost func(downstream.Subject)
	// Planned reports that the kinds that are followed may have changed.
	Planned func()
}

// Listen must be called before Run.
func (x *Index) Listen(l Listener) { x.listeners = append(x.listeners, l) }

func (x *Index) announceWants(e *Entry, news bool) {
	for _, l := range x.listeners {
		if l.Wants != nil {
			l.Wants(e, news)
		}
	}
}

func (x *Index) announceLookupLost(subject downstream.Subject) {
	for _, l := range x.listeners {
		if l.LookupLost != nil {
			l.LookupLost(subject)
		}
	}
}

func (x *Index) announceLost(t Transition) {
	for _, l := range x.listeners {
		if l.Lost != nil {
			l.Lost(t)
		}
	}
}
