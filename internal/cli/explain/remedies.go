package explain

import (
	"context"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

// addRemedies finds the gaps that concern the object, and gives every finding its remedy.
func (e *Explanation) addRemedies(ctx context.Context, s *snapshot.Snapshot, key cel.Key) {
	var gaps report.Gaps
	if e.Unadopted || e.Legacy != nil || !e.Exists || len(e.Policies) > 0 {
		gaps, _ = s.FindGaps(ctx)
	}
	gaps = gaps.Without(func(f report.Finding) bool {
		return (downstream.KeyOf(f.Downstream) != key && downstream.KeyOf(f.Trigger) != key) || (e.only != "" && f.Policy.String() != e.only)
	})
	a := s.Advisor()
	a.FillGaps(gaps)
	e.Gaps = append([]report.Finding{}, slices.Concat(gaps.Missing, gaps.Unadopted, gaps.Leftovers)...)
	a.Fill(remedies.Orphan, e.Downstreams)
	a.Fill(remedies.Drifted, e.Drifted)
	if d := e.Downstream; d != nil {
		d.Steps = a.For(remedies.Orphan, d.Finding)
		d.Remedy = d.Steps.String()
	}
}

func (e *Explanation) writeGaps(page *display.Page) {
	for _, f := range e.Gaps {
		page.Gap()
		page.Linef("%s, under policy %s (%s): %s", f.Downstream, f.Policy, f.Reason, f.Message)
		writeRemedy(page, f)
	}
}

// writeRemedy follows a table of the finding.
func writeRemedy(page *display.Page, f report.Finding) {
	if len(f.Steps) == 1 && f.Steps[0].Command == "" {
		page.Linef("  To do: %s", f.Remedy)
	} else if len(f.Steps) > 0 {
		page.Linef("  To do:")
		page.Steps(f.Steps)
	}
}
