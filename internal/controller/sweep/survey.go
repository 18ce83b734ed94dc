// Package sweep finds the orphans that no event announced.
package sweep

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

const workers = 8

// Survey is one comparison of what exists with what is wanted. It changes nothing.
type Survey struct {
	Report report.Sweep
	// found are the subjects with orphans that call for a Cleanup, and have none.
	found []*finding
	// unsettled are those with an object that could not be judged this time.
	unsettled map[downstream.Subject]bool
}

type finding struct {
	subject    downstream.Subject
	rulings    []judge.Ruling
	overBudget bool
}

// Take surveys the indexes, which must have settled, and confirms each new orphan by live
// read. history is every Cleanup: it holds the approvals and the spent budget.
func Take(ctx context.Context, j *judge.Judge, x *index.Index, history []*api.Cleanup, now time.Time) Survey {
	return take(ctx, &readings{judge: j, now: now}, x, history)
}

func take(ctx context.Context, reads *readings, x *index.Index, history []*api.Cleanup) Survey {
	// Asked first: what ends after this, the rest of the survey will see.
	found := unchecked(reads.judge, x)
	unwanted := x.Unwanted()
	downstreams, owners := x.Count()
	bySubject := map[downstream.Subject][]*api.Cleanup{}
	for _, c := range slices.SortedFunc(slices.Values(history), func(a, b *api.Cleanup) int { return a.Spec.ChangedAt.Compare(b.Spec.ChangedAt.Time) }) {
		if !c.Finished() {
			bySubject[downstream.SubjectOf(c)] = append(bySubject[downstream.SubjectOf(c)], c)
		}
	}
	var (
		survey = Survey{Report: found, unsettled: map[downstream.Subject]bool{}}
		group  errgroup.Group
		mu     sync.Mutex
		budget = newBudget(history, reads.now)
	)
	survey.Report.Downstreams = downstreams
	group.SetLimit(workers)
	for _, subject := range unwanted {
		group.Go(func() error {
			known, fresh, postponed := examine(ctx, reads, subject, bySubject[subject])
			mu.Lock()
			defer mu.Unlock()
			budget.count(fresh, postponed)
			if slices.ContainsFunc(known, judge.Ruling.Transient) {
				survey.unsettled[subject] = true
			}
			if survey.list(known...); len(fresh) > 0 {
				survey.found = append(survey.found, &finding{subject: subject, rulings: fresh})
			}
			return nil
		})
	}
	_ = group.Wait()

	for _, f := range survey.found {
		p := f.rulings[0].Policies[0]
		triggers := x.Matches(p.Policy)
		if p.Namespace == "" {
			// After a bad edit nothing matches, so count who has downstreams too.
			triggers = max(triggers, owners[p.Name])
		}
		f.overBudget = budget.exceeded(f.rulings, triggers)
		for _, r := range f.rulings {
			if f.overBudget {
				r.OverBudget = true
				r.Decision = decide.Decide(r.Facts)
			}
			survey.list(r)
		}
	}
	report.Sort(survey.Report.Orphans)
	report.Sort(survey.Report.Undecided)
	survey.Report.FinishedAt = reads.now
	return survey
}

// unchecked is a report that has no findings yet, and says what a survey cannot see.
func unchecked(j *judge.Judge, x *index.Index) report.Sweep {
	clusterPolicies, _ := x.ClusterPolicies()
	found := report.Sweep{
		Searching: x.Searching(), Unseen: x.Unseen(), ClusterPolicies: clusterPolicies.Generating(),
		Orphans: []report.Finding{}, Undecided: []report.Finding{}, Gaps: report.NoGaps(),
	}
	for _, p := range j.Policies.Set().All {
		if p.Err != nil {
			found.Broken = append(found.Broken, p.Key())
		} else if x.Beginning(p.Policy) {
			found.Evaluating = append(found.Evaluating, p.Key())
		}
	}
	return found
}

func (s *Survey) list(rulings ...judge.Ruling) {
	for _, r := range rulings {
		switch r.Proof {
		case decide.Orphan:
			s.Report.Orphans = append(s.Report.Orphans, r.Finding())
		case decide.Undecided:
			s.Report.Undecided = append(s.Report.Undecided, r.Finding())
		}
	}
}
