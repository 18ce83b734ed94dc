package index

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
)

// Begin implements kube.Sink.
func (ts *triggers) Begin() {
	ts.index.mu.Lock()
	defer ts.index.mu.Unlock()
	ts.lists++
	ts.listing = new(ts.newPass())
}

// End implements kube.Sink.
func (ts *triggers) End(context.Context) {
	ts.index.mu.Lock()
	defer ts.index.mu.Unlock()
	ts.listing = nil
	for t := range ts.in("") {
		if t.list != ts.lists {
			ts.forget(t)
		}
	}
	for q := range ts.busy {
		q.fetch(scope{cause: listed})
	}
}

// Put implements kube.Sink.
func (ts *triggers) Put(ctx context.Context, object *unstructured.Unstructured) {
	ts.index.mu.Lock()
	defer ts.index.mu.Unlock()
	if ts.listing != nil {
		ts.local.awaitRoom(ctx, quick)
	}
	ts.put(object, ts.listing == nil)
}

// put hands a revision to the queues of the policies that read what changed. It must be called with the lock held.
func (ts *triggers) put(object *unstructured.Unstructured, watched bool) {
	t := ts.byName[object.GetNamespace()][object.GetName()]
	if t != nil && t.uid != object.GetUID() {
		ts.forget(t)
		t = nil
	}
	if t == nil {
		t = ts.add(object)
	}
	cause, from, before := listed, "", t.digests
	if watched {
		cause, from = updated, t.version
	}
	all := ts.policiesIn(t.home())
	if t.list = ts.lists; t.version != object.GetResourceVersion() {
		t.version, t.terminating, t.cleanup = object.GetResourceVersion(), object.GetDeletionTimestamp() != nil, annotation.OfObject(object.GetAnnotations())
		t.digests = digests{}
		for _, a := range all {
			t.digests[a.id%uint64(len(before))] += hash([2]uint64{a.id, a.Digest(object)})
		}
	}
	offer := func(q *queue, due []*cel.Policy) {
		var c *change
		if len(due) > 0 {
			c = ts.newChange(cause, from, due)
			c.home, c.name = t.home(), t.name
		}
		q.offer(t, object, c, cause)
	}
	var local []*cel.Policy
	for _, a := range all {
		switch group := a.id % uint64(len(before)); {
		case a.queue != ts.local && before[group] == t.digests[group]:
			offer(a.queue, nil)
		case a.queue != ts.local:
			offer(a.queue, []*cel.Policy{a.Policy})
		case before[group] != t.digests[group]:
			local = append(local, a.Policy)
		}
	}
	offer(ts.local, local)
}

// Delete implements kube.Sink.
func (ts *triggers) Delete(_ context.Context, object *unstructured.Unstructured) {
	x := ts.index
	ts.ordered.Lock()
	defer ts.ordered.Unlock()
	x.mu.Lock()
	var entries []*Entry
	if t := ts.byName[object.GetNamespace()][object.GetName()]; t != nil {
		entries, t.deleted = slices.Clone(t.entries), true
		ts.forget(t)
	}
	x.mu.Unlock()
	for _, e := range entries {
		x.announceLost(e.deletion())
	}
}

func (ts *triggers) add(object *unstructured.Unstructured) *trigger {
	t := &trigger{of: ts, namespace: object.GetNamespace(), name: object.GetName(), uid: object.GetUID(), created: object.GetCreationTimestamp().Unix()}
	if ts.byName[t.namespace] == nil {
		ts.byName[t.namespace] = map[string]*trigger{}
	}
	ts.byName[t.namespace][t.name] = t
	ts.count++
	return t
}

func (ts *triggers) has(t *trigger) bool { return ts.byName[t.namespace][t.name] == t }

// forget must be called with the lock held.
func (ts *triggers) forget(t *trigger) {
	seen := Unseen
	if t.deleted {
		seen = SeenEdit
	}
	for len(t.entries) > 0 {
		ts.index.setEntry(t, t.entries[0].Policy, nil, seen)
	}
	for q := range ts.busy {
		q.unmark(t)
	}
	for _, a := range ts.policiesIn(t.home()) {
		delete(a.queue.lookingUp, t)
		a.queue.setLookups(t, nil)
	}
	ts.count--
	if delete(ts.byName[t.namespace], t.name); len(ts.byName[t.namespace]) == 0 {
		delete(ts.byName, t.namespace)
	}
}
