package webhook

import (
	"maps"
	"reflect"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apply "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	applymeta "k8s.io/client-go/applyconfigurations/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

// chatty are updated all the time, and leader elections wait on them. Only a rule that spells one out gets it.
var chatty = []schema.GroupResource{
	{Group: "coordination.k8s.io", Resource: "leases"}, {Resource: "events"}, {Group: "events.k8s.io", Resource: "events"},
}

// Narrowing is what the first webhook leaves out. Nothing is lost by it: the watch still sees the change.
type Narrowing struct {
	// NamespaceSelector is that of Kyverno's webhooks. One that is not valid is ignored.
	NamespaceSelector *metav1.LabelSelector
	// Namespaces are left out by name.
	Namespaces []string
	// Served are the cluster's resources, or nil if they are not known.
	Served []ServedResource
}

// ServedResource is a resource in one version.
type ServedResource struct {
	schema.GroupVersionResource
	// Filtered says that Kyverno ignores every object of it.
	Filtered bool
}

// CoveredAlike reports whether one policy can take the other's place without a change to the configuration.
func CoveredAlike(a, b *cel.Policy) bool {
	return a == b || (a.Namespace == b.Namespace && a.Admission == b.Admission && a.Synchronized == b.Synchronized &&
		reflect.DeepEqual(a.Rules(), b.Rules()) && reflect.DeepEqual(a.MatchReads(), b.MatchReads()) &&
		reflect.DeepEqual(a.NamespaceReads(), b.NamespaceReads()))
}

// cover says which requests reach the first webhook. CoveredAlike compares all that it reads of a policy.
func (n Narrowing) cover(hook *apply.ValidatingWebhookApplyConfiguration, policies []*cel.Policy) {
	var clusterWide []schema.GroupVersionResource
	tenants := map[string][]schema.GroupVersionResource{}
	var reads [][]string
	for _, p := range policies {
		switch {
		case !p.Admission || slices.Contains(n.Namespaces, p.Namespace):
			continue
		case p.Namespace == "":
			clusterWide = append(clusterWide, n.triggersOf(p)...)
		default:
			tenants[p.Namespace] = append(tenants[p.Namespace], n.triggersOf(p)...)
		}
		reads = append(reads, p.MatchReads()...)
	}
	clusterWide = distinct(clusterWide)
	resources := clusterWide[:min(len(clusterWide), maxRules)]
	// Tenants that cannot be confined are left to the watch.
	all := distinct(slices.Concat(append(slices.Collect(maps.Values(tenants)), clusterWide)...))
	if condition, fits := confinement(clusterWide, tenants); fits && len(all) <= maxRules {
		resources = all
		if condition != "" {
			hook.WithMatchConditions(apply.MatchCondition().WithName("namespaced-policies").WithExpression(condition))
		}
	}
	if condition := changeCondition(reads); condition != "" && len(resources) > 0 {
		hook.WithMatchConditions(apply.MatchCondition().WithName("a-policy-reads-the-change").WithExpression(condition))
	}
	hook.WithRules(rulesOn(resources, admissionregistrationv1.Update)...).WithNamespaceSelector(n.namespaceSelector())
}

// narrow returns what to register for a resource that a rule names. A wildcard
// that reaches something to leave out is replaced by the rest of what it reaches.
func (n Narrowing) narrow(named schema.GroupVersionResource) []schema.GroupVersionResource {
	if named.Group == "*" && named.Resource == "*" {
		return nil
	}
	unwanted := func(r schema.GroupResource) bool {
		return r != named.GroupResource() && reaches(named.GroupResource(), r) && slices.Contains(chatty, r)
	}
	whole := !slices.ContainsFunc(chatty, unwanted)
	var rest []schema.GroupVersionResource
	for _, served := range n.Served {
		switch {
		case !reaches(named.GroupResource(), served.GroupResource()) || (named.Version != "*" && named.Version != served.Version):
		case served.Filtered || unwanted(served.GroupResource()):
			whole = false
		default:
			rest = append(rest, served.GroupVersionResource)
		}
	}
	if whole && (n.Served == nil || len(rest) > 0) {
		return []schema.GroupVersionResource{named}
	}
	return rest
}

func reaches(pattern, r schema.GroupResource) bool {
	return (pattern.Group == "*" || pattern.Group == r.Group) && (pattern.Resource == "*" || pattern.Resource == r.Resource)
}

// namespaceSelector is nil if it would select all, which leaves the field to an installer.
func (n Narrowing) namespaceSelector() *applymeta.LabelSelectorApplyConfiguration {
	selector := applymeta.LabelSelector()
	require := func(key string, operator metav1.LabelSelectorOperator, values []string) {
		selector.WithMatchExpressions(applymeta.LabelSelectorRequirement().WithKey(key).WithOperator(operator).WithValues(values...))
	}
	if _, err := metav1.LabelSelectorAsSelector(n.NamespaceSelector); err == nil && n.NamespaceSelector != nil {
		selector.WithMatchLabels(n.NamespaceSelector.MatchLabels)
		for _, r := range n.NamespaceSelector.MatchExpressions {
			require(r.Key, r.Operator, r.Values)
		}
	}
	if len(n.Namespaces) > 0 {
		require(corev1.LabelMetadataName, metav1.LabelSelectorOpNotIn, slices.Compact(slices.Sorted(slices.Values(n.Namespaces))))
	}
	if len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return nil
	}
	return selector
}
