package index

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

const (
	// An object that keeps changing has its readers evaluated at once so many times, and then once in
	// lookupPause, plus pausePerReader for each of them. Otherwise a tenant could cause calls without end.
	lookupBurst                 = 5
	lookupPause, pausePerReader = time.Second, 20 * time.Millisecond
)

// question is one resource.Get or, without a name, one resource.List.
type question struct {
	resource        schema.GroupResource
	namespace, name string
}

// reader is a trigger under one policy, which has that queue to itself.
type reader struct {
	queue   *queue
	trigger *trigger
}

// lookup is what some triggers have read. The Index's lock guards it.
type lookup struct {
	question
	selector labels.Selector
	// members are the objects of a list that a selector picks, by their hash. It is nil until the first answer.
	members sets.Set[uint64]
	readers map[reader]struct{}
	// changed is the number of the last event that concerned it.
	changed uint64
	limiter *rate.Limiter
	waiting bool
}

// lookups knows who has read what.
type lookups struct {
	byQuestion map[question][]*lookup
	resources  map[schema.GroupResource]int
	events     atomic.Uint64
}

// pass is a cel.Cluster that remembers its answers. None of them is older than the event numbered since.
type pass struct {
	cel.Cluster
	since uint64
}

// notedLookups registers an evaluation's reads before it makes them, so that no change can fall in between.
type notedLookups struct {
	pass
	reader reader
	// made is set by any read, and noted has the ones that a watch can follow.
	made  bool
	noted []*lookup
}

func (n *notedLookups) Get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, subresources ...string) (*unstructured.Unstructured, error) {
	n.note(question{resource.GroupResource(), namespace, name}, labels.Everything())
	return n.Cluster.Get(ctx, resource, namespace, name, subresources...)
}

func (n *notedLookups) List(ctx context.Context, resource schema.GroupVersionResource, namespace string, match map[string]string) (*unstructured.UnstructuredList, error) {
	l := n.note(question{resource.GroupResource(), namespace, ""}, labels.SelectorFromSet(match))
	list, err := n.Cluster.List(ctx, resource, namespace, match)
	if err == nil && l != nil && len(match) > 0 {
		x := n.reader.queue.of.index
		x.mu.Lock()
		defer x.mu.Unlock()
		// After an event, only an answer that is newer says who is in it.
		if l.members == nil && l.changed <= n.since {
			l.members = sets.New[uint64]()
			for i := range list.Items {
				l.members.Insert(hash([2]string{list.Items[i].GetNamespace(), list.Items[i].GetName()}))
			}
		}
	}
	return list, err
}

func (n *notedLookups) note(q question, selector labels.Selector) *lookup {
	x := n.reader.queue.of.index
	kind, served := x.options.Catalog.ByResource(q.resource)
	if n.made = true; x.options.Once || !served || !kind.Watchable || n.reader.queue.policy == nil {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	all := x.lookups.byQuestion[q]
	i := slices.IndexFunc(all, func(l *lookup) bool { return l.selector.String() == selector.String() })
	if i < 0 {
		// A name may be a part of a large object, which must not stay in memory for it.
		q.namespace, q.name = strings.Clone(q.namespace), strings.Clone(q.name)
		i, all = len(all), append(all, &lookup{question: q, selector: selector, readers: map[reader]struct{}{}})
		x.lookups.byQuestion[q] = all
		if x.lookups.resources[q.resource]++; x.lookups.resources[q.resource] == 1 {
			x.askPlan()
		}
	}
	if all[i].readers[n.reader] = struct{}{}; !slices.Contains(n.noted, all[i]) {
		n.noted = append(n.noted, all[i])
	}
	return all[i]
}

// setLookups replaces what a trigger is known to read. It must be called with the lock held.
func (q *queue) setLookups(t *trigger, noted []*lookup) {
	all := &q.of.index.lookups
	for _, l := range q.reads[t] {
		if slices.Contains(noted, l) {
			continue
		}
		if delete(l.readers, reader{q, t}); len(l.readers) == 0 && slices.Contains(all.byQuestion[l.question], l) {
			unlink(all.byQuestion, l.question, l)
			if all.resources[l.resource]--; all.resources[l.resource] == 0 {
				delete(all.resources, l.resource)
			}
		}
	}
	if delete(q.reads, t); len(noted) > 0 {
		q.reads[t] = noted
	}
}

// commitLookups is setLookups for an evaluation that has ended. It must be called with the lock held.
func (q *queue) commitLookups(t *trigger, e *evaluation) {
	if q.policy == nil {
		return
	}
	switch q.setLookups(t, e.noted); {
	case !q.of.has(t) || q.of.assigned[q.policy] == nil:
		q.setLookups(t, nil)
	case slices.ContainsFunc(e.noted, func(l *lookup) bool { return l.changed > e.since && !l.waiting }) && !q.backlogs[t].awaitsLookups():
		// It may have had an answer that its pass remembered from before the change.
		q.markAll(slices.Values([]*trigger{t}), t.namespace, q.of.newChange(lookedUp, "", []*cel.Policy{q.policy}))
	}
}

func (b *backlog) awaitsLookups() bool {
	return slices.ContainsFunc(b.marks, func(c *change) bool { return c.cause == lookedUp })
}

// lookupChanged must be called with the lock held.
func (x *Index) lookupChanged(l *lookup) {
	if l.changed = x.lookups.events.Add(1); l.waiting {
		return
	}
	if l.limiter == nil {
		l.limiter = rate.NewLimiter(rate.Every(lookupPause), lookupBurst)
	}
	l.limiter.SetLimit(rate.Every(lookupPause + time.Duration(len(l.readers))*pausePerReader))
	pause := l.limiter.Reserve().Delay()
	if l.waiting = pause > 0; !l.waiting {
		l.markReaders(lookedUp)
		return
	}
	time.AfterFunc(pause, func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		l.waiting = false
		l.markReaders(lookedUp)
	})
}

func (l *lookup) markReaders(cause cause) {
	byQueue := map[*queue][]*trigger{}
	for r := range l.readers {
		byQueue[r.queue] = append(byQueue[r.queue], r.trigger)
	}
	for q, all := range byQueue {
		namespace := all[0].namespace
		if slices.ContainsFunc(all, func(t *trigger) bool { return t.namespace != namespace }) {
			namespace = ""
		}
		if all = slices.DeleteFunc(all, func(t *trigger) bool { return !q.of.has(t) }); q.of.assigned[q.policy] != nil {
			q.markAll(slices.Values(all), namespace, q.of.newChange(cause, "", []*cel.Policy{q.policy}))
		}
	}
}

// concerning returns the lookups whose answer an object's change may alter. It must be called with the lock held.
func (all *lookups) concerning(resource schema.GroupResource, m metav1.Object, exists bool) []*lookup {
	found, id := slices.Clone(all.byQuestion[question{resource, m.GetNamespace(), m.GetName()}]), hash([2]string{m.GetNamespace(), m.GetName()})
	for _, namespace := range slices.Compact([]string{"", m.GetNamespace()}) {
		for _, l := range all.byQuestion[question{resource, namespace, ""}] {
			picked := l.selector.Matches(labels.Set(m.GetLabels()))
			if picked || l.members == nil || l.members.Has(id) {
				found = append(found, l)
			}
			if l.members.Delete(id); picked && exists && l.members != nil {
				l.members.Insert(id)
			}
		}
	}
	return found
}

func (all *lookups) of(resource schema.GroupResource) []*lookup {
	return slices.DeleteFunc(slices.Concat(slices.Collect(maps.Values(all.byQuestion))...), func(l *lookup) bool { return l.resource != resource })
}
