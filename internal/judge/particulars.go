package judge

import (
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
)

// particulars are what the ruling's remedy depends on.
func (r Ruling) particulars() report.Particulars {
	p, reason := report.Particulars{Protected: r.Protected}, r.Reason
	if reason == v1alpha1.PolicyGone && r.By != decide.Prune {
		// The remedy is prune, unless the table would stop that.
		pruning := r.Facts
		pruning.By, pruning.Named = decide.Prune, true
		if d := decide.Decide(pruning); d.Action != decide.Delete && d.Proof == decide.Orphan {
			p.PruneSkips, reason = d.Reason, d.Reason
		}
	}
	if reason == v1alpha1.CleanupOff {
		p.KeptBy = decide.KeptBy(r.Facts)
	}
	return p
}
