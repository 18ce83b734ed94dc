package cluster

import (
	"context"
	"fmt"
	"os"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// attach takes over a cluster in which Kyverno and the chart are installed.
// Stop puts the chart's values back.
func (c *Cluster) attach(ctx context.Context, opts Options) error {
	c.progress("Using the cluster in %s", opts.Kubeconfig)
	c.Attached, c.deployed, c.ControllerManager = true, true, true
	if err := c.connect(opts.Kubeconfig); err != nil {
		return err
	}
	deployment, err := c.Kube.AppsV1().Deployments(KyvernoNamespace).Get(ctx, background, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("looking for Kyverno: %w", err)
	}
	if err := c.learn(deployment); err != nil {
		return err
	}
	// Before the restart below, during which Kyverno's webhooks come and go.
	if c.Protected, err = c.protects(ctx); err != nil {
		return fmt.Errorf("looking for label protection: %w", err)
	}

	values, _, err := c.Helm(ctx, "get", "values", release, "--output", "yaml")
	if err != nil {
		return fmt.Errorf("looking for gpol-reaper's release: %w", err)
	}
	if err := os.WriteFile(c.valuesFile(), []byte(values), 0o600); err != nil {
		return err
	}
	c.onStop(func() {
		if err := c.upgrade(context.Background()); err != nil {
			c.progress("Could not restore the chart's values: %v", err)
		}
	})
	if err := c.InstallReaper(ctx); err != nil {
		return err
	}

	if err := c.Apply(ctx, strings.Join(append([]string{kyvernoRBAC}, opts.CRDs...), "\n---\n")); err != nil {
		return err
	}
	// Kyverno learns of new kinds reliably only when it starts.
	if len(opts.CRDs) > 0 {
		if err := c.StopKyverno(ctx); err != nil {
			return err
		}
	}
	return c.StartKyverno(ctx)
}

func (c *Cluster) scaleKyverno(ctx context.Context, name string, replicas int) error {
	patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)
	deployment, err := c.Kube.AppsV1().Deployments(KyvernoNamespace).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil || replicas > 0 {
		return err
	}
	if err := c.waitNoPods(ctx, KyvernoNamespace, metav1.FormatLabelSelector(deployment.Spec.Selector)); err != nil {
		return err
	}
	// The next pod has another name, and would wait for this Lease to run out.
	lease := map[string]string{admission: "kyverno", background: background}[name]
	return client.IgnoreNotFound(c.Kube.CoordinationV1().Leases(KyvernoNamespace).Delete(ctx, lease, metav1.DeleteOptions{}))
}

func (c *Cluster) waitNoPods(ctx context.Context, namespace, selector string) error {
	return waitFor(ctx, "pods to end", func(ctx context.Context) error {
		pods, err := c.Kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err == nil && len(pods.Items) > 0 {
			return fmt.Errorf("%s/%s is still there", namespace, pods.Items[0].Name)
		}
		return err
	})
}
