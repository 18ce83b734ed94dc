package webhook

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	apply "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	client "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

// ConfigurationName is the name of the webhook configuration.
const ConfigurationName = "gpol-reaper"

const (
	webhookName    = "transitions.gpol-reaper.io"
	validatePath   = "/validate"
	mutatePath     = "/mutate"
	timeoutSeconds = 2
)

// Registration says how the API server reaches the handler.
type Registration struct {
	// Mutating registers a mutating webhook, which still never patches.
	Mutating bool
	// URL is a base URL. Without it, Service is used, on port 443.
	URL     string
	Service types.NamespacedName
	// Preinstalled leaves the configuration to an installer, except for its rules and the CA bundle.
	Preinstalled bool
}

// Apply makes the configuration cover UPDATE on every trigger kind of the policies.
// An empty caBundle leaves that field to whoever injects it.
func (r Registration) Apply(ctx context.Context, api client.AdmissionregistrationV1Interface, policies []*cel.Policy, caBundle []byte) error {
	kind, path := "ValidatingWebhookConfiguration", validatePath
	if r.Mutating {
		kind, path = "MutatingWebhookConfiguration", mutatePath
	}
	// The two kinds have these fields in common.
	hook := apply.ValidatingWebhook().WithName(webhookName).WithRules(rulesFor(policies)...)
	target := apply.WebhookClientConfig().WithCABundle(caBundle...)
	if !r.Preinstalled {
		if r.URL != "" {
			target.WithURL(strings.TrimSuffix(r.URL, "/") + path)
		} else {
			target.WithService(apply.ServiceReference().WithNamespace(r.Service.Namespace).WithName(r.Service.Name).WithPath(path))
		}
		hook.WithAdmissionReviewVersions("v1").WithTimeoutSeconds(timeoutSeconds).
			WithFailurePolicy(admissionregistrationv1.Ignore).WithMatchPolicy(admissionregistrationv1.Equivalent).
			WithSideEffects(admissionregistrationv1.SideEffectClassNoneOnDryRun)
	}
	if !r.Preinstalled || len(caBundle) > 0 {
		hook.WithClientConfig(target)
	}
	body, err := json.Marshal(apply.ValidatingWebhookConfiguration(ConfigurationName).WithKind(kind).WithWebhooks(hook))
	if err != nil {
		return err
	}
	force := true
	options := metav1.PatchOptions{FieldManager: "gpol-reaper", Force: &force}
	if r.Mutating {
		_, err = api.MutatingWebhookConfigurations().Patch(ctx, ConfigurationName, types.ApplyPatchType, body, options)
	} else {
		_, err = api.ValidatingWebhookConfigurations().Patch(ctx, ConfigurationName, types.ApplyPatchType, body, options)
	}
	if err != nil {
		return fmt.Errorf("applying %s %s: %w", kind, ConfigurationName, err)
	}
	if r.Preinstalled {
		return nil
	}
	return r.removeOtherKind(ctx, api)
}

// removeOtherKind takes away what an earlier run registered under the other type.
func (r Registration) removeOtherKind(ctx context.Context, api client.AdmissionregistrationV1Interface) error {
	remove := api.MutatingWebhookConfigurations().Delete
	if r.Mutating {
		remove = api.ValidatingWebhookConfigurations().Delete
	}
	if err := remove(ctx, ConfigurationName, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return fmt.Errorf("removing the webhook configuration of the other type: %w", err)
	}
	return nil
}

// rulesFor leaves out names, selectors and conditions, since each could hide a
// transition. It makes one rule per resource, so that no policy, however odd its
// rules, makes the configuration invalid.
func rulesFor(policies []*cel.Policy) []*apply.RuleWithOperationsApplyConfiguration {
	unique := map[[3]string]bool{}
	for _, p := range policies {
		for _, rule := range p.Rules() {
			for _, group := range rule.APIGroups {
				for _, version := range rule.APIVersions {
					for _, resource := range rule.Resources {
						base, subresource, _ := strings.Cut(resource, "/")
						if base == "" || version == "" {
							continue
						}
						if subresource == "" || subresource == "*" || subresource == "status" {
							unique[[3]string{group, version, base}] = true
						}
						if subresource == "*" || subresource == "status" {
							unique[[3]string{group, version, base + "/status"}] = true
						}
					}
				}
			}
		}
	}
	var rules []*apply.RuleWithOperationsApplyConfiguration
	for _, r := range slices.SortedFunc(maps.Keys(unique), func(a, b [3]string) int { return slices.Compare(a[:], b[:]) }) {
		rules = append(rules, apply.RuleWithOperations().WithOperations(admissionregistrationv1.Update).
			WithAPIGroups(r[0]).WithAPIVersions(r[1]).WithResources(r[2]).WithScope(admissionregistrationv1.AllScopes))
	}
	return rules
}
