package dashboard

import (
	"cmp"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

var policiesView = view[list[policyRow]]{
	template: "policies",
	section:  "Policies",
	params: listParams(
		param{Name: "cleaning", Label: "Cleaning", options: names(report.Automatic, report.OnApproval, report.Never, report.CleaningUnknown)},
		param{Name: "drift", Label: "Drift", options: names(annotation.DriftRepair, annotation.DriftReport, annotation.DriftOff)},
	),
	load: loadPolicies,
}

type policyRow struct {
	report.Policy
	// MissingRules are MissingPermissions as rules of a ClusterRole.
	MissingRules []string `json:"missingRules"`
	// WatchRules are those that would let gpol-reaper watch Unwatched.
	WatchRules []string `json:"watchRules,omitempty"`
	// Grant is the remedy for MissingRules.
	Grant remedy `json:"-"`
}

func loadPolicies(r request) (list[policyRow], error) {
	var found []report.Policy
	for _, p := range r.status.Policies {
		if r.allows("policy", p.Key()) && r.allows("cleaning", string(p.Cleaning)) && r.allows("drift", string(p.Drift)) {
			found = append(found, p)
		}
	}
	return paginate(r.query, best(r.search, found, describePolicy, troubledFirst), func(p report.Policy) policyRow {
		row := newPolicyRow(p)
		row.Grant = r.grant(row.MissingRules)
		return row
	}), nil
}

func describePolicy(p report.Policy) subject {
	row := newPolicyRow(p)
	return subject{
		[]v1alpha1.ObjectRef{{Kind: row.Kind(), Namespace: p.Namespace, Name: p.Name}},
		slices.Concat([]string{row.Badge(), p.Delay, p.DriftWhy}, p.Why, p.TriggerResources, p.Unseen, p.Errors, row.MissingRules, row.WatchRules),
	}
}

// Counted reports whether all of the policy's triggers and downstreams could be counted.
func (p policyRow) Counted() bool { return len(p.Unseen) == 0 && p.Cleaning != report.CleaningUnknown }

// Watch is the remedy for WatchRules.
func (p policyRow) Watch() remedy {
	return remedy{Advice: "With these, a change is followed within seconds. Everything else works without them.", Rules: p.WatchRules}
}

func newPolicyRow(p report.Policy) policyRow {
	p.Why, p.TriggerResources = orEmpty(p.Why), orEmpty(p.TriggerResources)
	p.Errors, p.MissingPermissions = orEmpty(p.Errors), orEmpty(p.MissingPermissions)
	row := policyRow{Policy: p, MissingRules: missingRules(p)}
	for _, u := range p.Unwatched {
		row.WatchRules = append(row.WatchRules, u.Needs.Rule())
	}
	return row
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
