package webhook

import (
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apply "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	applymeta "k8s.io/client-go/applyconfigurations/meta/v1"
)

const (
	holdsEntryName      = "holds.gpol-reaper.io"
	unlabelledEntryName = "unlabelled.gpol-reaper.io"
	// closedManager is not gateManager, for the reason given there: an earlier release writes under that name.
	closedManager = "gpol-reaper-holds"

	labelPrefix = "generate.kyverno.io/"
)

// ClosedScope has the resources whose DELETE by Kyverno is refused unless the gate answers and allows it.
type ClosedScope struct {
	Resources []schema.GroupVersionResource
	// Retain keeps those that are registered too.
	Retain bool
}

func (c ClosedScope) resources(registered entry) []schema.GroupVersionResource {
	if c.Retain {
		return gateable(slices.Concat(c.Resources, registered.resources("")))
	}
	return gateable(slices.Clone(c.Resources))
}

// closedEntries fail closed. A false condition wins over one that fails, so nobody but Kyverno can be refused by them.
func (g GateScope) closedEntries(live map[string]entry) []*apply.ValidatingWebhookApplyConfiguration {
	hook := func(name string, scope ClosedScope) *apply.ValidatingWebhookApplyConfiguration {
		return g.entry(name, live).WithFailurePolicy(admissionregistrationv1.Fail).WithRules(rulesOn(scope.resources(live[name]), admissionregistrationv1.Delete)...)
	}
	if gated := live[gateEntryName].resources(admissionregistrationv1.Delete); g.RetainDeletes {
		// A release before this entry may have gated them.
		g.Holds.Resources = slices.DeleteFunc(slices.Clone(g.Holds.Resources), func(r schema.GroupVersionResource) bool { return !slices.Contains(gated, r) })
	}
	lacks := func(label string) *applymeta.LabelSelectorRequirementApplyConfiguration {
		return applymeta.LabelSelectorRequirement().WithKey(label).WithOperator(metav1.LabelSelectorOpDoesNotExist)
	}
	return []*apply.ValidatingWebhookApplyConfiguration{
		hook(holdsEntryName, g.Holds).WithObjectSelector(downstreamsOnly()).WithMatchConditions(apply.MatchCondition().WithName("no-cluster-policy").
			WithExpression(fmt.Sprintf("!(%q in oldObject.metadata.labels) || %q in oldObject.metadata.labels", labelPrefix+"rule-name", labelPrefix+"trigger-name"))),
		// A clone follows its source for as long as it has source-uid, so stripping the other labels must not save it.
		hook(unlabelledEntryName, g.Unlabelled).WithObjectSelector(applymeta.LabelSelector().WithMatchExpressions(lacks(gatedLabel), lacks(labelPrefix+"source-uid"))),
	}
}
