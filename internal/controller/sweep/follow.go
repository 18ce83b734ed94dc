package sweep

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/utils/ptr"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

const (
	// lookEvery is how often the findings may change.
	lookEvery = time.Second
	// anywayEvery is the number of looks after which a survey covers what no counter shows, such as time.
	anywayEvery = 5
	// On a large cluster the pauses grow, to so many times what a survey takes, but only up to longestPause.
	restFactor, longestPause = 5, 4 * time.Second
)

// inputs tell cheaply whether the findings may have changed.
type inputs struct {
	index, records uint64
	policies       *policies.Set
}

// Follow returns the function that keeps the findings current between two sweeps. It must be called before the records and the index run.
// While connected is false the findings stay as they are; they count as current only while synced is true too.
func (s *Sweeper) Follow(connected, synced func() bool) func(context.Context) {
	s.listenForLookups()
	var written atomic.Uint64
	s.Records.Listen(func(_, _ *api.Cleanup) { written.Add(1) })
	return func(ctx context.Context) {
		var (
			last       inputs
			surveyedAt time.Time
		)
		for pause := lookEvery; kube.Sleep(ctx, pause); {
			if s.last.Load() == nil || !connected() {
				continue
			}
			now, current, inSync := s.Clock.Now(), inputs{s.Index.Changes(), written.Load(), s.Judge.Policies.Set()}, synced()
			unfinished := s.last.Load().Searching || len(s.last.Load().Evaluating) > 0
			if due := s.lookupsDue(); current != last || unfinished || len(due) > 0 || now.Sub(surveyedAt) >= anywayEvery*pause {
				survey, err := s.survey(ctx, time.Time{})
				if err != nil {
					return
				}
				s.recordLookups(ctx, survey, due)
				last, surveyedAt, pause = current, now, min(longestPause, max(lookEvery, restFactor*s.Clock.Since(now)))
			}
			if inSync && connected() {
				s.asOf.Store(&now)
			}
		}
	}
}

// AsOf is when the findings were last known to be current, or zero.
func (s *Sweeper) AsOf() time.Time { return ptr.Deref(s.asOf.Load(), time.Time{}) }
