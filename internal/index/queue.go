package index

import (
	"context"
	"iter"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

const (
	// lookupWorkers evaluate one policy that waits for the API server.
	lookupWorkers = 8
	// refreshWorkers are fewer: nothing waits for a refresh, and its calls compete with those of revocations.
	refreshWorkers = 3
	// A list waits while a queue holds roomBytes of objects. A watch never waits: past maxBytes its objects
	// are dropped, and fetched again when their turn comes. Quick and slow lanes are counted apart.
	roomBytes, maxBytes = 1 << 20, 8 << 20
)

// revision is one state of a trigger, and the changes that it brought.
type revision struct {
	object  *unstructured.Unstructured
	size    int
	changes []*change
}

// backlog is what a queue has yet to do for one trigger.
type backlog struct {
	// revisions are in order, and the last is always the newest that the watch has seen.
	revisions []revision
	// marks are changes that came without the object. Whatever evaluates the trigger next takes
	// them along, so the witness of one cannot be lost to an evaluation for another.
	marks []*change
	// taken are with a worker.
	taken  []*change
	active bool
	lane   *lane
	// priority is that of its best place in the lane.
	priority int
}

// queue evaluates some policies, each trigger on one worker at a time. The Index's lock guards it.
type queue struct {
	of *triggers
	// policy is nil for the queue that the policies without lookups share.
	policy   *cel.Policy
	backlogs map[*trigger]*backlog
	schedule
	open map[*change]struct{}
	// fetching says of each fetch under way whether more was marked since it began.
	fetching map[scope]bool
	// err is why the last fetch failed.
	err error
	// lookingUp has the triggers that another answer to a lookup could make want more.
	lookingUp map[*trigger]bool
	// reads has what each trigger looked up in its last evaluation.
	reads map[*trigger][]*lookup
	// rechecks has the newest for each namespace.
	rechecks map[string]*recheck
}

func newQueue(ts *triggers, policy *cel.Policy, workers int) *queue {
	return &queue{
		of: ts, policy: policy, schedule: newSchedule(workers), backlogs: map[*trigger]*backlog{}, open: map[*change]struct{}{}, fetching: map[scope]bool{},
		lookingUp: map[*trigger]bool{}, reads: map[*trigger][]*lookup{}, rechecks: map[string]*recheck{},
	}
}

// owe returns the trigger's backlog, and counts the trigger as remaining for a change.
func (q *queue) owe(t *trigger, c *change) *backlog {
	if q.backlogs[t] == nil {
		q.backlogs[t] = &backlog{lane: q.join(t)}
	}
	c.remaining++
	q.open[c], q.of.busy[q] = struct{}{}, struct{}{}
	return q.backlogs[t]
}

// settle is the reverse of owe.
func (q *queue) settle(changes []*change) {
	for _, c := range changes {
		if c.remaining--; c.remaining == 0 {
			delete(q.open, c)
		}
	}
}

func (q *queue) tidy(t *trigger) {
	if b := q.backlogs[t]; b != nil && !b.active && len(b.marks)+len(b.revisions) == 0 {
		delete(q.backlogs, t)
		q.leave(t)
	}
	if _, busy := q.of.busy[q]; busy && len(q.backlogs) == 0 {
		// A map does not shrink.
		q.backlogs, q.open, q.err = map[*trigger]*backlog{}, map[*change]struct{}{}, nil
		q.lanes = map[tenant]*lane{}
		clear(q.rechecks)
		delete(q.of.busy, q)
	}
}

// markAll has triggers evaluated whose objects are not at hand. They are all in one namespace, or that is "".
func (q *queue) markAll(all iter.Seq[*trigger], namespace string, c *change) {
	for t := range all {
		b := q.owe(t, c)
		b.marks = append(b.marks, c)
	}
	if c.home = namespace; c.remaining > 0 {
		q.fetch(scope{namespace: namespace, cause: c.cause})
	}
}

func (q *queue) unmark(t *trigger) {
	if b := q.backlogs[t]; b != nil {
		q.settle(b.marks)
		b.marks = nil
		q.tidy(t)
	}
}

// abandon is for the queue of a revision that has been replaced.
func (q *queue) abandon() {
	clear(q.lookingUp)
	for t := range q.reads {
		q.setLookups(t, nil)
	}
	for t := range q.backlogs {
		q.unmark(t)
	}
}

func (q *queue) refreshing(p *cel.Policy) bool {
	for c := range q.open {
		if c.cause == refreshed && c.policies[0] == p {
			return true
		}
	}
	return false
}

func (q *queue) onlyRefreshing() bool {
	for c := range q.open {
		if c.cause != refreshed {
			return false
		}
	}
	return true
}

// offer takes the newest revision of a trigger. c is nil if these policies read nothing that it changed.
func (q *queue) offer(t *trigger, object *unstructured.Unstructured, c *change, cause cause) {
	b := q.backlogs[t]
	var changes []*change
	if c != nil {
		b, changes = q.owe(t, c), []*change{c}
	}
	if b == nil || (c == nil && len(b.revisions)+len(b.marks) == 0) {
		return
	}
	ready := len(b.revisions) > 0
	switch full := q.bytes[b.lane.pace] > maxBytes; {
	case ready && (c == nil || full):
		last := &b.revisions[len(b.revisions)-1]
		last.object, last.changes = object, append(last.changes, changes...)
	case full:
		if b.marks = append(b.marks, changes...); q.of.listing == nil {
			q.fetch(b.lane.scope(t, updated))
		}
		return
	default:
		b.revisions = append(b.revisions, revision{object, sizeOf(object.Object), changes})
		q.hold(b.lane, b.revisions[len(b.revisions)-1].size)
	}
	// A trigger that waits already needs another place only to move ahead.
	if !ready || cause.priority() < b.priority {
		q.enqueue(t, b, cause)
	}
	q.wake()
}

// wake starts a worker if there is a turn that it could take.
func (q *queue) wake() {
	if q.wantsWorker() && (q.running < refreshWorkers || !q.onlyRefreshing()) {
		q.running++
		q.of.spawn(q.work)
	}
}

// awaitRoom gives up the lock while it waits.
func (q *queue) awaitRoom(ctx context.Context, of pace) {
	for q.bytes[of] > roomBytes && ctx.Err() == nil {
		q.of.room.Wait()
	}
}

// sizeOf estimates the memory that decoded JSON takes.
func sizeOf(value any) int {
	size := 32
	switch v := value.(type) {
	case string:
		size += len(v)
	case []any:
		for _, element := range v {
			size += sizeOf(element)
		}
	case map[string]any:
		size += 256
		for key, member := range v {
			size += len(key) + sizeOf(member)
		}
	}
	return size
}
