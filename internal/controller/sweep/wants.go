package sweep

import (
	"context"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/gaps"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// Wants is the part of the sweep that looks for gaps.
type Wants struct {
	Finder *gaps.Finder
	// Busy reports whether Kyverno has requests of its own to carry out for a policy.
	Busy func(policy string) bool
	// Backfill gets each missing object that may be generated, once two sweeps in a row have found it.
	Backfill func(report.Finding)

	seen map[cel.Key]bool
}

func (w *Wants) sweep(ctx context.Context, into *report.Sweep) {
	found, unseen := w.Finder.Find(ctx, nil)
	before, busy := w.seen, map[string]bool{}
	w.seen = map[cel.Key]bool{}
	found.Missing = slices.DeleteFunc(found.Missing, func(f report.Finding) bool {
		key, policy := downstream.KeyOf(f.Downstream), f.Policy.String()
		if w.seen[key] = true; before[key] && f.Action == report.Generate {
			w.Backfill(f)
		}
		if _, asked := busy[policy]; !asked {
			busy[policy] = w.Busy(policy)
		}
		// Kyverno may be just about to generate it.
		return !before[key] && busy[policy]
	})
	into.Gaps, into.Unseen = found, report.MergeUnseen(into.Unseen, unseen)
}
