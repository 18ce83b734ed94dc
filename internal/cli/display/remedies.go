package display

import (
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// fewRemedies is how many different ones are shown for one reason under one policy.
const fewRemedies = 3

// Steps adds a remedy, with each command on a line of its own.
func (p *Page) Steps(steps report.Steps) {
	for _, step := range steps {
		if p.Linef("    %s", step.Text); step.Command != "" {
			p.Linef("      %s", step.Command)
		}
	}
}

// Remedies adds what to do about the findings. Those that have the same remedy share it.
func (p *Page) Remedies(findings []report.Finding) {
	type group struct {
		reason api.Reason
		policy string
	}
	var (
		sharing, shown = map[string]int{}, map[group]int{}
		first          []report.Finding
		omitted        int
	)
	for _, f := range findings {
		if sharing[f.Remedy]++; sharing[f.Remedy] == 1 && f.Remedy != "" && f.Remedy != "Nothing." {
			first = append(first, f)
		}
	}
	for _, f := range first {
		g, others := group{f.Reason, f.Policy.String()}, ""
		if shown[g]++; shown[g] > fewRemedies {
			omitted += sharing[f.Remedy]
			continue
		}
		if n := sharing[f.Remedy] - 1; n > 0 {
			others = " and " + Count(n, "other", "others")
		}
		if f.Downstream.Kind == "" {
			f.Downstream = f.Trigger
		}
		p.Linef("  To do for %s%s (%s):", f.Downstream, others, f.Reason)
		p.Steps(f.Steps)
	}
	if omitted > 0 {
		p.Linef("  For %d more like these, -o yaml has the remedies. Without -n, backfill and repair cover a whole policy: try --dry-run first.", omitted)
	}
}
