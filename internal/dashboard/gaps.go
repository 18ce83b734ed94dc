package dashboard

import (
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

// gapList is one of the three differences other than orphans.
type gapList struct {
	Path, Title, Meaning string
	state                remedies.State
	of                   func(report.Gaps) []report.Finding
}

var gapLists = []gapList{
	{"/missing", "Missing", "Objects that a trigger wants, and that do not exist.", remedies.Missing, func(g report.Gaps) []report.Finding { return g.Missing }},
	{"/unadopted", "Unadopted", "Wanted objects that exist, and are not their policy's. It neither updates nor removes them.", remedies.Unadopted, func(g report.Gaps) []report.Finding { return g.Unadopted }},
	{"/leftovers", "Left over", "Objects of deleted ClusterPolicies and Policies that no policy wants.", remedies.Leftover, func(g report.Gaps) []report.Finding { return g.Leftovers }},
}

// Name is the list's in a report.
func (l gapList) Name() report.List { return report.List(l.Path[1:]) }

// Count is the length of the list.
func (l gapList) Count(status report.Status) int { return len(l.of(status.Sweep.Gaps)) }

type gaps struct {
	findings
	// Unevaluated are triggers that may lack anything.
	Unevaluated *top[findingRow] `json:"unevaluated,omitempty"`
	Shown       gapList          `json:"-"`
}

// Lists are the tabs of the page.
func (gaps) Lists() []gapList { return gapLists }

func (l gapList) view() view[gaps] {
	return view[gaps]{template: "gaps", section: "Missing", params: listParams(), load: func(r request) (gaps, error) {
		var candidates []listed
		all := l.of(r.status.Sweep.Gaps)
		for i := range all {
			if r.allows("policy", all[i].Policy.String()) {
				candidates = append(candidates, listed{&all[i], all[i].Action})
			}
		}
		var unseen []report.Unseen
		for _, u := range r.status.Sweep.Unseen {
			if u.Needed || u.Legacy {
				unseen = append(unseen, u)
			}
		}
		page := gaps{findings: r.findings(l.state, candidates, nil, unseen), Shown: l}
		for i := range page.Items {
			page.Items[i].Legacy = l.state == remedies.Leftover
		}
		if failing := r.status.Sweep.Unevaluated; len(failing) > 0 {
			page.Unevaluated = new(topOf(failing, shownProblems, func(f report.Finding) findingRow {
				return listed{&f, f.Action}.row(r.advisor.For(remedies.Missing, f))
			}))
		}
		return page, nil
	}}
}
