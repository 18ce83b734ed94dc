package sweep

import (
	"context"
	"slices"
	"sync"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// retryRead is how long a live read that settled nothing is good for.
const retryRead = 10 * time.Second

// readings are the live reads of one survey. Between two sweeps, the next survey repeats
// only those whose facts have changed, and leaves a Cleanup's objects to the leader.
type readings struct {
	judge *judge.Judge
	now   time.Time
	// before is nil in a sweep.
	before *readings
	// recording reports a subject whose Cleanup is on its way.
	recording func(downstream.Subject) bool

	mu        sync.Mutex
	bySubject map[downstream.Subject]reading
}

type reading struct {
	state   judge.State
	at      time.Time
	rulings []judge.Ruling
}

// confirm rules on a case whose record, if it has one, is c.
func (r *readings) confirm(ctx context.Context, cs judge.Case, c *api.Cleanup, cached []judge.Ruling) []judge.Ruling {
	switch between := r.before != nil; {
	case c != nil && between:
		return r.judge.Cached(cs)
	case c != nil:
		return r.judge.Live(ctx, cs)
	case between && (r.recording(cs.Subject) || !slices.ContainsFunc(cached, func(r judge.Ruling) bool { return !r.Transient() })):
		return cached
	}
	var known reading
	if r.before != nil {
		known = r.before.bySubject[cs.Subject]
	}
	if state := r.judge.State(0, cached); known.state != state || (r.now.Sub(known.at) > retryRead && slices.ContainsFunc(known.rulings, judge.Ruling.Transient)) {
		known = reading{state, r.now, r.judge.Live(ctx, cs)}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bySubject == nil {
		r.bySubject = map[downstream.Subject]reading{}
	}
	r.bySubject[cs.Subject] = known
	return known.rulings
}
