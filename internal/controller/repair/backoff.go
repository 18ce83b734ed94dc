package repair

import (
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// fight counts a subject's recent repairs, and says how long the next must wait.
func fight(history []*api.Cleanup, now time.Time) (repairs int, wait time.Duration) {
	var last time.Time
	for _, c := range history {
		if at := c.Status.FinishedAt; c.IsRepair() && c.Status.Phase == api.Done && c.Status.Attempts > 0 && at != nil && now.Sub(at.Time) < fightWindow {
			repairs, last = repairs+1, at.Time
		}
	}
	if repairs < fightRepairs {
		return repairs, 0
	}
	return repairs, min(maxBackoff, time.Minute<<min(repairs-fightRepairs, 8)) - now.Sub(last)
}

// futile reports whether Kyverno has carried out a request that brought nothing back, or nothing for long.
func futile(status api.CleanupStatus) bool {
	var answered, returns int32
	for _, request := range status.UpdateRequests {
		if state := urwriter.State(request.State); state == urwriter.Completed || state == urwriter.Failed {
			answered++
		}
	}
	for _, e := range status.Downstreams {
		returns = max(returns, e.Returns)
	}
	return answered > returns || returns >= fightRepairs
}
