package audit

import (
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

// addRemedies comes last, when each finding has its final reason.
func (r *Report) addRemedies(a *remedies.Advisor) {
	for _, orphans := range [][]report.Finding{r.Orphans, r.Escalated, r.Undecided} {
		a.Fill(remedies.Orphan, orphans)
	}
	a.Fill(remedies.Drifted, r.Drifted)
	a.FillGaps(r.Gaps)
	if p := r.Plan; p != nil {
		for _, adopted := range [][]report.Finding{p.Unchanged, p.Changed, p.Uncompared} {
			a.Fill(remedies.Unadopted, adopted)
		}
		a.FillGaps(report.Gaps{Missing: p.Generated, Leftovers: p.Unwanted})
	}
}
