package dashboard

import (
	"cmp"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// findings is what the lists of orphans, of drift and of gaps have in common.
type findings struct {
	SweptAt time.Time     `json:"sweptAt,omitzero"`
	Health  report.Health `json:"health"`
	list[findingRow]
	Unseen []report.Unseen `json:"unseen"`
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
	// Command is what a person can run about it.
	Command string `json:"command,omitempty"`
	// Diff is the command that shows how a drifted object differs.
	Diff string `json:"diff,omitempty"`
	// Approval answers the Cleanup that holds a drifted object.
	Approval *remedy `json:"approval,omitempty"`
}

// listed is a finding, and the action under which a list shows it.
type listed struct {
	*report.Finding
	action string
}

// findings searches and pages the candidates that pass the policy filter.
func (r request) findings(candidates []listed, order func(a, b listed) int, unseen []report.Unseen) findings {
	found := best(r.search, candidates, listed.describe, order)
	f := findings{SweptAt: r.status.Sweep.FinishedAt.UTC(), Health: healthOf(r.status), list: paginate(r.query, found, listed.row), Unseen: orEmpty(unseen)}
	if len(found) == 0 && !r.search.empty() {
		f.InHistory = len(best(r.search, r.cleanups, describeCleanup, nil))
	}
	return f
}

func (f listed) remedy() string { return cmp.Or(f.Remedy, f.Reason.Remedy()) }

func (f listed) describe() subject {
	texts := []string{f.Policy.String(), f.action, string(f.Reason), f.Message, toDo(f.remedy())}
	return subject{[]v1alpha1.ObjectRef{f.Downstream, f.Trigger}, append(texts, f.Fields...)}
}

func (f listed) row() findingRow {
	row := findingRow{Downstream: f.Downstream, Policy: f.Policy.String(), Trigger: f.Trigger, Action: f.action, Reason: f.Reason, Message: f.Message, Remedy: f.remedy(), Fields: f.Fields}
	switch {
	case f.Reason == v1alpha1.Unlabelled:
		row.Command = shell(append([]string{"gpol-reaper", "adopt", "--policy", row.Policy}, target(f.Downstream)...)...)
	case f.Action == report.Backfill:
		// It does not ask first, as the others do.
		row.Command = shell("gpol-reaper", "backfill", "--dry-run", "--policy", row.Policy)
	case f.Action == report.Adopt, f.Action == report.Prune:
		row.Command = shell("gpol-reaper", f.Action, "--policy", row.Policy)
	case f.Reason == v1alpha1.PolicyGone && f.Action == "keep":
		row.Command = shell("gpol-reaper", "prune", "--policy", row.Policy)
	case f.action == undecided:
		row.Command = explain(f.Downstream)
	}
	return row
}
