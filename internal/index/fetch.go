package index

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

const (
	fetchesAtOnce = 4
	fetchRetry    = 2 * time.Second
	// fetchTurn is how long a fetch counts against fetchesAtOnce. One that takes longer is waiting
	// for its policy's lookups, and must not keep other policies waiting too.
	fetchTurn = time.Second
)

// scope is what one fetch covers.
type scope struct {
	namespace string
	cause     cause
	// pace is that of the lanes for whose room it waits.
	pace pace
}

// fetch gets the objects of the marked triggers, in the background. It must be called with the lock held.
func (q *queue) fetch(s scope) {
	x := q.of.index
	_, underWay := q.fetching[s]
	if q.fetching[s] = true; underWay {
		return
	}
	q.of.spawn(func(ctx context.Context) {
		for again := true; again; {
			err := q.fetchOnce(ctx, s)
			x.mu.Lock()
			if len(q.backlogs) > 0 {
				q.err = err
			}
			if again = (err != nil || q.fetching[s]) && ctx.Err() == nil; !again {
				delete(q.fetching, s)
			}
			x.mu.Unlock()
			if err != nil && again {
				x.logFor(q.of.resource).Warn("triggers could not be read again", "namespace", s.namespace, "error", err)
				kube.Sleep(ctx, fetchRetry)
			}
		}
	})
}

func (q *queue) fetchOnce(ctx context.Context, s scope) error {
	ts, x := q.of, q.of.index
	select {
	case x.fetches[s.cause] <- struct{}{}:
		release := sync.OnceFunc(func() { <-x.fetches[s.cause] })
		defer release()
		defer time.AfterFunc(fetchTurn, release).Stop()
	case <-ctx.Done():
		return ctx.Err()
	}
	x.mu.Lock()
	q.fetching[s] = false
	marked, few := q.marked(s.namespace), 2
	if s.namespace == "" {
		few += ts.count / 200
	}
	x.mu.Unlock()
	if len(marked) > few {
		client, options := ts.client(s.namespace)
		_, err := kube.Each(ctx, client, options, func(object *unstructured.Unstructured) error {
			q.supply(ctx, object, s)
			return ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	// What is left was listed in a revision that the watch does not have. A read is at least as new as the
	// watch, so it either fits, or an event is on its way that will bring the object.
	for _, t := range marked {
		x.mu.Lock()
		waiting := q.waiting(t) && !q.handOver(t, s)
		x.mu.Unlock()
		if !waiting {
			continue
		}
		object, err := x.options.Reader.Get(ctx, ts.resource, t.namespace, t.name)
		switch {
		case err != nil:
			return err
		case object != nil:
			q.supply(ctx, object, s)
		case x.options.Once:
			x.mu.Lock()
			q.unmark(t)
			x.mu.Unlock()
		}
	}
	return nil
}

func (q *queue) waiting(t *trigger) bool {
	b := q.backlogs[t]
	return b != nil && len(b.marks) > 0 && len(b.revisions) == 0
}

func (q *queue) marked(namespace string) []*trigger {
	candidates := maps.Keys(q.backlogs)
	if namespace != "" {
		candidates = q.of.in(namespace)
	}
	return slices.DeleteFunc(slices.Collect(candidates), func(t *trigger) bool { return !q.waiting(t) })
}

// handOver leaves a trigger to another fetch if its lane is of the other pace, and has no room. A quick
// fetch that waited for a slow lane would hold up every trigger after it.
func (q *queue) handOver(t *trigger, s scope) bool {
	if !q.waiting(t) {
		return false
	}
	l := q.backlogs[t].lane
	if l.pace == s.pace || q.bytes[l.pace] <= roomBytes {
		return false
	}
	q.fetch(l.scope(t, s.cause))
	return true
}

// supply offers an object if it is the revision that the watch has, also to other queues that have room.
func (q *queue) supply(ctx context.Context, object *unstructured.Unstructured, s scope) {
	ts, x := q.of, q.of.index
	x.mu.Lock()
	defer x.mu.Unlock()
	q.awaitRoom(ctx, s.pace)
	switch t := ts.byName[object.GetNamespace()][object.GetName()]; {
	case t == nil, q.handOver(t, s):
	case t.version == object.GetResourceVersion():
		for other := range ts.busy {
			if other.waiting(t) && other.bytes[other.backlogs[t].lane.pace] <= roomBytes {
				other.offer(t, object, nil, s.cause)
			}
		}
	case x.options.Once:
		// No event will come.
		ts.put(object, false)
	}
}
