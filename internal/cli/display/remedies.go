package display

import "github.com/gpol-reaper/gpol-reaper/internal/api/report"

// Remedies adds what to do about each reason among the findings, once.
func (p *Page) Remedies(findings []report.Finding) {
	said := map[string]bool{"": true, "Nothing.": true}
	for _, f := range findings {
		if line := string(f.Reason) + ": " + f.Remedy; !said[line] && !said[f.Remedy] {
			said[line] = true
			p.Linef("  %s", line)
		}
	}
}
