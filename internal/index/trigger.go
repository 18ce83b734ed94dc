package index

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/downstream"
)

// trigger is all that stays in memory of an object that is watched.
type trigger struct {
	feed            *feed
	namespace, name string
	uid             types.UID
	version         string
	// entries leaves out the policies that it does not match.
	entries     []*Entry
	digest      uint64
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
	if f.digest(object) != t.digest {
		lookups := f.listing
		if lookups == nil {
			lookups = f.lookups()
		}
		f.evaluate(ctx, t, object, lookups, func(p *cel.Policy, old *Entry, digest uint64) (bool, string) {
			if old != nil && old.Policy == p && old.digest == digest {
				return old.due, old.dueFrom
			}
			return true, t.version
		})
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	f.store(t, object)
}

func (f *feed) digest(object *unstructured.Unstructured) uint64 {
	sum := f.epoch
	for _, p := range f.policies {
		sum = sum*1099511628211 + p.Digest(object)
	}
	return sum | 1 // 0 means "evaluate".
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
type selection func(p *cel.Policy, old *Entry, digest uint64) (due bool, from string)

func (f *feed) evaluate(ctx context.Context, t *trigger, object *unstructured.Unstructured, lookups cel.Cluster, selected selection) {
	x := f.index
	input := cel.Trigger{Object: object, Resource: f.resource, Namespace: x.namespaceOf(ctx, t.namespace)}
	var entries, fresh []*Entry
	var lost []Transition
	for _, p := range f.policies {
		old := t.entry(p)
		var digest uint64
		if old != nil {
			digest = p.Digest(object)
		}
		due, from := selected(p, old, digest)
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
	t.digest = f.digest(object)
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
		lost = append(lost, Transition{Policy: e.Policy, Trigger: t.ref(), From: "existing", Cause: v1alpha1.TriggerDeleted, Dropped: e.Wanted.Keys})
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

// TriggerState is what the index knows of one trigger under one policy.
type TriggerState struct {
	Ref             v1alpha1.ObjectRef
	ResourceVersion string
	Terminating     bool
	Cleanup         annotation.Cleanup
	// Entry is nil if the trigger does not match.
	Entry *Entry
}

// Trigger returns nil if the trigger does not exist, and an error if the index cannot tell.
func (x *Index) Trigger(p *cel.Policy, key cel.Key) (*TriggerState, error) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	i := slices.IndexFunc(x.plan[p], func(f *feed) bool { return f.kind.GroupKind == key.GroupKind })
	if i < 0 {
		return nil, ErrNotFollowed
	}
	f := x.plan[p][i]
	if err := cmp.Or(x.triggerStreams.Err(f.resource), f.behind(p)); err != nil {
		return nil, err
	}
	t := f.triggers[key.Namespace][key.Name]
	if t == nil {
		return nil, nil
	}
	return &TriggerState{t.ref(), t.version, t.terminating, t.cleanup, t.entry(p)}, nil
}

// NameOf finds a trigger by its UID, for a downstream whose labels lack the name.
func (x *Index) NameOf(key cel.Key, uid types.UID) string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, f := range x.feeds {
		if f.kind.GroupKind != key.GroupKind {
			continue
		}
		for name, t := range f.triggers[key.Namespace] {
			if t.uid == uid {
				return name
			}
		}
	}
	return ""
}
