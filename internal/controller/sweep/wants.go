package sweep

import (
	"context"
	"time"

	"k8s.io/utils/clock"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/gaps"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// How long Kyverno has to generate an object before that counts as missing: when it is idle, and while it has requests for the policy.
const idleGrace, busyGrace = 2 * time.Second, 30 * time.Second

// Wants is the part of a survey that looks for gaps.
type Wants struct {
	Finder *gaps.Finder
	// Busy reports whether Kyverno has requests of its own to carry out for a policy.
	Busy func(policy string) bool
	// Backfill gets each missing object that may be generated, once two sweeps in a row have found it.
	Backfill func(report.Finding)
	// Mended gets one at once, when its cause has gone.
	Mended func(report.Finding)
	Clock  clock.PassiveClock

	memory gaps.Memory
	// absent says since when an object has been wanted and not in the inventory. That is zero once it has been looked for.
	absent map[cel.Key]time.Time
	// swept are those that the last sweep found missing.
	swept map[cel.Key]bool
}

func (w *Wants) survey(ctx context.Context, into *report.Sweep, between bool) {
	if !between {
		w.memory.Expire()
	}
	now, before, busy := w.Clock.Now(), w.absent, map[string]bool{}
	w.absent = map[cel.Key]time.Time{}
	found, unseen := w.Finder.Find(ctx, gaps.Search{Memory: &w.memory, Mended: w.Mended, Due: func(p *cel.Policy, key cel.Key) bool {
		since, known := before[key]
		if !known {
			since = now
		}
		if _, asked := busy[p.Key()]; !asked {
			busy[p.Key()] = w.Busy(p.Key())
		}
		if waited := now.Sub(since); (busy[p.Key()] && waited < busyGrace) || (between && waited < idleGrace) {
			w.absent[key] = since
			return false
		}
		w.absent[key] = time.Time{}
		return true
	}})
	into.Gaps, into.Unseen = found, report.MergeUnseen(into.Unseen, unseen)
	if between {
		return
	}
	swept := map[cel.Key]bool{}
	for _, f := range found.Missing {
		key := downstream.KeyOf(f.Downstream)
		if swept[key] = true; w.swept[key] && f.Action == report.Generate {
			w.Backfill(f)
		}
	}
	w.swept = swept
}
