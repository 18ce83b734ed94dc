package dashboard

import (
	"cmp"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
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
	page := drifted{r.findings(candidates, order, r.status.Sweep.Unseen), r.policiesThat(report.Policy.Uncompared)}
	for i := range page.Items {
		r.answerDrift(&page.Items[i])
	}
	return page, nil
}

// answerDrift gives a row its commands: one to look, and one to mend it if a person can.
func (r request) answerDrift(row *findingRow) {
	namespace := cmp.Or(row.Downstream.Home(), row.Trigger.Home())
	row.Diff = driftCommand("diff", row.Policy, namespace)
	row.Command = row.Diff
	switch row.Reason {
	case v1alpha1.ReportOnly, v1alpha1.UnprovenGeneration, v1alpha1.ChangedBack:
		row.Command = driftCommand("repair", row.Policy, namespace)
	}
	if row.Action != "hold" {
		return
	}
	if c := r.holding(row.Downstream); c != nil {
		approval := r.release([]*v1alpha1.Cleanup{c})
		row.Approval = &approval
		if len(approval.Releases) > 0 {
			row.Command = approval.Command
		}
	}
}

// driftCommand is diff or repair. Their -n takes the objects in a namespace, and those of its triggers.
func driftCommand(verb, policy, namespace string) string {
	words := []string{"gpol-reaper", verb, "--policy", policy}
	if namespace != "" {
		words = append(words, "-n", namespace)
	}
	return shell(words...)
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
