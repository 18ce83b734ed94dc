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

	"github.com/gpol-reaper/gpol-reaper/cel"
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

// applyOwn writes the entries that no installer declares, whole, with the address and the CA bundle of the first.
func (r Registration) applyOwn(ctx context.Context, api client.AdmissionregistrationV1Interface, live configuration, policies []*cel.Policy) error {
	first := live.entries[webhookName].address
	hooks := []*apply.ValidatingWebhookApplyConfiguration{
		failingOpen(apply.ValidatingWebhook().WithName(gateEntryName), gateEntryTimeout).WithClientConfig(beside(first, gateEntryPath)).
			WithRules(r.Gate.rules(live.entries[gateEntryName].rules, r.Gate.Operations...)...).
			WithNamespaceSelector(applymeta.LabelSelector()).WithObjectSelector(downstreamsOnly()).
			WithMatchConditions(apply.MatchCondition().WithName("only-kyverno").WithExpression("request.userInfo.username == " + strconv.Quote(r.Gate.User))),
	}
	for _, hook := range r.authorEntries(policies, live.entries) {
		hooks = append(hooks, hook.WithClientConfig(beside(first, authorsPath)))
	}
	// An entry is emptied and never removed, since others may own fields of it.
	hooks = slices.DeleteFunc(hooks, func(hook *apply.ValidatingWebhookApplyConfiguration) bool {
		_, exists := live.entries[*hook.Name]
		return !exists && len(hook.Rules) == 0
	})
	if len(hooks) == 0 {
		return nil
	}
	// The version keeps a stale CA bundle, or a stale list of resources, from being written back.
	_, err := r.patch(ctx, api, gateManager, apply.ValidatingWebhookConfiguration(ConfigurationName).WithResourceVersion(live.version).WithWebhooks(hooks...))
	return err
}

func downstreamsOnly() *applymeta.LabelSelectorApplyConfiguration {
	return applymeta.LabelSelector().WithMatchExpressions(applymeta.LabelSelectorRequirement().WithKey(gatedLabel).WithOperator(metav1.LabelSelectorOpExists))
}

func (g GateScope) rules(registered []admissionregistrationv1.RuleWithOperations, operations ...admissionregistrationv1.OperationType) []*apply.RuleWithOperationsApplyConfiguration {
	if len(operations) == 0 {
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
	}), operations...)
}

func beside(first admissionregistrationv1.WebhookClientConfig, path string) *apply.WebhookClientConfigApplyConfiguration {
	moved := func(address *string) string {
		if address == nil {
			return path
		}
		base := strings.TrimSuffix(*address, "/")
		return strings.TrimSuffix(strings.TrimSuffix(base, validatePath), mutatePath) + path
	}
	address := apply.WebhookClientConfig().WithCABundle(first.CABundle...)
	if first.Service == nil {
		return address.WithURL(moved(first.URL))
	}
	service := apply.ServiceReference().WithNamespace(first.Service.Namespace).WithName(first.Service.Name).WithPath(moved(first.Service.Path))
	service.Port = first.Service.Port
	return address.WithService(service)
}
