package dashboard

import (
	"cmp"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

// driftActions are in the order in which they are listed: what needs a person comes first.
var driftActions = []string{"hold", "report", "replace", "repair"}

var driftedView = view[drifted]{
	template: "drifted",
	section:  "Drifted",
	params:   listParams(param{Name: "action", Label: "Action", options: driftActions}),
	load:     loadDrifted,
}

type drifted struct {
	findings
	// Uncompared are the synchronized policies of which nothing can be listed here.
	Uncompared []string `json:"uncompared"`
}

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
	page := drifted{r.findings(remedies.Drifted, candidates, order, r.status.Sweep.Unseen), r.policiesThat(report.Policy.Uncompared)}
	for i := range page.Items {
		r.answerDrift(&page.Items[i])
	}
	return page, nil
}

// answerDrift gives a row the command that shows its drift, and the approval of its Cleanup.
func (r request) answerDrift(row *findingRow) {
	row.Diff = remedies.Diff(row.Policy, cmp.Or(row.Downstream.Home(), row.Trigger.Home()))
	row.Command = cmp.Or(row.Command, row.Diff)
	if row.Action != "hold" {
		return
	}
	if c := r.holding(row.Downstream); c != nil {
		approval := r.release([]*v1alpha1.Cleanup{c})
		if row.Approval = &approval; len(approval.Releases) > 0 {
			row.Command = approval.Command
		}
	}
}

// holding returns the record of drift in which an object can be approved, or nil.
func (r request) holding(object v1alpha1.ObjectRef) *v1alpha1.Cleanup {
	for _, c := range r.cleanups {
		if isDrift(c) && slices.ContainsFunc(c.Releasable(), func(d v1alpha1.DownstreamStatus) bool { return d.UID == object.UID }) {
			return c
		}
	}
	return nil
}

func isDrift(c *v1alpha1.Cleanup) bool { return c.Spec.Reason == v1alpha1.DownstreamDrifted }

// policiesThat returns the keys of those that pass a test and the policy filter.
func (r request) policiesThat(test func(report.Policy) bool) []string {
	var keys []string
	for _, p := range r.status.Policies {
		if test(p) && r.allows("policy", p.Key()) {
			keys = append(keys, p.Key())
		}
	}
	return union(keys, nil)
}

// Needed returns the unseen resources that a policy depends on.
func (d drifted) Needed() []report.Unseen { return needed(d.Unseen) }

// ShowsDiff reports whether the remedy has that command already.
func (row findingRow) ShowsDiff() bool {
	return row.Approval == nil && slices.ContainsFunc(row.Steps, func(s report.Step) bool { return s.Command == row.Diff })
}
