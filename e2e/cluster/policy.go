package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ProbeName is spec.policy in the empty UpdateRequests that Drain sends.
const ProbeName = "e2e-probe"

var (
	generatingPolicies = schema.GroupVersionResource{Group: "policies.kyverno.io", Version: "v1", Resource: "generatingpolicies"}
	namespacedPolicies = generatingPolicies.GroupVersion().WithResource("namespacedgeneratingpolicies")
	updateRequests     = schema.GroupVersionResource{Group: "kyverno.io", Version: "v2", Resource: "updaterequests"}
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

// Drain returns when the background controller has taken up every
// UpdateRequest that was Pending before the call.
func (c *Cluster) Drain(ctx context.Context) error {
	requests := c.Dynamic.Resource(updateRequests).Namespace(KyvernoNamespace)
	request, err := requests.Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "kyverno.io/v2", "kind": "UpdateRequest",
		"metadata": map[string]any{"generateName": ProbeName + "-"},
		"spec": map[string]any{
			"requestType": "cel-generate", "policy": ProbeName, "rule": "", "deleteDownstream": false,
			"resource": map[string]any{}, "context": map[string]any{},
		},
	}}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("probing Kyverno: %w", err)
	}
	pending := []byte(`{"status":{"state":"Pending"}}`)
	if _, err := requests.Patch(ctx, request.GetName(), types.MergePatchType, pending, metav1.PatchOptions{}, "status"); err != nil {
		return fmt.Errorf("probing Kyverno: %w", err)
	}
	return waitFor(ctx, "Kyverno's background controller", func(ctx context.Context) error {
		if _, err := requests.Get(ctx, request.GetName(), metav1.GetOptions{}); err != nil {
			return client.IgnoreNotFound(err)
		}
		return errors.New("it has not finished our UpdateRequest")
	})
}
