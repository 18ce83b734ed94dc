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
	gatedLabel       = labelPrefix + "policy-name"
)

// updateRequests can carry the label too, and Kyverno does nothing without them.
var updateRequests = schema.GroupResource{Group: "kyverno.io", Resource: "updaterequests"}

// GateScope says which requests reach the gate.
type GateScope struct {
	// User is Kyverno's background account. Nobody else reaches the gate.
	User string
	// RetainUser prefers the account that is registered, if there is one.
	RetainUser bool
	Operations []admissionregistrationv1.OperationType
	// Resources are those of the downstreams, in each served version.
	Resources []schema.GroupVersionResource
	// Partial says that there may be more, so those that are registered stay.
	Partial bool
	// RetainDeletes, without Operations, keeps the DELETEs that are registered, and has Holds add no others.
	RetainDeletes bool
	// Holds is for downstreams, and Unlabelled for objects without Kyverno's labels.
	Holds, Unlabelled ClosedScope
}

// applyOwn writes the entries that no installer declares, whole, with the address and the CA bundle of the first.
func (r Registration) applyOwn(ctx context.Context, api client.AdmissionregistrationV1Interface, live configuration, policies []*cel.Policy) error {
	// These come first: the gate's entry leaves their DELETEs to them.
	live, err := r.applyEntries(ctx, api, closedManager, live, r.Gate.closedEntries(live.entries))
	if err != nil {
		return err
	}
	hooks := []*apply.ValidatingWebhookApplyConfiguration{
		r.Gate.entry(gateEntryName, live.entries).WithObjectSelector(downstreamsOnly()).WithRules(r.Gate.openRules(live.entries)...),
	}
	for _, hook := range r.authorEntries(policies, live.entries) {
		hooks = append(hooks, hook.WithClientConfig(beside(live.entries[webhookName].address, authorsPath)))
	}
	_, err = r.applyEntries(ctx, api, gateManager, live, hooks)
	return err
}

func (g GateScope) entry(name string, live map[string]entry) *apply.ValidatingWebhookApplyConfiguration {
	onlyKyverno := apply.MatchCondition().WithName("only-kyverno").WithExpression("request.userInfo.username == " + strconv.Quote(g.User))
	for _, registered := range live[gateEntryName].conditions {
		if g.RetainUser && registered.Name == *onlyKyverno.Name {
			onlyKyverno.WithExpression(registered.Expression)
		}
	}
	return failingOpen(apply.ValidatingWebhook().WithName(name), gateEntryTimeout).WithClientConfig(beside(live[webhookName].address, gateEntryPath)).
		WithNamespaceSelector(applymeta.LabelSelector()).WithMatchConditions(onlyKyverno)
}

func (r Registration) applyEntries(ctx context.Context, api client.AdmissionregistrationV1Interface, manager string, live configuration,
	hooks []*apply.ValidatingWebhookApplyConfiguration) (configuration, error) {
	// An entry is emptied and never removed, since others may own fields of it.
	hooks = slices.DeleteFunc(hooks, func(hook *apply.ValidatingWebhookApplyConfiguration) bool {
		_, exists := live.entries[*hook.Name]
		return !exists && len(hook.Rules) == 0
	})
	if len(hooks) == 0 {
		return live, nil
	}
	// The version keeps a stale CA bundle, or a stale list of resources, from being written back.
	return r.patch(ctx, api, manager, apply.ValidatingWebhookConfiguration(ConfigurationName).WithResourceVersion(live.version).WithWebhooks(hooks...))
}

func downstreamsOnly() *applymeta.LabelSelectorApplyConfiguration {
	return applymeta.LabelSelector().WithMatchExpressions(applymeta.LabelSelectorRequirement().WithKey(gatedLabel).WithOperator(metav1.LabelSelectorOpExists))
}

// openRules are those of the entry that fails open.
func (g GateScope) openRules(live map[string]entry) []*apply.RuleWithOperationsApplyConfiguration {
	const remove = admissionregistrationv1.Delete
	rules, closed := g.rules(live[gateEntryName], g.Operations...), live[holdsEntryName].resources(remove)
	if len(g.Operations) == 0 && g.RetainDeletes {
		rules = rulesOn(live[gateEntryName].resources(remove), remove)
	}
	return slices.DeleteFunc(rules, func(rule *apply.RuleWithOperationsApplyConfiguration) bool {
		if slices.Contains(closed, schema.GroupVersionResource{Group: rule.APIGroups[0], Version: rule.APIVersions[0], Resource: rule.Resources[0]}) {
			rule.Operations = slices.DeleteFunc(rule.Operations, func(o admissionregistrationv1.OperationType) bool { return o == remove })
		}
		return len(rule.Operations) == 0
	})
}

func (g GateScope) rules(registered entry, operations ...admissionregistrationv1.OperationType) []*apply.RuleWithOperationsApplyConfiguration {
	if len(operations) == 0 {
		return nil
	}
	return rulesOn(ClosedScope{g.Resources, g.Partial}.resources(registered), operations...)
}

func gateable(resources []schema.GroupVersionResource) []schema.GroupVersionResource {
	return slices.DeleteFunc(resources, func(r schema.GroupVersionResource) bool {
		return r.GroupResource() == updateRequests || strings.ContainsAny(r.Group+r.Version+r.Resource, "*/")
	})
}

// resources returns those that are registered for an operation, or with "" for any.
func (e entry) resources(operation admissionregistrationv1.OperationType) (all []schema.GroupVersionResource) {
	for _, rule := range e.rules {
		if operation == "" || slices.Contains(rule.Operations, operation) {
			all = append(all, resourcesOf(rule.Rule)...)
		}
	}
	return all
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
