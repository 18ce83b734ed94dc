package judge

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

const (
	// comparingAtOnce bounds the objects that are in memory whole.
	comparingAtOnce = 8
	// briefly is how long an answer that settles nothing is good for.
	briefly = 30 * time.Second
)

// Comparisons remembers what live reads made of the index's Differences, so that an object which stays as it is costs no further call.
type Comparisons struct {
	judge *Judge
	slots chan struct{}

	mu    sync.Mutex
	known map[cel.Key]remembered
}

type remembered struct {
	state index.DifferenceState
	// version is the trigger's. It only matters for an object that has drifted, since it may change what can be done.
	version string
	at      time.Time
	// brief is set if the reads saw something else than the index has. That is usually about to catch up.
	brief bool
	// adopted is set if the policy on its labels existed.
	adopted bool
	// comparison is nil if the object has not drifted.
	comparison *Comparison
}

// NewComparisons returns an empty memory.
func NewComparisons(j *Judge) *Comparisons {
	return &Comparisons{judge: j, slots: make(chan struct{}, comparingAtOnce), known: map[cel.Key]remembered{}}
}

// Known returns the Comparison that is on hand, and when it was made. It is nil if the object has not drifted.
func (m *Comparisons) Known(d index.Difference) (_ *Comparison, at time.Time, known bool) {
	_, version := m.judge.Index.Revision(d.Entry.Subject().Trigger)
	m.mu.Lock()
	defer m.mu.Unlock()
	r, known := m.known[d.Object.Key]
	if !known || r.state != d.DifferenceState || r.adopted != m.judge.Policies.Set().LooksAfter(d.Object) ||
		(r.comparison != nil && r.version != version) || (r.brief && m.judge.Clock.Since(r.at) > briefly) {
		return nil, at, false
	}
	return r.comparison, r.at, true
}

// Of is Known, or else Fresh.
func (m *Comparisons) Of(ctx context.Context, d index.Difference) (*Comparison, error) {
	if c, _, known := m.Known(d); known {
		return c, nil
	}
	return m.Fresh(ctx, policies.Ref(d.Entry.Policy), d.Entry.Trigger())
}

// Fresh is Judge.Compare, and remembers the answer for each of the trigger's objects. Callers must not modify it.
func (m *Comparisons) Fresh(ctx context.Context, policy v1alpha1.PolicyRef, trigger v1alpha1.ObjectRef) (*Comparison, error) {
	select {
	case m.slots <- struct{}{}:
		defer func() { <-m.slots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	// Taken before the reads, so that a change during them is not missed.
	set := m.judge.Policies.Set()
	before, now := m.differencesOf(policy, trigger), m.judge.Clock.Now()
	_, version := m.judge.Index.Revision(downstream.KeyOf(trigger))
	c, err := m.judge.Compare(ctx, policy, trigger)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, d := range before {
		switch key := d.Object.Key; {
		case c.Find(key) != nil, c.Doubt(key) != "":
			m.known[key] = remembered{d.DifferenceState, version, now, c.Transient(), set.LooksAfter(d.Object), c}
		default:
			m.known[key] = remembered{state: d.DifferenceState, at: now, brief: !c.Cleared(d), adopted: set.LooksAfter(d.Object)}
		}
	}
	return c, nil
}

func (m *Comparisons) differencesOf(policy v1alpha1.PolicyRef, trigger v1alpha1.ObjectRef) (all []index.Difference) {
	p, exists := m.judge.Policies.Set().Get(policy.Namespace, policy.Name)
	if !exists {
		return nil
	}
	if state, _ := m.judge.Index.Trigger(p.Policy, downstream.KeyOf(trigger)); state != nil && state.Entry != nil {
		for _, key := range state.Entry.Wanted.Keys {
			if d, differs := m.judge.Index.Difference(key); differs && d.Entry == state.Entry {
				all = append(all, d)
			}
		}
	}
	return all
}

// Prune forgets the objects that no longer differ.
func (m *Comparisons) Prune() {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.known, func(key cel.Key, _ remembered) bool {
		_, differs := m.judge.Index.Difference(key)
		return !differs
	})
}
