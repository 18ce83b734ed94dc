package dashboard

import (
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

// findings is what the lists of orphans, of drift and of gaps have in common.
type findings struct {
	SweptAt time.Time     `json:"sweptAt,omitzero"`
	Health  report.Health `json:"health"`
	list[findingRow]
	Unseen []report.Unseen `json:"unseen"`
	// Unchecked says which lists may lack a finding, and why.
	Unchecked []report.Unchecked `json:"unchecked"`
	// InHistory counts the Cleanups that a search finds, if it finds nothing here.
	InHistory int `json:"inHistory,omitempty"`
}

type findingRow struct {
	Downstream v1alpha1.ObjectRef `json:"downstream"`
	Policy     string             `json:"policy"`
	Trigger    v1alpha1.ObjectRef `json:"trigger"`
	Action     string             `json:"action"`
	Reason     v1alpha1.Reason    `json:"reason"`
	Message    string             `json:"message"`
	Remedy     string             `json:"remedy"`
	// Fields are the paths in which a drifted object differs.
	Fields []string `json:"fields,omitempty"`
	// Terminating is set if its deletion has begun.
	Terminating bool `json:"terminating,omitempty"`
	// Steps are Remedy in parts. Command is the first of theirs that changes something, or else one that shows more.
	Steps   report.Steps `json:"steps,omitempty"`
	Command string       `json:"command,omitempty"`
	// Diff is the command that shows how a drifted object differs.
	Diff string `json:"diff,omitempty"`
	// Legacy is set if Policy is a ClusterPolicy or Policy, which the Policies page does not have.
	Legacy bool `json:"-"`
	// Approval answers the Cleanup that holds a drifted object.
	Approval *remedy `json:"approval,omitempty"`
}

// listed is a finding, and the action under which a list shows it.
type listed struct {
	*report.Finding
	action string
}

// findings searches and pages the candidates that pass the policy filter.
func (r request) findings(state remedies.State, candidates []listed, order func(a, b listed) int, unseen []report.Unseen) findings {
	row := func(f listed) findingRow { return f.row(r.advisor.For(state, *f.Finding)) }
	found := best(r.search, candidates, func(f listed) subject { return f.describe(r.advisor.For(state, *f.Finding)) }, order)
	f := findings{SweptAt: r.status.Sweep.FinishedAt.UTC(), Health: healthOf(r.status), list: paginate(r.query, found, row), Unseen: orEmpty(unseen)}
	f.Unchecked = r.status.Unchecked()
	if len(found) == 0 && !r.search.empty() {
		f.InHistory = len(best(r.search, r.cleanups, r.describeCleanup, nil))
	}
	return f
}

func (f listed) describe(steps report.Steps) subject {
	texts := []string{f.Policy.String(), f.action, string(f.Reason), f.Message, toDo(steps.String())}
	return subject{[]v1alpha1.ObjectRef{f.Downstream, f.Trigger}, append(texts, f.Fields...)}
}

func (f listed) row(steps report.Steps) findingRow {
	row := findingRow{Downstream: f.Downstream, Policy: f.Policy.String(), Trigger: f.Trigger, Action: f.action, Reason: f.Reason, Message: f.Message, Fields: f.Fields}
	row.Remedy, row.Steps, row.Command, row.Terminating = steps.String(), steps, steps.Command(), f.Terminating
	return row
}
