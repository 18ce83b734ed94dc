package index

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// Changes grows whenever a downstream changes, or what a trigger wants.
func (x *Index) Changes() uint64 { return x.changes.Load() }

// Unwanted returns the subjects with a downstream that their trigger is not known to want, or that is being deleted.
func (x *Index) Unwanted() []downstream.Subject {
	x.nameTriggers()
	x.mu.RLock()
	defer x.mu.RUnlock()
	var subjects []downstream.Subject
	// What a policy wanted before it stopped compiling protects an object, but is no knowledge.
	outdated := sets.New(slices.Collect(maps.Values(x.broken))...)
	for _, objects := range x.inventory.bySubject {
		first := len(subjects)
		for _, o := range objects {
			own := func(e *Entry) bool {
				return e.Verdict.Result == cel.Match && !outdated.Has(e.Policy) && e.Subject() == o.Subject && slices.Contains(e.Wanted.Keys, o.Key)
			}
			if !slices.Contains(subjects[first:], o.Subject) && (o.DeletedAt != nil || !slices.ContainsFunc(x.wanted.byObject[hash(o.Key)], own)) {
				subjects = append(subjects, o.Subject)
			}
		}
	}
	return subjects
}

// Unmet is a trigger that matches, and lacks downstreams under its policy's name.
type Unmet struct {
	*Entry
	// Keys is empty if its evaluation fails before it names any.
	Keys []cel.Key
	// Created is the trigger's creation in Unix time.
	Created int64
}

// Unmet is the other difference between the indexes. It leaves out what is being evaluated or deleted.
func (x *Index) Unmet() (all []Unmet) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for resource, ts := range x.triggers {
		if x.triggerStreams.Err(resource) != nil {
			continue
		}
		for t := range ts.in("") {
			for _, e := range t.entries {
				if a := ts.assigned[e.Policy]; a == nil || t.terminating || e.Verdict.Result != cel.Match || a.queue.backlogs[t].concerns(e.Policy) {
					continue
				}
				u := Unmet{Entry: e, Created: t.created}
				for _, key := range e.Wanted.Keys {
					if o := x.inventory.get(key); e.Wanted.Incomplete == "" && (o == nil || o.Subject.Policy != e.Policy.Name) {
						u.Keys = append(u.Keys, key)
					}
				}
				if len(u.Keys) > 0 || e.Wanted.Incomplete == cel.Failed || passing(e.Wanted.Incomplete) {
					all = append(all, u)
				}
			}
		}
	}
	return all
}

// Labelled returns the object if it has the labels of a policy of any kind, or else nil.
func (x *Index) Labelled(key cel.Key) *downstream.Object {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return cmp.Or(x.inventory.get(key), x.legacy[key.GroupKind][nameOf(key)])
}

// Legacy returns the objects that have the labels of a ClusterPolicy or Policy.
func (x *Index) Legacy() (all []*downstream.Object) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, objects := range x.legacy {
		all = slices.AppendSeq(all, maps.Values(objects))
	}
	return all
}

// Adopted returns the objects that adopt has handed to a policy's name, and that Kyverno has not rendered since.
func (x *Index) Adopted(policy string) (all []*downstream.Object) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, objects := range x.inventory.byKind {
		for _, o := range objects {
			if o.Adopted && o.Subject.Policy == policy {
				all = append(all, o)
			}
		}
	}
	return all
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
		named.Subject.Trigger.Name = x.NameOf(o.Subject.Trigger, o.TriggerUID)
		x.mu.Lock()
		if x.inventory.get(o.Key) == o {
			x.inventory.remove(o)
			x.inventory.add(&named)
			x.compare(o.Key, Unseen)
		}
		x.mu.Unlock()
	}
}
