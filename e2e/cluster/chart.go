package cluster

import (
	"context"
	"fmt"
	"os"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// release names the Helm release, and the chart's Deployment and ServiceAccount.
const release = "gpol-reaper"

// InstallReaper installs or upgrades the chart, with no replica running. Each
// value is an argument of helm's --set; those of an earlier call are forgotten.
func (c *Cluster) InstallReaper(ctx context.Context, values ...string) error {
	c.progress("Installing gpol-reaper's chart")
	if err := c.upgrade(ctx, append([]string{"replicas=0"}, values...)...); err != nil {
		return err
	}
	// Only pods of the Deployment have this label; those of StartReaper do not.
	if err := c.waitNoPods(ctx, Namespace, "pod-template-hash"); err != nil {
		return err
	}
	if err := c.waitKind(ctx, v1alpha1.GroupVersion.WithKind("Cleanup").GroupKind()); err != nil {
		return err
	}
	return c.WaitRBAC(ctx)
}

func (c *Cluster) upgrade(ctx context.Context, values ...string) error {
	// Validating needs the whole OpenAPI document, which takes seconds to build.
	args := []string{"upgrade", "--install", release, Chart(), "--create-namespace", "--reset-values", "--values", c.valuesFile(), "--disable-openapi-validation"}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	_, _, err := c.Helm(ctx, args...)
	return err
}

// ServiceURL is where the API server of a local cluster calls the webhook.
func (c *Cluster) ServiceURL() string { return "https://" + c.service.listener.Addr().String() }

// RefuseWebhook cuts the API server off from every replica, or connects it again.
func (c *Cluster) RefuseWebhook(refuse bool) error {
	if c.service == nil {
		return fmt.Errorf("%w: its Service is not ours to cut", ErrUnsupported)
	}
	c.service.refuse(refuse)
	return nil
}

// startService starts the stand-in for the Service, and writes the values that
// fit the chart to a cluster with no pod network and no cert-manager.
func (c *Cluster) startService() (err error) {
	if c.service, err = newForwarder(); err != nil {
		return err
	}
	c.onStop(c.service.close)
	values := fmt.Sprintf("{certManager: {enabled: false}, shutdownDelay: 0s, webhook: {url: %q}}", c.ServiceURL())
	return os.WriteFile(c.valuesFile(), []byte(values), 0o600)
}

func (c *Cluster) valuesFile() string { return c.path("values.yaml") }
