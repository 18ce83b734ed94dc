package records

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// BudgetWindow is the time over which inferred cleanups count against a policy's budget.
const BudgetWindow = time.Hour

// MaxPerTrigger bounds the finished records of one trigger under one policy.
const MaxPerTrigger = 25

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
		spent := c.Spec.Evidence == api.Inferred && (!c.IsRepair() || c.Spec.Reason == api.DownstreamDrifted) && c.Status.Phase == api.Done && c.Status.LastAttemptAt != nil &&
			now.Sub(FinishedAt(c)) < BudgetWindow
		switch {
		case !c.Finished() || (spent && len(c.Spec.Approved) == 0) || len(owedIn(c)) > 0:
		case c.Spec.Reason == api.KeepRequested, IsOwed(c):
			if ended(c) {
				expired = append(expired, c)
			}
		case now.Sub(FinishedAt(c)) > r.MaxAge:
			expired = append(expired, c)
		default:
			finished = append(finished, c)
		}
	}
	// What came to nothing goes first: anyone can forge or repeat that, and must not push out the real history.
	rank := func(c *api.Cleanup) int {
		switch {
		case len(c.LostHolds(now)) > 0:
			return -1
		case c.Status.Phase == api.Withdrawn:
			return 1
		}
		return 0
	}
	slices.SortFunc(finished, func(a, b *api.Cleanup) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), FinishedAt(a).Compare(FinishedAt(b)))
	})
	// Nor may one trigger that flaps: from the last to go to the first, each gets its share. A command's record stands for many triggers.
	count, total := map[downstream.Subject]int{}, 0
	first := len(expired)
	for _, c := range slices.Backward(finished) {
		if count[downstream.SubjectOf(c)]++; (count[downstream.SubjectOf(c)] > MaxPerTrigger && !c.IsCommand()) || total >= r.MaxCount {
			expired = append(expired, c)
		} else {
			total++
		}
	}
	slices.Reverse(expired[first:])
	return expired
}

// FinishedAt is the time from which a finished record ages.
func FinishedAt(c *api.Cleanup) time.Time { return cmp.Or(c.Status.FinishedAt, &c.Spec.ChangedAt).Time }

// Expire deletes them.
func (s *Store) Expire(ctx context.Context, r Retention, ended func(standing *api.Cleanup) bool) error {
	for _, c := range r.Expired(s.All(), s.clock.Now(), ended) {
		if err := s.Remove(ctx, c); err != nil && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}
