package webhook

import (
	"cmp"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apply "k8s.io/client-go/applyconfigurations/admissionregistration/v1"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

// rulesFor leaves out names, selectors and conditions, since each could hide a transition.
func rulesFor(policies []*cel.Policy) []*apply.RuleWithOperationsApplyConfiguration {
	var all []schema.GroupVersionResource
	for _, p := range policies {
		for _, rule := range p.Rules() {
			for _, r := range resourcesOf(rule.Rule) {
				base, subresource, _ := strings.Cut(r.Resource, "/")
				if base == "" || r.Version == "" {
					continue
				}
				if subresource == "" || subresource == "*" || subresource == "status" {
					all = append(all, r.GroupVersion().WithResource(base))
				}
				if subresource == "*" || subresource == "status" {
					all = append(all, r.GroupVersion().WithResource(base+"/status"))
				}
			}
		}
	}
	return rulesOn(all, admissionregistrationv1.Update)
}

func resourcesOf(rule admissionregistrationv1.Rule) []schema.GroupVersionResource {
	var all []schema.GroupVersionResource
	for _, group := range rule.APIGroups {
		for _, version := range rule.APIVersions {
			for _, resource := range rule.Resources {
				all = append(all, schema.GroupVersionResource{Group: group, Version: version, Resource: resource})
			}
		}
	}
	return all
}

// rulesOn makes one rule per resource, since the API server refuses a wildcard beside a name in one list.
func rulesOn(resources []schema.GroupVersionResource, operations ...admissionregistrationv1.OperationType) []*apply.RuleWithOperationsApplyConfiguration {
	var rules []*apply.RuleWithOperationsApplyConfiguration
	for _, r := range slices.Compact(slices.SortedFunc(slices.Values(resources), compareResources)) {
		rules = append(rules, apply.RuleWithOperations().WithOperations(operations...).
			WithAPIGroups(r.Group).WithAPIVersions(r.Version).WithResources(r.Resource).WithScope(admissionregistrationv1.AllScopes))
	}
	return rules
}

func compareResources(a, b schema.GroupVersionResource) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Resource, b.Resource))
}
