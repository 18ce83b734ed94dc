// Package sweep finds the orphans that no event announced.
package sweep

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

const workers = 8

// Survey is one comparison of what exists with what is wanted. It changes nothing.
type Survey struct {
	Report report.Sweep
	// found are the subjects with orphans that call for a Cleanup, and have none.
	found []*finding
}

type finding struct {
	subject    downstream.Subject
	rulings    []judge.Ruling
	overBudget bool
}

// Take surveys the indexes, which must have settled, and confirms each orphan by
// live read. history is every Cleanup: it holds the approvals and the spent budget.
func Take(ctx context.Context, j *judge.Judge, history []*api.Cleanup) Survey {
	census := j.Index.Census()
	open := map[downstream.Subject][]*api.Cleanup{}
	for _, c := range history {
		if !c.Finished() && !c.IsRepair() {
			open[downstream.SubjectOf(c)] = append(open[downstream.SubjectOf(c)], c)
		}
	}
	var (
		survey  = Survey{Report: report.Sweep{Downstreams: census.Downstreams, Unseen: j.Index.Unseen()}}
		group   errgroup.Group
		mu      sync.Mutex
		settled []judge.Ruling
		budget  = newBudget(history)
	)
	group.SetLimit(workers)
	for _, subject := range census.Suspects {
		group.Go(func() error {
			known, fresh, postponed := examine(ctx, j, subject, open[subject])
			mu.Lock()
			defer mu.Unlock()
			budget.count(fresh, postponed)
			if settled = append(settled, known...); len(fresh) > 0 {
				survey.found = append(survey.found, &finding{subject: subject, rulings: fresh})
			}
			return nil
		})
	}
	_ = group.Wait()

	for _, f := range survey.found {
		p := f.rulings[0].Policies[0]
		triggers := j.Index.Matches(p.Policy)
		if p.Namespace == "" {
			// After a bad edit nothing matches, so count who has downstreams too.
			triggers = max(triggers, census.Owners[p.Name])
		}
		f.overBudget = budget.exceeded(f.rulings, triggers)
		for _, r := range f.rulings {
			if f.overBudget {
				r.Decision = r.IfOverBudget
			}
			settled = append(settled, r)
		}
	}
	survey.list(settled)
	survey.Report.FinishedAt = time.Now()
	return survey
}

// examine splits a subject's downstreams into those that need no new record, and those
// that do. postponed are likely orphans that could not be confirmed this time.
func examine(ctx context.Context, j *judge.Judge, subject downstream.Subject, open []*api.Cleanup) (known, fresh, postponed []judge.Ruling) {
	covering := func(r judge.Ruling) *api.Cleanup {
		for _, c := range slices.Backward(open) {
			if records.Covers(c, r.Object.Key) {
				return c
			}
		}
		return nil
	}
	cached := j.Cached(judge.Case{Subject: subject})
	rulings := cached
	if slices.ContainsFunc(rulings, func(r judge.Ruling) bool {
		return (r.Action != decide.Keep || r.Transient()) && !held(covering(r), r)
	}) {
		rulings = j.Live(ctx, judge.Case{Subject: subject})
	}
	byRecord := map[*api.Cleanup][]judge.Ruling{}
	for _, r := range rulings {
		switch c := covering(r); {
		case r.Action == decide.Keep && (r.Standing == decide.NoOrphan || !held(c, r)):
			known = append(known, r)
			i := slices.IndexFunc(cached, func(other judge.Ruling) bool { return other.Object.Key == r.Object.Key })
			if c == nil && r.Reason == api.IndexNotReady {
				postponed = append(postponed, r)
			} else if c == nil && r.Transient() && i >= 0 && cached[i].Action != decide.Keep {
				postponed = append(postponed, cached[i])
			}
		case c == nil:
			fresh = append(fresh, r)
		case held(c, r):
			e := records.EntryOf(c, r.Object.Key)
			r.Action, r.Standing, r.Reason, r.Message = decide.Hold, decide.Orphan, e.Reason, e.Message
			known = append(known, r)
		default:
			// The record may add a witness, an approval or a spent budget.
			if byRecord[c] == nil {
				byRecord[c] = j.Live(ctx, records.CaseOf(c, open))
			}
			if i := slices.IndexFunc(byRecord[c], func(other judge.Ruling) bool { return other.Object.Key == r.Object.Key }); i >= 0 {
				known = append(known, byRecord[c][i])
			}
		}
	}
	return known, fresh, postponed
}

// held reports whether a record holds the object for approval, so that a live read would only repeat the reconciler's.
func held(c *api.Cleanup, r judge.Ruling) bool {
	if c == nil {
		return false
	}
	e := records.EntryOf(c, r.Object.Key)
	return e != nil && e.Outcome == api.OutcomeHeld && e.Reason != api.ObserveMode && e.UID == r.Object.UID && !slices.Contains(c.Spec.Approved, e.UID)
}

func (s *Survey) list(rulings []judge.Ruling) {
	s.Report.Orphans, s.Report.Undecided = []report.Finding{}, []report.Finding{}
	for _, r := range rulings {
		f := report.Finding{
			Policy: r.Policy(), Trigger: r.Trigger, Downstream: r.Object.Ref(),
			Action: string(r.Action), Reason: r.Reason, Message: r.Message,
		}
		switch r.Standing {
		case decide.Orphan:
			s.Report.Orphans = append(s.Report.Orphans, f)
		case decide.Undecided:
			s.Report.Undecided = append(s.Report.Undecided, f)
		}
	}
	for _, findings := range [][]report.Finding{s.Report.Orphans, s.Report.Undecided} {
		slices.SortFunc(findings, func(a, b report.Finding) int {
			x, y := a.Downstream, b.Downstream
			return cmp.Or(cmp.Compare(a.Policy.Name, b.Policy.Name), cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Kind, y.Kind), cmp.Compare(x.Name, y.Name))
		})
	}
}
