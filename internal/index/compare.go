package index

import (
	"slices"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// Unwanted returns the subjects with a downstream that their trigger is not known to want.
func (x *Index) Unwanted() []downstream.Subject {
	x.nameTriggers()
	x.mu.RLock()
	defer x.mu.RUnlock()
	var subjects []downstream.Subject
	for _, objects := range x.inventory.bySubject {
		first := len(subjects)
		for _, o := range objects {
			own := func(e *Entry) bool {
				return e.Verdict.Result == cel.Match && e.Subject() == o.Subject && slices.Contains(e.Wanted.Keys, o.Key)
			}
			if !slices.Contains(subjects[first:], o.Subject) && !slices.ContainsFunc(x.wanted.claims[hash(o.Key)], own) {
				subjects = append(subjects, o.Subject)
			}
		}
	}
	return subjects
}

// Count returns the number of downstreams and, by policy label, that of the triggers which have some.
func (x *Index) Count() (downstreams int, triggers map[string]int) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	triggers = map[string]int{}
	for _, objects := range x.inventory.bySubject {
		downstreams += len(objects)
		triggers[objects[0].Subject.Policy]++
	}
	return downstreams, triggers
}

// nameTriggers completes the objects that were listed before their trigger was.
func (x *Index) nameTriggers() {
	var unnamed []*downstream.Object
	x.mu.RLock()
	for _, objects := range x.inventory.bySubject {
		if objects[0].Subject.Trigger.Name == "" {
			unnamed = append(unnamed, objects...)
		}
	}
	x.mu.RUnlock()
	for _, o := range unnamed {
		named := *o
		named.Subject.Trigger.Name = x.nameOf(o.Subject.Trigger, o.TriggerUID)
		x.mu.Lock()
		if x.inventory.get(o.Key) == o {
			x.inventory.remove(o)
			x.inventory.add(&named)
		}
		x.mu.Unlock()
	}
}
