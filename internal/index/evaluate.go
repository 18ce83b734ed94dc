package index

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/drift"
)

// work evaluates one revision a turn, until no turn is left for it.
func (q *queue) work(ctx context.Context) {
	x := q.of.index
	x.mu.Lock()
	defer x.mu.Unlock()
	defer func() { q.running-- }()
	// Used again for each trigger: under many policies it was most of the garbage.
	var due []evaluation
	for ctx.Err() == nil {
		t, b := q.dequeue()
		if t == nil {
			return
		}
		end := q.beginTurn(t, b)
		// Taken together: a namespace that is relabelled after this marks the trigger anew.
		r, namespace := b.revisions[0], x.namespaces.packed(t.namespace)
		b.revisions, b.taken, b.active = slices.Delete(b.revisions, 0, 1), slices.Concat(r.changes, b.marks), true
		done := r.changes
		if len(b.revisions) == 0 {
			done, b.marks = b.taken, nil
		}
		due = q.due(due[:0], t, r.object, b.taken)
		x.mu.Unlock()
		q.evaluate(ctx, t, r.object, namespace.unpack(), due)
		q.commit(ctx, t, due, done)
		x.mu.Lock()
		end()
		q.hold(b.lane, -r.size)
		if b.active = false; len(b.revisions) > 0 {
			q.enqueue(t, b, updated)
		}
		q.tidy(t)
		q.of.room.Broadcast()
	}
}

// evaluation is one policy's turn at one revision of a trigger.
type evaluation struct {
	policy *cel.Policy
	// from is that of the first change that a watch saw, and lookups are those of the newest.
	from    string
	lookups func() pass
	// news is set unless only a list or a new revision of the policy called for it.
	news bool
	seen Seen

	verdict  cel.Verdict
	wanted   cel.Set
	digest   uint64
	contents []drift.Digest
	// noted is what it looked up, with answers that are no older than the event numbered since.
	noted []*lookup
	since uint64
	// lookingUp is set if another answer to a lookup could make it want more.
	lookingUp bool
}

// due appends an evaluation for each policy that the changes concern. It must be called with the lock held.
func (q *queue) due(due []evaluation, t *trigger, object *unstructured.Unstructured, changes []*change) []evaluation {
	for n, c := range changes {
		for _, p := range c.policies {
			i := -1
			if n > 0 {
				i = slices.IndexFunc(due, func(e evaluation) bool { return e.policy == p })
			}
			if i < 0 {
				old := t.entry(p)
				// A digest group says only that one of its policies is concerned.
				if q.of.assigned[p] == nil || ((c.cause == updated || c.cause == listed) && old != nil && old.Policy == p && old.digest == p.Digest(object)) {
					continue
				}
				i, due = len(due), append(due, evaluation{policy: p})
			}
			due[i].from = cmp.Or(due[i].from, c.from)
			due[i].news = due[i].news || c.from != "" || c.cause == updated || c.cause >= refreshed
			due[i].seen = max(due[i].seen, c.seen(t.entry(p), p))
			if due[i].lookups == nil || c.cause.urgent() {
				due[i].lookups = c.lookups
			}
		}
	}
	return due
}

func (q *queue) evaluate(ctx context.Context, t *trigger, object *unstructured.Unstructured, namespace *corev1.Namespace, due []evaluation) {
	if namespace == nil && t.namespace != "" && len(due) > 0 {
		// It is newer than the cache. Without it, what depends on it is unknown.
		namespace, _ = q.of.index.options.Reader.Namespace(ctx, t.namespace)
	}
	input := cel.Trigger{Object: object, Resource: q.of.resource, Namespace: namespace}
	lookups, compares := &notedLookups{}, q.of.index.comparesContents()
	for i := range due {
		e := &due[i]
		*lookups = notedLookups{pass: e.lookups(), reader: reader{q, t}}
		if e.verdict = e.policy.Match(ctx, input, lookups); e.verdict.Result == cel.Match {
			// It cannot come to match any more than it does.
			lookups.made = false
		}
		if compares && e.policy.Synchronized && e.verdict.Result == cel.Match {
			e.render(ctx, input, lookups)
		} else if !e.verdict.Lapsed() {
			// Also for an unknown verdict: what it would want must not be deleted for another trigger.
			e.wanted, e.digest = e.policy.Wanted(ctx, input, lookups), e.policy.Digest(object)
		}
		e.lookingUp, e.noted, e.since = lookups.made, lookups.noted, lookups.since
	}
}

// render is Wanted, with a digest of each object.
func (e *evaluation) render(ctx context.Context, input cel.Trigger, lookups cel.Cluster) {
	var objects map[cel.Key]*unstructured.Unstructured
	objects, e.wanted = e.policy.Render(ctx, input, lookups)
	e.digest, e.contents = e.policy.Digest(input.Object), make([]drift.Digest, len(e.wanted.Keys))
	for i, key := range e.wanted.Keys {
		if objects[key] != nil {
			e.contents[i] = drift.Render(key, objects[key]).Digest()
		}
	}
}

// commit stores the results, and announces what they change.
func (q *queue) commit(ctx context.Context, t *trigger, due []evaluation, done []*change) {
	ts, x := q.of, q.of.index
	ts.ordered.Lock()
	defer ts.ordered.Unlock()
	var announcements []func()
	x.mu.Lock()
	q.settle(done)
	q.backlogs[t].taken = nil
	for i := range due {
		e := &due[i]
		if q.commitLookups(t, e); ctx.Err() != nil || ts.assigned[e.policy] == nil {
			continue
		}
		if delete(q.lookingUp, t); e.lookingUp && ts.has(t) {
			q.lookingUp[t] = true
		}
		if e.verdict.Cause == cel.MissingKey {
			ts.assigned[e.policy].missingKey = true
		}
		old := t.entry(e.policy)
		if old == nil && e.verdict.Lapsed() {
			continue
		}
		entry := newEntry(t, e, old)
		if !ts.has(t) {
			if entry != nil && t.deleted {
				// It came and went before its turn, and Kyverno may have generated for it.
				announcements = append(announcements, func() { x.announceLost(entry.deletion()) })
			}
			continue
		}
		if entry != nil && old != nil && entry.equal(old) {
			old.digest = entry.digest
			continue
		}
		x.setEntry(t, e.policy, entry, e.seen)
		if entry != nil {
			x.noteKinds(entry)
			announcements = append(announcements, func() { x.announceWants(entry, e.news) })
		}
		if transition, lost := loss(old, e); lost {
			announcements = append(announcements, func() { x.announceLost(transition) })
		} else if e.seen == SeenLookup && old != nil && (entry == nil || len(without(old.names(), entry.names())) > 0) {
			announcements = append(announcements, func() { x.announceLookupLost(old.Subject()) })
		}
	}
	x.mu.Unlock()
	for _, announce := range announcements {
		announce()
	}
}

func loss(old *Entry, now *evaluation) (Transition, bool) {
	if now.from == "" || old == nil || old.Policy != now.policy {
		return Transition{}, false
	}
	transition := Transition{Policy: old.Policy, Trigger: old.Trigger(), From: now.from, Verdict: now.verdict}
	switch {
	case !old.Verdict.MightMatch():
		return transition, false
	case now.verdict.Cause == cel.MissingKey && old.Verdict.Result != cel.Match && old.Verdict.Cause != cel.Unrepeatable:
		// The failure may have hidden that the key was missing all along.
		return transition, false
	case now.verdict.Lapsed():
		transition.Cause, transition.Dropped = v1alpha1.MatchLost, old.names()
		return transition, true
	case now.verdict.Result == cel.Match && now.wanted.Incomplete == "":
		transition.Cause = v1alpha1.NoLongerGenerated
		// Not what was only retained: that may have gone while the evaluation failed, unseen.
		transition.Dropped = without(old.Wanted.Keys, now.wanted.Keys)
	}
	return transition, len(transition.Dropped) > 0
}

// noteKinds starts an inventory of kinds that no policy's text gave away.
func (x *Index) noteKinds(e *Entry) {
	for _, key := range e.Wanted.Keys {
		if !x.generated[key.GroupKind] {
			x.generated[key.GroupKind] = true
			x.askPlan()
		}
	}
}
