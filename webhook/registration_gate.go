package webhook

import (
	"context"
	"slices"
	"strconv"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apply "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	applymeta "k8s.io/client-go/applyconfigurations/meta/v1"
	client "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
)

const (
	gateEntryName = "gate.gpol-reaper.io"
	gateEntryPath = "/gate"
	// gateManager is not the first entry's manager. A release that knows no gate would drop its
	// fields, and what a CA injector co-owns would be left as an invalid entry.
	gateManager      = "gpol-reaper-gate"
	gateEntryTimeout = 3
	gatedLabel       = "generate.kyverno.io/policy-name"
)

// updateRequests can carry the label too, and Kyverno does nothing without them.
var updateRequests = schema.GroupResource{Group: "kyverno.io", Resource: "updaterequests"}

// GateScope says which requests reach the gate.
type GateScope struct {
	// User is Kyverno's background account. Nobody else reaches the gate.
	User       string
	Operations []admissionregistrationv1.OperationType
	// Resources are those of the downstreams, in each served version.
	Resources []schema.GroupVersionResource
	// Partial says that there may be more, so those that are registered stay.
	Partial bool
}

// applyGate writes the second entry whole, with the address and the CA bundle of the first.
func (r Registration) applyGate(ctx context.Context, api client.AdmissionregistrationV1Interface, live configuration) error {
	registered, exists := live.entries[gateEntryName]
	rules := r.Gate.rules(registered.rules)
	// An entry is emptied and never removed, since others may own fields of it.
	if !exists && len(rules) == 0 {
		return nil
	}
	hook := failingOpen(apply.ValidatingWebhook().WithName(gateEntryName), gateEntryTimeout).
		WithClientConfig(gateAddress(live.entries[webhookName].address)).WithRules(rules...).
		WithNamespaceSelector(applymeta.LabelSelector()).
		WithObjectSelector(applymeta.LabelSelector().WithMatchExpressions(
			applymeta.LabelSelectorRequirement().WithKey(gatedLabel).WithOperator(metav1.LabelSelectorOpExists))).
		WithMatchConditions(apply.MatchCondition().WithName("only-kyverno").
			WithExpression("request.userInfo.username == " + strconv.Quote(r.Gate.User)))
	// The version keeps a stale CA bundle, or a stale list of resources, from being written back.
	_, err := r.patch(ctx, api, gateManager, apply.ValidatingWebhookConfiguration(ConfigurationName).WithResourceVersion(live.version).WithWebhooks(hook))
	return err
}

func (g GateScope) rules(registered []admissionregistrationv1.RuleWithOperations) []*apply.RuleWithOperationsApplyConfiguration {
	if len(g.Operations) == 0 {
		return nil
	}
	resources := slices.Clone(g.Resources)
	if g.Partial {
		for _, rule := range registered {
			resources = append(resources, resourcesOf(rule.Rule)...)
		}
	}
	return rulesOn(slices.DeleteFunc(resources, func(r schema.GroupVersionResource) bool {
		return r.GroupResource() == updateRequests || strings.ContainsAny(r.Group+r.Version+r.Resource, "*/")
	}), g.Operations...)
}

func gateAddress(first admissionregistrationv1.WebhookClientConfig) *apply.WebhookClientConfigApplyConfiguration {
	beside := func(address *string) string {
		if address == nil {
			return gateEntryPath
		}
		base := strings.TrimSuffix(*address, "/")
		return strings.TrimSuffix(strings.TrimSuffix(base, validatePath), mutatePath) + gateEntryPath
	}
	address := apply.WebhookClientConfig().WithCABundle(first.CABundle...)
	if first.Service == nil {
		return address.WithURL(beside(first.URL))
	}
	service := apply.ServiceReference().WithNamespace(first.Service.Namespace).WithName(first.Service.Name).WithPath(beside(first.Service.Path))
	service.Port = first.Service.Port
	return address.WithService(service)
}
