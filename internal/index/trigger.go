package index

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// trigger is all that stays in memory of an object that is watched.
type trigger struct {
	feed            *feed
	namespace, name string
	uid             types.UID
	version         string
	// entries leaves out the policies that it does not match.
	entries     []*Entry
	digests     digests
	pass        uint32
	terminating bool
	cleanup     annotation.Cleanup
}

func (t *trigger) key() cel.Key {
	return cel.Key{GroupKind: t.feed.kind.GroupKind, Namespace: t.namespace, Name: t.name}
}

func (t *trigger) ref() v1alpha1.ObjectRef {
	return downstream.RefOf(t.key(), t.feed.resource.Version, t.uid)
}

func (t *trigger) entry(p *cel.Policy) *Entry {
	for _, e := range t.entries {
		if e.Policy.Name == p.Name && e.Policy.Namespace == p.Namespace {
			return e
		}
	}
	return nil
}

// Put makes no API call unless a policy with lookups reads something that changed.
func (f *feed) Put(ctx context.Context, object *unstructured.Unstructured) {
	x := f.index
	namespace, name := object.GetNamespace(), object.GetName()
	t := f.triggers[namespace][name]
	if t != nil && t.uid != object.GetUID() {
		f.remove(t)
		t = nil
	}
	if t == nil {
		t = &trigger{feed: f, namespace: namespace, name: name, uid: object.GetUID()}
	}
	t.pass = f.pass
	if t.version == object.GetResourceVersion() {
		return
	}
	if now := f.digest(object); now != t.digests {
		lookups := f.listing
		if lookups == nil {
			lookups = f.lookups()
		}
		f.evaluate(ctx, t, object, now, lookups, func(i int, old *Entry) (bool, string) {
			if p := f.policies[i]; old != nil && old.Policy == p && old.digest == p.Digest(object) {
				return old.due, old.dueFrom
			}
			return old != nil || now[i%len(now)] != t.digests[i%len(now)], t.version
		})
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	f.store(t, object)
}

// digests condense what the policies read of a trigger, dealt into groups: a change
// then costs only the policies of one group, and a trigger far less than a digest
// for each. The zero value equals no real one.
type digests [16]uint64

func (f *feed) digest(object *unstructured.Unstructured) (sums digests) {
	for i := range sums {
		sums[i] = f.epoch + 1
	}
	for i, p := range f.policies {
		sums[i%len(sums)] = sums[i%len(sums)]*1099511628211 + p.Digest(object)
	}
	return sums
}

// store must be called with the lock held.
func (f *feed) store(t *trigger, object *unstructured.Unstructured) {
	t.version = object.GetResourceVersion()
	t.terminating = object.GetDeletionTimestamp() != nil
	t.cleanup = annotation.OfObject(object.GetAnnotations())
	if f.triggers[t.namespace] == nil {
		f.triggers[t.namespace] = map[string]*trigger{}
	}
	f.triggers[t.namespace][t.name] = t
}

// selection says whether a policy must judge the trigger again and, if the
// reason is a change that was witnessed, which state that change left.
type selection func(policy int, old *Entry) (due bool, from string)

func (f *feed) evaluate(ctx context.Context, t *trigger, object *unstructured.Unstructured, sums digests, lookups cel.Cluster, selected selection) {
	x := f.index
	input := cel.Trigger{Object: object, Resource: f.resource, Namespace: x.namespaceOf(ctx, t.namespace)}
	var entries, fresh []*Entry
	var lost []Transition
	for i, p := range f.policies {
		old := t.entry(p)
		due, from := selected(i, old)
		if !due {
			if old != nil {
				entries = append(entries, old)
			}
			continue
		}
		verdict := p.Match(ctx, input, lookups)
		var wants cel.Set
		if !verdict.Lapsed() {
			// Also for an unknown verdict: what it would want must not be deleted for another trigger.
			wants = p.Wanted(ctx, input, lookups)
			e := &Entry{Policy: p, Verdict: verdict, Wanted: wants, trigger: t, digest: p.Digest(object)}
			entries, fresh = append(entries, e), append(fresh, e)
		}
		if from != "" && old != nil && old.Policy == p {
			if transition, ok := loss(old, verdict, wants, from); ok {
				lost = append(lost, transition)
			}
		}
	}
	if ctx.Err() != nil {
		return
	}
	t.digests = sums
	x.mu.Lock()
	f.store(t, object)
	x.wanted.replace(t, slices.Clip(entries))
	x.noteKinds(fresh)
	x.mu.Unlock()
	x.announce(fresh, lost)
}

func loss(old *Entry, verdict cel.Verdict, wants cel.Set, from string) (Transition, bool) {
	transition := Transition{Policy: old.Policy, Trigger: old.trigger.ref(), From: from, Verdict: verdict}
	switch {
	case !old.Verdict.MightMatch():
		return transition, false
	case verdict.Cause == cel.MissingKey && old.Verdict.Result != cel.Match && old.Verdict.Cause != cel.Unrepeatable:
		// The failure may have hidden that the key was missing all along.
		return transition, false
	case verdict.Lapsed():
		transition.Cause, transition.Dropped = v1alpha1.MatchLost, old.Wanted.Keys
		return transition, true
	case verdict.Result == cel.Match && wants.Incomplete == "":
		transition.Cause = v1alpha1.NoLongerGenerated
		transition.Dropped = slices.DeleteFunc(slices.Clone(old.Wanted.Keys), func(key cel.Key) bool { return slices.Contains(wants.Keys, key) })
	}
	return transition, len(transition.Dropped) > 0
}

// remove handles a trigger that is gone.
func (f *feed) remove(t *trigger) {
	var lost []Transition
	for _, e := range t.entries {
		lost = append(lost, Transition{Policy: e.Policy, Trigger: t.ref(), From: Existing, Cause: v1alpha1.TriggerDeleted, Dropped: e.Wanted.Keys})
	}
	f.index.mu.Lock()
	f.forget(t)
	f.index.mu.Unlock()
	f.index.announce(nil, lost)
}

// forget must be called with the lock held.
func (f *feed) forget(t *trigger) {
	f.index.wanted.replace(t, nil)
	if delete(f.triggers[t.namespace], t.name); len(f.triggers[t.namespace]) == 0 {
		delete(f.triggers, t.namespace)
	}
}

// noteKinds starts an inventory of kinds that no policy's text gave away.
func (x *Index) noteKinds(entries []*Entry) {
	for _, e := range entries {
		for _, key := range e.Wanted.Keys {
			if !x.generated[key.GroupKind] {
				x.generated[key.GroupKind] = true
				x.askPlan()
			}
		}
	}
}

func (x *Index) announce(fresh []*Entry, lost []Transition) {
	for _, l := range x.listeners {
		for _, e := range fresh {
			if l.Wants != nil {
				l.Wants(e.Subject(), e.Wanted)
			}
		}
		for _, transition := range lost {
			if l.Lost != nil {
				l.Lost(transition)
			}
		}
	}
}
