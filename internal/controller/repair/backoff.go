package repair

import (
	"context"
	"slices"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// fight counts a subject's recent repairs, and says how long the next must wait.
func fight(history []*api.Cleanup, now time.Time) (repairs int, wait time.Duration) {
	var last time.Time
	for _, c := range history {
		if at := c.Status.FinishedAt; c.IsRepair() && c.Spec.Reason != api.DownstreamDrifted && c.Status.Phase == api.Done && c.Status.Attempts > 0 && at != nil && now.Sub(at.Time) < fightWindow {
			repairs, last = repairs+1, at.Time
		}
	}
	if repairs < fightRepairs {
		return repairs, 0
	}
	return repairs, min(maxBackoff, time.Minute<<min(repairs-fightRepairs, 8)) - now.Sub(last)
}

// finishedRepairs counts those of drift apart from those of missing objects.
func finishedRepairs(history []*api.Cleanup, like api.Cause) []*api.Cleanup {
	return slices.DeleteFunc(slices.Clone(history), func(c *api.Cleanup) bool {
		return !c.IsRepair() || !c.Finished() || (c.Spec.Reason == api.DownstreamDrifted) != (like == api.DownstreamDrifted)
	})
}

// crowded says how long a subject's next record must wait, once it has had many in a short time. Unlike
// a fight, this also counts the repairs that were withdrawn or needed no request, which a tenant can repeat.
func crowded(history []*api.Cleanup, like api.Cause, now time.Time) time.Duration {
	repairs := finishedRepairs(history, like)
	if len(repairs) < maxRepairs || now.Sub(repairs[len(repairs)-maxRepairs].Spec.ChangedAt.Time) > fightWindow {
		return 0
	}
	return time.Minute - now.Sub(repairs[len(repairs)-1].Spec.ChangedAt.Time)
}

// record opens a repair. It takes the place of the subject's oldest, if that has its fill.
func (r *Controller) record(ctx context.Context, name string, spec api.CleanupSpec) error {
	repairs := finishedRepairs(r.Records.Of(downstream.SubjectOf(&api.Cleanup{Spec: spec})), spec.Reason)
	if err := r.Records.Create(ctx, r.Records.FreeName(name), spec, nil); err != nil {
		return err
	}
	for _, c := range repairs[:max(0, len(repairs)-maxRepairs+1)] {
		if err := r.Records.Remove(ctx, c); err != nil {
			return err
		}
	}
	return nil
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
