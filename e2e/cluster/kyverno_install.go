package cluster

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Kyverno's two controllers, by the name of their Deployment and ServiceAccount.
const (
	admission  = "kyverno-admission-controller"
	background = "kyverno-background-controller"
)

//go:embed kyverno_rbac.yaml
var kyvernoRBAC string

func (c *Cluster) installKyverno(ctx context.Context, version string) error {
	c.progress("Installing Kyverno %s", version)
	dir := filepath.Join(Root(), "bin", "kyverno", version)
	text, err := os.ReadFile(filepath.Join(dir, "install.yaml"))
	if err != nil {
		return fmt.Errorf("%w; run `make tools`", err)
	}
	objects, err := Objects(strings.ReplaceAll(string(text), `:latest"`, ":"+version+`"`) + "\n---\n" + kyvernoRBAC)
	if err != nil {
		return err
	}
	var crds []*unstructured.Unstructured
	for _, object := range objects {
		switch object.GetKind() {
		case "Deployment":
			if name := object.GetName(); !c.deployed || (name != admission && name != background) {
				continue
			}
		case kindCRD:
			dropDescriptions(object.Object["spec"])
			crds = append(crds, object)
		}
		if err := c.put(ctx, object); err != nil {
			return err
		}
	}
	for _, crd := range crds {
		if err := c.waitServed(ctx, crd); err != nil {
			return err
		}
	}
	if err := c.WaitRBAC(ctx); err != nil {
		return err
	}
	return c.prepareKyverno(ctx, dir)
}

// dropDescriptions removes the help texts, which are most of the CRDs' size
// and so of the time that the API server takes to start serving them.
func dropDescriptions(node any) {
	switch node := node.(type) {
	case map[string]any:
		if _, isText := node["description"].(string); isText {
			delete(node, "description")
		}
		for _, child := range node {
			dropDescriptions(child)
		}
	case []any:
		for _, child := range node {
			dropDescriptions(child)
		}
	}
}

func (c *Cluster) prepareKyverno(ctx context.Context, dir string) error {
	ports, err := c.reservePorts(3)
	if err != nil {
		return err
	}
	const accounts = "system:serviceaccount:" + KyvernoNamespace + ":"
	c.kyverno = map[string]*process{
		admission: c.newProcess(admission, filepath.Join(dir, "kyverno"),
			"--metricsPort="+ports[0],
			"--serverIP="+address(ports[1]), "--webhookServerHost="+loopback, "--webhookServerPort="+ports[1],
			"--caSecretName=kyverno-svc.kyverno.svc.kyverno-tls-ca", "--tlsSecretName=kyverno-svc.kyverno.svc.kyverno-tls-pair",
			"--backgroundServiceAccountName="+accounts+background, "--reportsServiceAccountName="+accounts+"kyverno-reports-controller"),
		// 1.18's workers share their state, and label objects with each other's
		// triggers. One worker also takes requests in order, which Drain relies on.
		background: c.newProcess(background, filepath.Join(dir, "background-controller"),
			"--metricsPort="+ports[2], "--genWorkers=1"),
	}
	for name, p := range c.kyverno {
		kubeconfig, err := c.KubeconfigFor(ctx, KyvernoNamespace, name)
		if err != nil {
			return err
		}
		p.revive = true
		p.args = append(p.args, "--kubeconfig="+kubeconfig,
			"--metricsHost="+loopback, "--controllerRuntimeMetricsAddress=0", "--enableReporting=", "--disableLogColor",
			"--enablePolicyException", "--exceptionNamespace=*",
			// The Lease lasts six periods, so a starved controller keeps it.
			"--leaderElectionRetryPeriod=30s")
		p.env = []string{
			"KYVERNO_NAMESPACE=" + KyvernoNamespace, "KYVERNO_SERVICEACCOUNT_NAME=" + name, "KYVERNO_DEPLOYMENT=" + name,
			// Under the same name, a restarted controller still holds its Lease.
			"KYVERNO_POD_NAME=" + name,
			"KYVERNO_ROLE_NAME=kyverno:admission-controller", "INIT_CONFIG=kyverno", "METRICS_CONFIG=kyverno-metrics",
		}
	}
	return nil
}
