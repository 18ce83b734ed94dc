package webhook

import (
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apply "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	applymeta "k8s.io/client-go/applyconfigurations/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const (
	authorsPath         = "/authors"
	annotationEntryName = "annotations.gpol-reaper.io"
)

// authorEntries bring the three rare updates whose user matters, and which no watch attributes: an
// approval, a user taking our annotation off a downstream, and a change to a namespace that triggers depend on.
func (r Registration) authorEntries(policies []*cel.Policy, live map[string]entry) []*apply.ValidatingWebhookApplyConfiguration {
	if r.Cleanups == "" || r.Gate == nil {
		return nil
	}
	const update = admissionregistrationv1.Update
	hook := func(name, condition, expression string, rules []*apply.RuleWithOperationsApplyConfiguration) *apply.ValidatingWebhookApplyConfiguration {
		return failingOpen(apply.ValidatingWebhook().WithName(name), timeoutSeconds).WithRules(rules...).
			WithNamespaceSelector(applymeta.LabelSelector()).WithObjectSelector(applymeta.LabelSelector()).
			WithMatchConditions(apply.MatchCondition().WithName(condition).WithExpression(expression))
	}
	annotated := func(object string) string {
		return fmt.Sprintf("%s.metadata.?annotations[?%q].hasValue()", object, annotation.Key)
	}

	var namespaces []schema.GroupVersionResource
	reads := namespaceReads(policies)
	if len(reads) > 0 {
		namespaces = append(namespaces, corev1.SchemeGroupVersion.WithResource("namespaces"))
	}
	changed := changeCondition(reads)
	if changed == "" {
		changed = "true"
	}
	return []*apply.ValidatingWebhookApplyConfiguration{
		hook("approvals.gpol-reaper.io", "an-approval", "object.spec.?approved != oldObject.spec.?approved",
			rulesOn([]schema.GroupVersionResource{v1alpha1.GroupVersion.WithResource("cleanups")}, update)).
			WithNamespaceSelector(applymeta.LabelSelector().WithMatchLabels(map[string]string{corev1.LabelMetadataName: r.Cleanups})),
		hook(annotationEntryName, "a-user-removes-the-annotation",
			fmt.Sprintf("%s && !%s && request.userInfo.username != %q", annotated("oldObject"), annotated("object"), r.Gate.User),
			r.Gate.rules(live[annotationEntryName], update)).WithObjectSelector(downstreamsOnly()),
		hook("namespaces.gpol-reaper.io", "a-policy-reads-the-change", changed, rulesOn(namespaces, update)),
	}
}

// namespaceReads leaves out the policies whose only triggers are Namespaces, which the first entry covers.
func namespaceReads(policies []*cel.Policy) (reads [][]string) {
	for _, p := range policies {
		for _, rule := range p.Rules() {
			if p.Synchronized && slices.ContainsFunc(rule.Resources, func(name string) bool { return name != "namespaces" && name != "namespaces/status" }) {
				reads = append(reads, p.NamespaceReads()...)
			}
		}
	}
	return reads
}
