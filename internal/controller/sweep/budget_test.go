package sweep

import (
	"slices"
	"testing"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

func TestBudget(t *testing.T) {
	ruling := func(policy string, action decide.Action) []judge.Ruling {
		return []judge.Ruling{{Decision: decide.Decision{Action: action}, Facts: decide.Facts{Object: &downstream.Object{Subject: downstream.Subject{Policy: policy}}}}}
	}
	done := func(evidence api.Evidence, age time.Duration) []*api.Cleanup {
		return slices.Repeat([]*api.Cleanup{{
			Spec:   api.CleanupSpec{Policy: api.PolicyRef{Name: "p"}, Evidence: evidence},
			Status: api.CleanupStatus{Phase: api.Done, LastAttemptAt: records.At(time.Now().Add(-age))},
		}}, 10)
	}
	for name, c := range map[string]struct {
		history                             []*api.Cleanup
		deleting, held, postponed, triggers int
		deletesOver, holdsOver              bool
	}{
		"ten":                   {deleting: 10},
		"eleven":                {deleting: 11, deletesOver: true, holdsOver: true},
		"a tenth":               {deleting: 20, triggers: 200},
		"more than a tenth":     {deleting: 21, triggers: 200, deletesOver: true, holdsOver: true},
		"spent in this hour":    {history: done(api.Inferred, time.Minute), deleting: 1, deletesOver: true, holdsOver: true},
		"spent long ago":        {history: done(api.Inferred, 2*time.Hour), deleting: 1},
		"witnessed are free":    {history: done(api.Witnessed, time.Minute), deleting: 1},
		"part of a mass event":  {deleting: 3, postponed: 8, deletesOver: true, holdsOver: true},
		"held for other causes": {deleting: 1, held: 50, holdsOver: true},
	} {
		b := newBudget(c.history, time.Now())
		for range c.deleting {
			b.count(ruling("p", decide.Delete), nil)
		}
		for range c.held {
			b.count(ruling("p", decide.Hold), nil)
		}
		for range c.postponed {
			b.count(nil, ruling("p", decide.Keep))
		}
		if b.exceeded(ruling("p", decide.Delete), c.triggers) != c.deletesOver || b.exceeded(ruling("p", decide.Hold), c.triggers) != c.holdsOver {
			t.Errorf("%s: got %+v", name, b)
		}
		if b.exceeded(ruling("other", decide.Delete), 0) {
			t.Errorf("%s: another policy is over its budget", name)
		}
	}
}
