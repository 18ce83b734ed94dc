package sweep

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// lookupGrace takes the place of a second sweep for an orphan that a looked-up object has made.
// That object may be back in a moment, as after `kubectl replace --force`.
const lookupGrace = 3 * time.Second

// lookupPatience is how long such an orphan is tried again before it is left to the sweep.
const lookupPatience = time.Minute

// listenForLookups must be called before the index runs.
func (s *Sweeper) listenForLookups() {
	s.Index.Listen(index.Listener{LookupLost: func(subject downstream.Subject) {
		s.lostMu.Lock()
		defer s.lostMu.Unlock()
		if s.lost == nil {
			s.lost = map[downstream.Subject]time.Time{}
		}
		s.lost[subject] = s.Clock.Now()
	}})
}

// lookupsDue returns the subjects that have had their grace, under policies that have evaluated the whole
// change. The budget must see all of it, or the first orphans of a mass event would get through.
func (s *Sweeper) lookupsDue() map[downstream.Subject]time.Time {
	s.lostMu.Lock()
	due := maps.Clone(s.lost)
	s.lostMu.Unlock()
	evaluating := map[string]bool{}
	maps.DeleteFunc(due, func(subject downstream.Subject, at time.Time) bool {
		if _, asked := evaluating[subject.Policy]; !asked {
			evaluating[subject.Policy] = slices.ContainsFunc(s.Judge.Policies.Set().Named(subject.Policy), func(p policies.Policy) bool { return s.Index.Evaluating(p.Policy) })
		}
		return evaluating[subject.Policy] || s.Clock.Since(at) < lookupGrace
	})
	return due
}

// recordLookups does for those subjects what a sweep would.
func (s *Sweeper) recordLookups(ctx context.Context, survey Survey, due map[downstream.Subject]time.Time) {
	if len(due) == 0 {
		return
	}
	copies := s.heldCopies()
	for _, f := range survey.found {
		if _, isDue := due[f.subject]; !isDue || !s.Leading() || s.Witnessed(f.subject) {
			continue
		}
		if s.Records.Err() != nil || s.record(ctx, f, copies) != nil {
			survey.unsettled[f.subject] = true
		}
	}
	s.lostMu.Lock()
	defer s.lostMu.Unlock()
	maps.DeleteFunc(s.lost, func(subject downstream.Subject, at time.Time) bool {
		return due[subject].Equal(at) && (!survey.unsettled[subject] || s.Clock.Since(at) > lookupPatience)
	})
}
