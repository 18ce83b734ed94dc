package dashboard

import (
	"cmp"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
)

var policiesView = view[list[policyRow]]{
	template: "policies",
	section:  "Policies",
	params:   listParams(param{Name: "cleaning", Label: "Cleaning", options: names(report.Automatic, report.OnApproval, report.Never)}),
	load:     loadPolicies,
}

type policyRow struct {
	report.Policy
	// MissingRules are MissingPermissions as rules of a ClusterRole.
	MissingRules []string `json:"missingRules"`
}

func loadPolicies(r request) (list[policyRow], error) {
	var found []report.Policy
	for _, p := range r.status.Policies {
		if r.allows("policy", p.Key()) && r.allows("cleaning", string(p.Cleaning)) &&
			r.finds(func() []string { return slices.Concat([]string{p.Key()}, p.Why, p.TriggerResources, p.Errors) }) {
			found = append(found, p)
		}
	}
	slices.SortFunc(found, troubledFirst)
	return paginate(r.query, found, newPolicyRow), nil
}

func newPolicyRow(p report.Policy) policyRow {
	p.Why, p.TriggerResources = orEmpty(p.Why), orEmpty(p.TriggerResources)
	p.Errors, p.MissingPermissions = orEmpty(p.Errors), orEmpty(p.MissingPermissions)
	return policyRow{p, missingRules(p)}
}

func missingRules(p report.Policy) []string {
	rules := []string{}
	for _, permission := range p.MissingPermissions {
		rules = append(rules, permission.Rule())
	}
	return rules
}

func troubled(p report.Policy) bool { return len(p.Errors)+len(p.MissingPermissions) > 0 }

func troubledFirst(a, b report.Policy) int {
	switch {
	case troubled(a) == troubled(b):
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	case troubled(a):
		return -1
	default:
		return 1
	}
}
