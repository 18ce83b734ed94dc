package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

var (
	generatingPolicies = schema.GroupVersionResource{Group: "policies.kyverno.io", Version: "v1", Resource: "generatingpolicies"}
	namespacedPolicies = generatingPolicies.GroupVersion().WithResource("namespacedgeneratingpolicies")
)

// WaitPolicy returns when Kyverno acts on a policy; namespace is empty for a
// GeneratingPolicy. Both controllers must be running.
func (c *Cluster) WaitPolicy(ctx context.Context, namespace, name string) error {
	resource, route := generatingPolicies, "gpol"
	if namespace != "" {
		resource, route = namespacedPolicies, "ngpol"
	}
	policy, err := c.Dynamic.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if enabled, set, _ := unstructured.NestedBool(policy.Object, "spec", "evaluation", "admission", "enabled"); enabled || !set {
		err := waitFor(ctx, "Kyverno's webhook to list "+name, func(ctx context.Context) error { return c.listed(ctx, route, name) })
		if err != nil {
			return err
		}
	}
	return c.Drain(ctx)
}

func (c *Cluster) listed(ctx context.Context, route, name string) error {
	config, err := c.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(ctx, "kyverno-resource-validating-webhook-cfg", metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, webhook := range config.Webhooks {
		path := strings.Split(target(webhook.ClientConfig), "/")
		if i := slices.Index(path, route); i >= 0 && slices.Contains(path[i+1:], name) {
			return nil
		}
	}
	return errors.New("not listed")
}

func target(config admissionregistrationv1.WebhookClientConfig) string {
	if config.URL != nil {
		return *config.URL
	}
	return ptr.Deref(config.Service.Path, "")
}
