package sweep

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// repairGrace is how long a difference that a change explains is left to Kyverno and to the repair, which read it anyway.
const repairGrace = 10 * time.Second

// Drifts is the part of a survey that looks at contents.
type Drifts struct {
	Judge       *judge.Judge
	Comparisons *judge.Comparisons
	// Mending says what else is known about an object.
	Mending func(*judge.Comparison, *judge.Compared) judge.Mending
	// Repair gets each object that calls for a Cleanup and has none. It is nil for a command, which gives no grace either.
	Repair func(key cel.Key, overBudget bool)
}

// drifted is one that has no Cleanup.
type drifted struct {
	index.Difference
	comparison *judge.Comparison
	object     *judge.Compared
}

// Survey adds to a report. history is every Cleanup.
func (s *Drifts) Survey(ctx context.Context, into *report.Sweep, history []*api.Cleanup) {
	s.Comparisons.Prune()
	differences := s.Judge.Index.Differences()
	if into.Drifted = []report.Finding{}; len(differences) == 0 {
		return
	}
	open, due := map[downstream.Subject][]*api.Cleanup{}, map[*index.Entry][]index.Difference{}
	for _, c := range history {
		if c.Spec.Reason == api.DownstreamDrifted && !c.Finished() {
			open[downstream.SubjectOf(c)] = append(open[downstream.SubjectOf(c)], c)
		}
	}
	// unsure are the policies of which it is not known yet how much has drifted.
	unsure := sets.New[*cel.Policy]()
	for _, d := range differences {
		p, exists := s.Judge.Policies.Set().Get(d.Entry.Policy.Namespace, d.Entry.Policy.Name)
		if !exists || p.Err != nil || !p.Compares(s.Judge.Drift) {
			continue
		}
		if f, recorded := recordedDrift(open[d.Entry.Subject()], d); recorded {
			into.Drifted = append(into.Drifted, f)
		} else if s.due(p, d) {
			due[d.Entry] = append(due[d.Entry], d)
		} else if d.Seen == index.Unseen {
			unsure.Insert(p.Policy)
		}
	}
	s.weigh(into, s.confirm(ctx, into, due), history, unsure)
	report.Sort(into.Drifted)
	report.Sort(into.Undecided)
}

// recordedDrift returns what the leader last made of an object.
func recordedDrift(open []*api.Cleanup, d index.Difference) (report.Finding, bool) {
	c := records.Repairing(open, d.Object.Key)
	if c == nil {
		return report.Finding{}, false
	}
	e := records.EntryOf(c, d.Object.Key)
	if e == nil || len(e.Fields) == 0 || e.Outcome == api.OutcomeRestored || e.Reason == api.NoLongerWanted {
		return report.Finding{}, false
	}
	action := decide.Repair
	switch {
	case e.Outcome == api.OutcomeHeld:
		action = decide.Hold
	case e.Outcome != api.OutcomePending:
		action = decide.Report
	case e.Tried:
		action = decide.Recreate
	}
	return report.Finding{
		Policy: policies.Ref(d.Entry.Policy), Trigger: d.Entry.Trigger(), Downstream: d.Object.Ref(), Fields: e.Fields,
		Action: string(action), Reason: e.Reason, Message: e.Message, Particulars: report.Particulars{Protected: e.Protected},
	}, true
}

func (s *Drifts) due(p policies.Policy, d index.Difference) bool {
	if _, _, known := s.Comparisons.Known(d); known || s.Repair == nil {
		return true
	}
	grace := idleGrace
	if d.Seen == index.Unseen {
		return !s.Judge.Index.Evaluating(p.Policy) || s.Judge.Clock.Since(d.Since) >= repairGrace
	} else if !s.Judge.Observe && p.Drift.Or(s.Judge.Drift) == annotation.DriftRepair {
		grace = repairGrace
	}
	return s.Judge.Clock.Since(d.Since) >= grace
}

// confirm reads what is not on hand. What cannot be compared is undecided, and never passes for right.
func (s *Drifts) confirm(ctx context.Context, into *report.Sweep, due map[*index.Entry][]index.Difference) (found []drifted) {
	var (
		group errgroup.Group
		mu    sync.Mutex
	)
	group.SetLimit(workers)
	for _, differences := range due {
		group.Go(func() error {
			var err error
			for _, d := range differences {
				var c *judge.Comparison
				if err == nil {
					c, err = s.Comparisons.Of(ctx, d)
				}
				reason, doubt := api.SetIncomplete, c.Doubt(d.Object.Key)
				if err != nil {
					reason, doubt = api.ReadFailed, err.Error()
				} else if c.Transient() {
					reason = api.ReadFailed
				}
				mu.Lock()
				if o := c.Find(d.Object.Key); o != nil {
					found = append(found, drifted{d, c, o})
				} else if doubt != "" {
					into.Undecided = append(into.Undecided, report.Finding{
						Policy: policies.Ref(d.Entry.Policy), Trigger: d.Entry.Trigger(), Downstream: d.Object.Ref(),
						Action: string(decide.Keep), Reason: reason, Message: "its contents could not be compared: " + doubt,
					})
				}
				mu.Unlock()
			}
			return nil
		})
	}
	_ = group.Wait()
	return found
}

// weigh holds all that no change explains, if that is more than a policy's budget.
func (s *Drifts) weigh(into *report.Sweep, found []drifted, history []*api.Cleanup, unsure sets.Set[*cel.Policy]) {
	now, spent := s.Judge.Clock.Now(), map[string]sets.Set[string]{}
	spend := func(policy string, trigger api.ObjectRef) {
		if spent[policy] == nil {
			spent[policy] = sets.New[string]()
		}
		spent[policy].Insert(string(trigger.UID))
	}
	for _, c := range history {
		if c.Spec.Reason == api.DownstreamDrifted && spends(c, now) {
			spend(c.Spec.Policy.String(), c.Spec.Trigger)
		}
	}
	for _, f := range found {
		m := s.Mending(f.comparison, f.object)
		if d := s.Judge.Mend(f.comparison, f.object, m); f.Seen == index.Unseen && (d.Action != decide.Report || d.Reason == api.ReportOnly) {
			spend(f.Entry.Policy.Key(), f.comparison.Trigger)
		}
	}
	for _, f := range found {
		p, m := f.Entry.Policy, s.Mending(f.comparison, f.object)
		m.OverBudget = f.Seen == index.Unseen && !m.Witnessed && len(spent[p.Key()]) > allowance(s.Judge.Index.Matches(p))
		d := s.Judge.Mend(f.comparison, f.object, m)
		into.Drifted = append(into.Drifted, f.comparison.Finding(f.object, d))
		counted := f.Seen != index.Unseen || (!unsure.Has(p) && !s.Judge.Index.Evaluating(p) && s.Judge.Index.Watching())
		if s.Repair != nil && d.Action != decide.Report && counted {
			s.Repair(f.Object.Key, m.OverBudget)
		}
	}
}

// stillDrifted leaves out what has come right, or has gone, since the survey.
func stillDrifted(x *index.Index, found []report.Finding) []report.Finding {
	return slices.DeleteFunc(append([]report.Finding{}, found...), func(f report.Finding) bool {
		_, differs := x.Difference(downstream.KeyOf(f.Downstream))
		return !differs
	})
}
