package records

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// BudgetWindow is the time over which inferred cleanups count against a policy's budget.
const BudgetWindow = time.Hour

// Retention is how much finished history is kept.
type Retention struct {
	MaxAge   time.Duration
	MaxCount int
}

// Expired returns the finished records that are too old or too many, and the standing ones that have ended.
func (r Retention) Expired(all []*api.Cleanup, now time.Time, ended func(standing *api.Cleanup) bool) []*api.Cleanup {
	var finished, expired []*api.Cleanup
	for _, c := range all {
		// The budget is counted from these, so forgetting one would raise it.
		spent := c.Spec.Evidence == api.Inferred && !c.IsRepair() && c.Status.Phase == api.Done && now.Sub(finishedAt(c)) < BudgetWindow
		switch {
		case !c.Finished() || (spent && len(c.Spec.Approved) == 0) || len(owedIn(c)) > 0:
		case c.Spec.Reason == api.KeepRequested, IsOwed(c) && c.Status.Phase == api.Withdrawn:
			if ended(c) {
				expired = append(expired, c)
			}
		case now.Sub(finishedAt(c)) > r.MaxAge:
			expired = append(expired, c)
		default:
			finished = append(finished, c)
		}
	}
	// Updates that never landed go first: anyone can forge or repeat those, and must not push out the real history.
	rank := func(c *api.Cleanup) int {
		if c.Spec.Evidence == api.Reviewed || NeverLanded(c) {
			return 1
		}
		return 0
	}
	slices.SortFunc(finished, func(a, b *api.Cleanup) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), finishedAt(a).Compare(finishedAt(b)))
	})
	return append(expired, finished[:max(0, len(finished)-r.MaxCount)]...)
}

func finishedAt(c *api.Cleanup) time.Time { return cmp.Or(c.Status.FinishedAt, &c.Spec.ChangedAt).Time }

// Expire deletes them.
func (s *Store) Expire(ctx context.Context, r Retention, ended func(standing *api.Cleanup) bool) error {
	for _, c := range r.Expired(s.All(), s.clock.Now(), ended) {
		if err := s.Remove(ctx, c); err != nil && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}
