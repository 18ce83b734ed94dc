package dashboard

import (
	"cmp"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
)

// driftActions are in the order in which they are listed: what needs a person comes first.
var driftActions = []string{"hold", "report", "replace", "repair"}

var driftedView = view[drifted]{
	template: "drifted",
	section:  "Drifted",
	params:   listParams(param{Name: "action", Label: "Action", options: driftActions}),
	load:     loadDrifted,
}

type drifted struct{ findings }

func loadDrifted(r request) (drifted, error) {
	var candidates []listed
	for i := range r.status.Sweep.Drifted {
		if f := &r.status.Sweep.Drifted[i]; r.allows("action", f.Action) && r.allows("policy", f.Policy.String()) {
			candidates = append(candidates, listed{f, f.Action})
		}
	}
	order := func(a, b listed) int {
		return cmp.Or(slices.Index(driftActions, a.action)-slices.Index(driftActions, b.action), compareRefs(&a.Downstream, &b.Downstream))
	}
	return drifted{r.findings(candidates, order, r.status.Sweep.Unseen)}, nil
}

// Needed returns the unseen resources that a policy depends on.
func (d drifted) Needed() []report.Unseen { return needed(d.Unseen) }
