package dashboard

import (
	"cmp"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

var policiesView = view[list[policyRow]]{
	template: "policies",
	section:  "Policies",
	params:   listParams(param{Name: "cleaning", Label: "Cleaning", options: names(report.Automatic, report.OnApproval, report.Never, report.CleaningUnknown)}),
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
		if r.allows("policy", p.Key()) && r.allows("cleaning", string(p.Cleaning)) {
			found = append(found, p)
		}
	}
	return paginate(r.query, best(r.search, found, describePolicy, troubledFirst), newPolicyRow), nil
}

func describePolicy(p report.Policy) subject {
	row := newPolicyRow(p)
	return subject{
		[]v1alpha1.ObjectRef{{Kind: row.Kind(), Namespace: p.Namespace, Name: p.Name}},
		slices.Concat([]string{row.Badge(), p.Delay}, p.Why, p.TriggerResources, p.Unseen, p.Errors, row.MissingRules),
	}
}

// Counted reports whether all of the policy's triggers and downstreams could be counted.
func (p policyRow) Counted() bool { return len(p.Unseen) == 0 && p.Cleaning != report.CleaningUnknown }

// Grant is the remedy for MissingRules.
func (p policyRow) Grant() remedy { return grant(p.MissingRules) }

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
