package dashboard

import (
	"cmp"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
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

// orphans has much that has no Cleanup, and shows nowhere else.
type orphans struct{ findings }

func loadOrphans(r request) (orphans, error) {
	sweep := r.status.Sweep
	var candidates []listed
	add := func(f *report.Finding, action string) {
		if r.allows("action", action) && r.allows("policy", f.Policy.String()) {
			candidates = append(candidates, listed{f, action})
		}
	}
	for i := range sweep.Orphans {
		add(&sweep.Orphans[i], sweep.Orphans[i].Action)
	}
	for i := range sweep.Undecided {
		add(&sweep.Undecided[i], undecided)
	}
	return orphans{r.findings(remedies.Orphan, candidates, byAction, sweep.Unseen)}, nil
}

func byAction(a, b listed) int {
	if a.action != b.action {
		return slices.Index(actions, a.action) - slices.Index(actions, b.action)
	}
	return compareRefs(&a.Downstream, &b.Downstream)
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
