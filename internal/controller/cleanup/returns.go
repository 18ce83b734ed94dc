package cleanup

import (
	"fmt"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/work"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

const (
	// maxReturns is more than Kyverno 1.18, which needs no gate, puts an object back.
	maxReturns = 3
	// After that, each further delete waits twice as long as the last.
	firstPause, longestPause = 15 * time.Second, time.Hour
)

// holdBack takes the objects that keep coming back out of those to delete, and says when one may be tried again.
func (r *Controller) holdBack(d *records.Draft, orphans []judge.Ruling) (now []judge.Ruling, retry time.Duration) {
	for _, ruling := range orphans {
		e := records.EntryOf(d.Cleanup, ruling.Object.Key)
		if e.Returns >= maxReturns {
			reason, why := r.whyItReturns(ruling.Object)
			set(e, api.OutcomeFailed, reason, fmt.Sprintf("it was deleted, and has come back %d times: %s", e.Returns, why))
			if pause := min(longestPause, firstPause<<min(e.Returns-maxReturns, 10)) - d.SinceAttempt(); pause > 0 {
				retry = work.Soonest(retry, pause)
				continue
			}
		}
		now = append(now, ruling)
	}
	return now, retry
}

func (r *Controller) whyItReturns(o *downstream.Object) (api.Reason, string) {
	switch {
	case o.Origin != downstream.Generated:
		return api.KeepsComingBack, "something other than Kyverno creates it"
	case r.Judge.GateOff:
		return api.KeepsComingBack, "Kyverno puts it back, and --gate=off lets it"
	case r.Kyverno().Version != nil && !r.Kyverno().ScopesByTrigger():
		return api.KeepsComingBack, "Kyverno puts it back, and before 1.19 the gate cannot safely refuse that"
	}
	return api.GateUnreachable, "Kyverno puts it back, because the API server cannot reach the gate, or gets no answer in time. " +
		"Check the way from the API server to gpol-reaper's webhook port, and --kyverno-service-account"
}
