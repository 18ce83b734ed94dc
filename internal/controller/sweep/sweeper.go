package sweep

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// maxCopies bounds the objects with copied labels of one namespace that get a Cleanup. The rest are only reported.
const maxCopies = 20

// sighting is an orphan, whatever its UID: Kyverno may create it again between two sweeps.
type sighting struct {
	subject downstream.Subject
	object  cel.Key
}

// Sweeper surveys on every replica, and records on the leader.
type Sweeper struct {
	Judge   *judge.Judge
	Index   *index.Index
	Records *records.Store
	Clock   clock.PassiveClock
	Leading func() bool
	// Witnessed reports a subject whose Cleanup is on its way from a watch.
	Witnessed func(downstream.Subject) bool
	// Wants sweeps for the other differences.
	Wants  *Wants
	Drifts *Drifts

	seen map[sighting]bool
	last atomic.Pointer[report.Sweep]
	asOf atomic.Pointer[time.Time]

	// lost says when a looked-up object last took something from a subject.
	lostMu sync.Mutex
	lost   map[downstream.Subject]time.Time

	// surveying keeps an older survey from replacing a newer one, and guards reads and Wants.
	surveying sync.Mutex
	reads     *readings
}

// Sweep takes a survey, and records the orphans that the one before it found too.
// Only one goroutine may call it.
func (s *Sweeper) Sweep(ctx context.Context, started time.Time) error {
	if err := s.Records.Err(); err != nil {
		// Without the history, the budget would look unspent.
		return errors.Join(errors.New("the Cleanups are not known"), err)
	}
	survey, err := s.survey(ctx, started)
	if err != nil {
		return err
	}
	s.asOf.CompareAndSwap(nil, new(s.Clock.Now()))
	before := s.seen
	s.seen = map[sighting]bool{}
	var failure error
	copies := s.heldCopies()
	for _, f := range survey.found {
		for _, r := range f.rulings {
			s.seen[sighting{f.subject, r.Object.Key}] = true
		}
		f.rulings = slices.DeleteFunc(f.rulings, func(r judge.Ruling) bool { return !before[sighting{f.subject, r.Object.Key}] })
		if len(f.rulings) > 0 && s.Leading() && !s.Witnessed(f.subject) && failure == nil {
			failure = s.record(ctx, f, copies)
		}
	}
	return failure
}

// survey publishes the findings: a sweep's or, with no start, those between two sweeps.
func (s *Sweeper) survey(ctx context.Context, started time.Time) (Survey, error) {
	s.surveying.Lock()
	defer s.surveying.Unlock()
	between, reads := started.IsZero(), &readings{judge: s.Judge, now: s.Clock.Now(), recording: s.Witnessed}
	if between {
		reads.before = s.reads
	}
	history := s.Records.All()
	survey := take(ctx, reads, s.Index, history)
	s.Wants.survey(ctx, &survey.Report, between)
	s.Drifts.Survey(ctx, &survey.Report, history)
	if ctx.Err() != nil {
		return survey, ctx.Err()
	}
	if survey.Report.FinishedAt, survey.Report.Seconds = s.Clock.Now(), s.Clock.Since(started).Seconds(); between {
		survey.Report.FinishedAt, survey.Report.Seconds = s.last.Load().FinishedAt, s.last.Load().Seconds
	}
	s.reads, reads.before = reads, nil
	s.last.Store(new(survey.Report))
	return survey, nil
}

// heldCopies counts, by namespace, the objects with labels that Kyverno did not write which open Cleanups list.
func (s *Sweeper) heldCopies() map[string]int {
	copies := map[string]int{}
	for _, c := range slices.DeleteFunc(s.Records.All(), (*api.Cleanup).Finished) {
		for _, ref := range c.Spec.Downstreams {
			if o := s.Index.Downstream(downstream.KeyOf(ref)); o != nil && o.Origin == downstream.Copied {
				copies[o.Namespace]++
			}
		}
	}
	return copies
}

func (s *Sweeper) record(ctx context.Context, f *finding, copies map[string]int) error {
	first := f.rulings[0]
	spec := api.CleanupSpec{
		Policy: first.Policy(), Trigger: first.Trigger(), Evidence: api.Inferred, ChangedAt: *records.At(s.Clock.Now()), OverBudget: f.overBudget,
	}
	switch {
	case first.First().Trigger.Presence == decide.Gone:
		spec.Reason, spec.Message = api.TriggerDeleted, "the trigger no longer exists"
	case first.First().Verdict.Lapsed():
		spec.Reason, spec.Message, spec.Turned = api.MatchLost, records.Clip(first.First().Verdict.String()), records.Turned(first.First().Verdict)
	default:
		spec.Reason, spec.Message = api.NoLongerGenerated, "the trigger matches, and does not generate these objects"
	}
	parts := []string{"sweep"}
	open := s.Records.Of(f.subject)
	for _, r := range f.rulings {
		// A watch may have got there since the survey began.
		covered := records.Covering(open, r.Object.Key) != nil
		if r.Object.Origin == downstream.Copied && !covered {
			if copies[r.Object.Namespace]++; copies[r.Object.Namespace] > maxCopies {
				continue
			}
		}
		if !covered && s.Index.Downstream(r.Object.Key) != nil && len(spec.Downstreams) < records.MaxDownstreams {
			spec.Downstreams, parts = append(spec.Downstreams, r.Object.Ref()), append(parts, string(r.Object.UID))
		}
	}
	if len(spec.Downstreams) == 0 {
		return nil
	}
	return s.Records.Create(ctx, s.Records.FreeName(records.Name(f.subject.Policy, parts...)), spec, nil)
}

// Report returns the last survey, less the objects that have gone since.
func (s *Sweeper) Report() report.Sweep {
	last := s.last.Load()
	if last == nil {
		return report.Sweep{Orphans: []report.Finding{}, Drifted: []report.Finding{}, Undecided: []report.Finding{}, Unseen: []report.Unseen{}, Gaps: report.NoGaps()}
	}
	current := *last
	current.Orphans = slices.DeleteFunc(slices.Clone(last.Orphans), func(f report.Finding) bool {
		return s.Index.Downstream(downstream.KeyOf(f.Downstream)) == nil
	})
	current.Drifted = stillDrifted(s.Index, last.Drifted)
	// What was generated, adopted or pruned since is no gap any more.
	current.Gaps = last.Without(func(f report.Finding) bool {
		o := s.Index.Labelled(downstream.KeyOf(f.Downstream))
		if f.Action == report.Prune {
			return o == nil
		}
		return o != nil && o.Legacy == nil && o.Subject.Policy == f.Policy.Name
	})
	return current
}
