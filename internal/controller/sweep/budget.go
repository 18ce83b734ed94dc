package sweep

import (
	"slices"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
)

// budget counts triggers by policy. If a policy's findings do not all fit, all are
// held: so many point to a mistake, and then the first ten are as wrong as the rest.
type budget struct{ deleting, held map[string]int }

func newBudget(history []*api.Cleanup, now time.Time) budget {
	b := budget{map[string]int{}, map[string]int{}}
	for _, c := range history {
		if !c.IsRepair() && spends(c, now) {
			b.deleting[c.Spec.Policy.String()]++
		}
	}
	return b
}

func spends(c *api.Cleanup, now time.Time) bool {
	if c.Spec.Evidence != api.Inferred || len(c.Spec.Approved) > 0 {
		return false
	}
	if at := c.Status.LastAttemptAt; at != nil && now.Sub(at.Time) < records.BudgetWindow {
		return true
	}
	if c.Status.Phase == api.Held {
		return c.Status.Reason == api.OverBudget || c.Status.Reason == api.ObserveMode || c.Status.Reason == api.Delayed
	}
	return !c.Finished()
}

func deletes(rulings []judge.Ruling) bool {
	return slices.ContainsFunc(rulings, func(r judge.Ruling) bool {
		return r.Action == decide.Delete || r.Reason == api.ObserveMode || r.Reason == api.Delayed
	})
}

// count adds one trigger. What is only postponed counts too, or a survey that
// saw a part of a mass event would let that part through.
func (b budget) count(fresh, postponed []judge.Ruling) {
	switch {
	case len(postponed) > 0:
		b.deleting[postponed[0].Policy().String()]++
	case deletes(fresh):
		b.deleting[fresh[0].Policy().String()]++
	case len(fresh) > 0:
		b.held[fresh[0].Policy().String()]++
	}
}

// exceeded judges one trigger's findings, once all are counted.
func (b budget) exceeded(rulings []judge.Ruling, triggers int) bool {
	policy := rulings[0].Policy().String()
	count := b.deleting[policy]
	if !deletes(rulings) {
		// What is held for another reason does not block the rest, but must not slip through when that reason ends.
		count += b.held[policy]
	}
	return count > allowance(triggers)
}

// allowance is the number of a policy's triggers that may be cleaned in an hour with no change seen, and as many repaired.
func allowance(triggers int) int { return max(10, triggers/10) }
