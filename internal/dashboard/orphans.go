package dashboard

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const undecided = "undecided"

// actions are in the order in which they are listed.
var actions = []string{"hold", "delete", "keep", undecided}

var orphansView = view[orphans]{
	template: "orphans",
	section:  "Orphans",
	params:   listParams(param{Name: "action", Label: "Action", options: actions}),
	load:     loadOrphans,
}

// orphans is what the last sweep found. Much of it has no Cleanup, and shows nowhere else.
type orphans struct {
	SweptAt time.Time `json:"sweptAt,omitzero"`
	list[findingRow]
	Unseen []report.Unseen `json:"unseen"`
}

type findingRow struct {
	Downstream v1alpha1.ObjectRef `json:"downstream"`
	Policy     string             `json:"policy"`
	Trigger    v1alpha1.ObjectRef `json:"trigger"`
	Action     string             `json:"action"`
	Reason     v1alpha1.Reason    `json:"reason"`
	Message    string             `json:"message"`
	// Command is what a person can run about it.
	Command string `json:"command,omitempty"`
}

func newFindingRow(f report.Finding) findingRow {
	row := findingRow{Downstream: f.Downstream, Policy: f.Policy.String(), Trigger: f.Trigger, Action: f.Action, Reason: f.Reason, Message: f.Message}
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
	}
	return row
}

func (q query) findsFinding(f *report.Finding) bool {
	return q.allows("policy", f.Policy.String()) && q.finds(func() []string {
		return []string{f.Downstream.String(), f.Policy.String(), f.Trigger.String(), string(f.Reason), f.Message}
	})
}

type ranked struct {
	*report.Finding
	// rank is an index into actions.
	rank int
}

func loadOrphans(r request) (orphans, error) {
	sweep := r.status.Sweep
	var found []ranked
	add := func(f *report.Finding, action string) {
		if r.allows("action", action) && r.findsFinding(f) {
			found = append(found, ranked{f, slices.Index(actions, action)})
		}
	}
	for i := range sweep.Orphans {
		add(&sweep.Orphans[i], sweep.Orphans[i].Action)
	}
	for i := range sweep.Undecided {
		add(&sweep.Undecided[i], undecided)
	}
	slices.SortFunc(found, func(a, b ranked) int {
		if a.rank != b.rank {
			return a.rank - b.rank
		}
		return compareRefs(&a.Downstream, &b.Downstream)
	})
	rows := paginate(r.query, found, func(f ranked) findingRow {
		row := newFindingRow(*f.Finding)
		if f.rank == slices.Index(actions, undecided) {
			row.Action = undecided
		}
		return row
	})
	return orphans{sweep.FinishedAt.UTC(), rows, orEmpty(sweep.Unseen)}, nil
}

func compareRefs(a, b *v1alpha1.ObjectRef) int {
	if order := cmp.Compare(a.Namespace, b.Namespace); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.APIVersion, b.APIVersion))
}

// Needed returns the unseen resources that a policy depends on.
func (o orphans) Needed() []report.Unseen { return needed(o.Unseen) }

// Unneeded returns the names of the others.
func (o orphans) Unneeded() (resources []string) {
	for _, u := range o.Unseen {
		if !u.Needed {
			resources = append(resources, u.Resource)
		}
	}
	return resources
}

func needed(unseen []report.Unseen) []report.Unseen {
	return orEmpty(slices.DeleteFunc(slices.Clone(unseen), func(u report.Unseen) bool { return !u.Needed }))
}
