package webhook

import (
	"context"
	"fmt"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	apply "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	client "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	"k8s.io/client-go/util/retry"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

// ConfigurationName is the name of the webhook configuration.
const ConfigurationName = "gpol-reaper"

const (
	webhookName    = "transitions.gpol-reaper.io"
	manager        = "gpol-reaper"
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
	// Preinstalled leaves the first webhook to an installer, except for what it covers and the CA bundle.
	Preinstalled bool
	// Narrowing is what the first webhook leaves out.
	Narrowing Narrowing
	// Gate, if set, also registers the second webhook. No installer declares that one.
	Gate *GateScope
	// Cleanups, if set, is the namespace of the Cleanups. With Gate, it also registers the entries for /authors.
	Cleanups string
}

// Apply makes the configuration cover UPDATE on the trigger kinds of the policies, and registers the gate.
// An empty caBundle leaves that field to whoever injects it.
func (r Registration) Apply(ctx context.Context, api client.AdmissionregistrationV1Interface, policies []*cel.Policy, caBundle []byte) error {
	first := r.firstEntry(policies, caBundle)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := r.patch(ctx, api, manager, apply.ValidatingWebhookConfiguration(ConfigurationName).WithWebhooks(first).
			// Otherwise AKS adds to the namespaceSelectors, and the leader and it undo each other for ever.
			WithAnnotations(map[string]string{"admissions.enforcer/disabled": "true"}))
		if err != nil || r.Gate == nil {
			return err
		}
		return r.applyOwn(ctx, api, live, policies)
	})
	if err != nil {
		return fmt.Errorf("applying %s %s: %w", r.kind(), ConfigurationName, err)
	}
	if r.Preinstalled {
		return nil
	}
	return r.removeOtherKind(ctx, api)
}

// Fingerprint changes when Apply has something else to write.
func (r Registration) Fingerprint(policies []*cel.Policy, caBundle []byte) string {
	// Strings and lists of them always marshal.
	text, _ := json.Marshal([]any{r.firstEntry(policies, caBundle), r.Gate, r.authorEntries(policies, nil)})
	return string(text)
}

func (r Registration) kind() string {
	if r.Mutating {
		return "MutatingWebhookConfiguration"
	}
	return "ValidatingWebhookConfiguration"
}

// firstEntry serves for both kinds, which have these fields in common.
func (r Registration) firstEntry(policies []*cel.Policy, caBundle []byte) *apply.ValidatingWebhookApplyConfiguration {
	path := validatePath
	if r.Mutating {
		path = mutatePath
	}
	hook := apply.ValidatingWebhook().WithName(webhookName)
	r.Narrowing.cover(hook, policies)
	target := apply.WebhookClientConfig().WithCABundle(caBundle...)
	if !r.Preinstalled {
		if r.URL != "" {
			target.WithURL(strings.TrimSuffix(r.URL, "/") + path)
		} else {
			target.WithService(apply.ServiceReference().WithNamespace(r.Service.Namespace).WithName(r.Service.Name).WithPath(path))
		}
		failingOpen(hook, timeoutSeconds)
	}
	if !r.Preinstalled || len(caBundle) > 0 {
		hook.WithClientConfig(target)
	}
	return hook
}

func failingOpen(hook *apply.ValidatingWebhookApplyConfiguration, timeout int32) *apply.ValidatingWebhookApplyConfiguration {
	return hook.WithAdmissionReviewVersions("v1").WithTimeoutSeconds(timeout).
		WithFailurePolicy(admissionregistrationv1.Ignore).WithMatchPolicy(admissionregistrationv1.Equivalent).
		WithSideEffects(admissionregistrationv1.SideEffectClassNoneOnDryRun)
}

// configuration is what is stored, of either kind.
type configuration struct {
	version string
	entries map[string]entry
}

type entry struct {
	address    admissionregistrationv1.WebhookClientConfig
	rules      []admissionregistrationv1.RuleWithOperations
	conditions []admissionregistrationv1.MatchCondition
}

func (r Registration) patch(ctx context.Context, api client.AdmissionregistrationV1Interface, manager string, wanted *apply.ValidatingWebhookConfigurationApplyConfiguration) (configuration, error) {
	body, err := json.Marshal(wanted.WithKind(r.kind()))
	if err != nil {
		return configuration{}, err
	}
	force := true
	options := metav1.PatchOptions{FieldManager: manager, Force: &force}
	entries := map[string]entry{}
	if r.Mutating {
		stored, err := api.MutatingWebhookConfigurations().Patch(ctx, ConfigurationName, types.ApplyPatchType, body, options)
		if err != nil {
			return configuration{}, err
		}
		for _, hook := range stored.Webhooks {
			entries[hook.Name] = entry{hook.ClientConfig, hook.Rules, hook.MatchConditions}
		}
		return configuration{stored.ResourceVersion, entries}, nil
	}
	stored, err := api.ValidatingWebhookConfigurations().Patch(ctx, ConfigurationName, types.ApplyPatchType, body, options)
	if err != nil {
		return configuration{}, err
	}
	for _, hook := range stored.Webhooks {
		entries[hook.Name] = entry{hook.ClientConfig, hook.Rules, hook.MatchConditions}
	}
	return configuration{stored.ResourceVersion, entries}, nil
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
