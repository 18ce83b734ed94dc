package index

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/drift"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// Seen is the change that a watch saw, and that explains a difference.
type Seen uint8

// The changes.
const (
	// Unseen is what only a list or a sweep turned up.
	Unseen Seen = iota
	// SeenEdit is a write to the downstream, the trigger, its namespace or the policy.
	SeenEdit
	// SeenLookup is a write to an object that the policy looks up.
	SeenLookup
)

// Difference is a wanted downstream whose digest does not fit that of its rendering. Only live reads can tell that it has drifted.
type Difference struct {
	DifferenceState
	// Entry is the trigger whose rendering counts: the one on the object's labels, if that wants it.
	Entry  *Entry
	Object *downstream.Object
	// Since is when it began to differ, and ChangedAt when its state last changed.
	Since, ChangedAt time.Time
	Seen             Seen
}

// DifferenceState is the same for as long as live reads would only repeat themselves.
type DifferenceState struct {
	Rendered, Live drift.Digest
	policy         *cel.Policy
	trigger, uid   types.UID
	// The rest is what the object's labels say.
	subject  downstream.Subject
	labelled types.UID
	origin   downstream.Origin
}

// compare brings an object's Difference up to date. It must be called with the lock held.
func (x *Index) compare(key cel.Key, seen Seen) {
	old, differed := x.differences[key]
	o := x.inventory.get(key)
	if o == nil && !differed {
		return
	}
	d, now := Difference{Object: o, Since: old.Since, ChangedAt: old.ChangedAt, Seen: old.Seen}, x.options.Clock.Now()
	if o == nil && len(x.wanted.byObject[hash(key)]) > 0 {
		// Kyverno may be about to put the same back, and an object that flickers must not pass for a new one each time.
		x.differences[key] = d
	} else if d.Entry, d.Rendered = x.rendererOf(o); d.Entry == nil {
		delete(x.differences, key)
	} else {
		d.Live, d.policy, d.trigger, d.uid = drift.Digest(o.Contents), d.Entry.Policy, d.Entry.trigger.uid, o.UID
		d.subject, d.labelled, d.origin = o.Subject, o.TriggerUID, o.Origin
		if !differed {
			d.Since = now
		}
		if d.DifferenceState != old.DifferenceState {
			d.ChangedAt, d.Seen = now, cmp.Or(seen, d.Seen)
		}
		x.differences[key] = d
	}
	if x.differences[key].DifferenceState != old.DifferenceState {
		for _, l := range x.listeners {
			if l.Differs != nil {
				l.Differs(key)
			}
		}
	}
}

// rendererOf returns nil if the object fits what some trigger that has a say renders, or may render. Cluster policies have
// the first say, or a tenant could put an object of its own policy in the place of theirs. Among equals, its own trigger has.
func (x *Index) rendererOf(o *downstream.Object) (first *Entry, rendered drift.Digest) {
	if o == nil || !drift.Digest(o.Contents).Known() {
		return nil, rendered
	}
	best, fits := -1, false
	for _, e := range x.wanted.byObject[hash(o.Key)] {
		say := 0
		if e.Subject() == o.Subject {
			say++
		}
		if e.Policy.Namespace == "" {
			say += 2
		}
		if say < best || !e.Names(o.Key) {
			continue
		} else if say > best {
			best, fits, first = say, false, nil
		}
		switch i := slices.Index(e.Wanted.Keys, o.Key); {
		case i < 0 || e.contents == nil || e.contents[i].Fits(drift.Digest(o.Contents)):
			fits = true
		case first == nil || cmp.Or(cmp.Compare(e.trigger.uid, first.trigger.uid), cmp.Compare(e.Policy.Name, first.Policy.Name)) < 0:
			first, rendered = e, e.contents[i]
		}
	}
	if fits {
		return nil, drift.Digest{}
	}
	return first, rendered
}

// setEntry replaces a trigger's entry for any revision of a policy. e may be nil. It must be called with the lock held.
func (x *Index) setEntry(t *trigger, p *cel.Policy, e *Entry, seen Seen) {
	old := t.entry(p)
	x.wanted.set(t, p, e)
	x.changes.Add(1)
	for _, changed := range []*Entry{e, old} {
		if changed != nil {
			for _, key := range changed.names() {
				x.compare(key, seen)
			}
		}
	}
}

// Difference returns that of one object, if it has one.
func (x *Index) Difference(key cel.Key) (Difference, bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	d := x.differences[key]
	return d, d.Object != nil && d.Object.DeletedAt == nil
}

// Differences returns all, in no order.
func (x *Index) Differences() (all []Difference) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, d := range x.differences {
		if d.Object != nil && d.Object.DeletedAt == nil {
			all = append(all, d)
		}
	}
	return all
}
