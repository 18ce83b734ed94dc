package index

import (
	"slices"
	"time"
)

const (
	// slowTurn is how long an evaluation may keep other tenants waiting. After that, another worker serves them.
	slowTurn = 100 * time.Millisecond
	// spareWorkers are the most that a queue starts in the place of slow ones.
	spareWorkers = 8
	priorities   = 3
)

// pace says whether a trigger or a lane has kept a worker for longer than slowTurn.
type pace uint8

const (
	quick pace = iota
	slow
	paces
)

// tenant is a namespace. A Namespace counts as being in itself, and another cluster-scoped trigger stands alone.
type tenant struct{ home, name string }

func (t *trigger) tenant() tenant {
	if home := t.home(); home != "" {
		return tenant{home: home}
	}
	return tenant{name: t.name}
}

// lane is one tenant's part of a queue. It lasts while any of its triggers has a backlog, and once slow, stays so.
type lane struct {
	// turns has the triggers that are ready for a worker, by priority.
	turns                    [priorities][]*trigger
	backlogs, running, bytes int
	pace                     pace
	// spent is the time of its turns for what a watch saw. Those come first, and a tenant can cause them without end.
	spent time.Duration
}

// scope is the fetch for a trigger that had no room.
func (l *lane) scope(t *trigger, cause cause) scope {
	if l.pace == quick {
		return scope{cause: cause}
	}
	return scope{t.namespace, cause, slow}
}

// schedule shares a queue's workers and memory so that no tenant can use them up. Lanes take turns, however
// many triggers each has. Slow ones come after the quick ones, and have workers and room of their own.
type schedule struct {
	lanes map[tenant]*lane
	// ready has the lanes that have a turn to take, by priority and then by pace.
	ready [priorities][paces][]*lane
	// workers is the most turns at once for one lane, for all that began as slow, and for all that are quick.
	workers int
	// running counts the workers. Of those, slowed are on a slow turn, and beganSlow knew that from its start.
	running, slowed, beganSlow int
	bytes                      [paces]int
	// slowFirst is the priority that slow lanes are next served from. It rotates, so that one of them cannot starve another.
	slowFirst int
}

func newSchedule(workers int) schedule { return schedule{lanes: map[tenant]*lane{}, workers: workers} }

// join counts a new backlog.
func (s *schedule) join(t *trigger) *lane {
	l := s.lanes[t.tenant()]
	if l == nil {
		l = &lane{pace: t.pace}
		s.lanes[t.tenant()] = l
	}
	l.backlogs++
	return l
}

// leave is the reverse of join.
func (s *schedule) leave(t *trigger) {
	l := s.lanes[t.tenant()]
	if l.backlogs--; l.backlogs == 0 {
		delete(s.lanes, t.tenant())
	}
}

func (s *schedule) hold(l *lane, bytes int) {
	l.bytes += bytes
	s.bytes[l.pace] += bytes
}

// demote makes a lane slow, and so frees its room for the quick ones, unless the slow ones hold too much already.
func (s *schedule) demote(l *lane) {
	if l.pace == quick && s.bytes[slow] <= maxBytes {
		s.bytes[quick] -= l.bytes
		s.bytes[slow] += l.bytes
		l.pace = slow
	}
}

func (s *schedule) enqueue(t *trigger, b *backlog, cause cause) {
	l, priority := b.lane, cause.priority()
	if len(l.turns[priority]) == 0 {
		s.ready[priority][l.pace] = append(s.ready[priority][l.pace], l)
	}
	l.turns[priority], b.priority = append(l.turns[priority], t), priority
}

// next finds the first lane that may take a turn. It returns a nil list if there is none.
func (s *schedule) next() (list *[]*lane, i, priority int) {
	slowMayBegin := s.beganSlow < s.workers
	for priority := range s.ready {
		for listed := range paces {
			if listed == slow {
				if !slowMayBegin {
					continue
				}
				priority = (priority + s.slowFirst) % priorities
			}
			list := &s.ready[priority][listed]
			if i := slices.IndexFunc(*list, func(l *lane) bool { return l.running < s.workers && (l.pace == quick || slowMayBegin) }); i >= 0 {
				return list, i, priority
			}
		}
	}
	return nil, 0, 0
}

func (s *schedule) wantsWorker() bool {
	if s.running-s.slowed >= s.workers || s.running >= s.workers+spareWorkers {
		return false
	}
	list, _, _ := s.next()
	return list != nil
}

// dequeue returns nil if there is no turn, or if the worker is one too many now that its slow turn is over.
func (q *queue) dequeue() (*trigger, *backlog) {
	for q.running-q.slowed <= q.workers {
		list, i, priority := q.next()
		if list == nil {
			break
		}
		l := (*list)[i]
		// The few that were passed over keep their places.
		copy((*list)[1:], (*list)[:i])
		(*list)[0], *list = nil, (*list)[1:]
		t := l.turns[priority][0]
		if l.turns[priority] = l.turns[priority][1:]; len(l.turns[priority]) > 0 {
			q.ready[priority][l.pace] = append(q.ready[priority][l.pace], l)
		}
		if b := q.backlogs[t]; b != nil && b.lane == l && !b.active && len(b.revisions) > 0 {
			return t, b
		}
	}
	return nil, nil
}

// beginTurn watches the time of one evaluation. It and end must be called with the lock held.
func (q *queue) beginTurn(t *trigger, b *backlog) (end func()) {
	l, watched, began := b.lane, b.priority == updated.priority(), time.Now()
	var slowed, ended bool
	slowDown := func() {
		if !slowed {
			slowed = true
			q.slowed++
			q.wake()
		}
	}
	beganSlow := l.pace == slow
	if l.running++; beganSlow {
		q.beganSlow++
		q.slowFirst = (q.slowFirst + 1) % priorities
		slowDown()
	}
	t.pace = quick
	timer := time.AfterFunc(slowTurn, func() {
		q.of.index.mu.Lock()
		defer q.of.index.mu.Unlock()
		if !ended {
			t.pace = slow
			q.demote(l)
			slowDown()
			q.of.room.Broadcast()
		}
	})
	return func() {
		timer.Stop()
		ended = true
		if l.running--; slowed {
			q.slowed--
		}
		if beganSlow {
			q.beganSlow--
		}
		if watched {
			if l.spent += time.Since(began); l.spent > slowTurn {
				q.demote(l)
			}
		}
	}
}
