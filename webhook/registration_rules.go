package webhook

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apply "k8s.io/client-go/applyconfigurations/admissionregistration/v1"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

// These keep the configuration within what the API server stores. What is beyond them is left to the watch.
const (
	maxCombinations = 1000
	maxRules        = 1000
)

var plausibleName = regexp.MustCompile(`^(\*|[a-z0-9.-]{0,253})$`)

// triggersOf returns the resources on which a policy's triggers are updated. It leaves
// out the policy's names, selectors and conditions, since each could hide a transition.
func (n Narrowing) triggersOf(p *cel.Policy) []schema.GroupVersionResource {
	var all []schema.GroupVersionResource
	combinations := 0
	for _, rule := range p.Rules() {
		if combinations += len(rule.APIGroups) * len(rule.APIVersions) * len(rule.Resources); combinations > maxCombinations {
			break
		}
		for _, named := range resourcesOf(rule.Rule) {
			base, subresource, _ := strings.Cut(named.Resource, "/")
			if base == "" || named.Version == "" || !plausibleName.MatchString(named.Group) || !plausibleName.MatchString(named.Version) || !plausibleName.MatchString(base) {
				continue
			}
			for _, r := range n.narrow(named.GroupVersion().WithResource(base)) {
				if subresource == "" || subresource == "*" || subresource == "status" {
					all = append(all, r)
				}
				if subresource == "*" || subresource == "status" {
					all = append(all, r.GroupVersion().WithResource(r.Resource+"/status"))
				}
			}
		}
	}
	return all
}

func resourcesOf(rule admissionregistrationv1.Rule) []schema.GroupVersionResource {
	var all []schema.GroupVersionResource
	for _, resource := range rule.Resources {
		for _, group := range rule.APIGroups {
			for _, version := range rule.APIVersions {
				all = append(all, schema.GroupVersionResource{Group: group, Version: version, Resource: resource})
			}
		}
	}
	return all
}

// rulesOn makes one rule per resource, since the API server refuses a wildcard beside a name in one list.
func rulesOn(resources []schema.GroupVersionResource, operations ...admissionregistrationv1.OperationType) []*apply.RuleWithOperationsApplyConfiguration {
	var rules []*apply.RuleWithOperationsApplyConfiguration
	for _, r := range distinct(resources) {
		rules = append(rules, apply.RuleWithOperations().WithOperations(operations...).
			WithAPIGroups(r.Group).WithAPIVersions(r.Version).WithResources(r.Resource).WithScope(admissionregistrationv1.AllScopes))
	}
	return rules
}

func distinct(resources []schema.GroupVersionResource) []schema.GroupVersionResource {
	return slices.Compact(slices.SortedFunc(slices.Values(resources), func(a, b schema.GroupVersionResource) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Resource, b.Resource))
	}))
}
