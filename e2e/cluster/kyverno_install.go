package cluster

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Kyverno's controllers, by the name of their Deployment and ServiceAccount.
const (
	admission  = "kyverno-admission-controller"
	background = "kyverno-background-controller"
	reports    = "kyverno-reports-controller"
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
			if err := c.putController(ctx, object); err != nil {
				return err
			}
			continue
		case kindCRD:
			trim(object)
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

// putController creates the Deployment of a controller that runs here, since gpol-reaper
// reads Kyverno's settings from it. Without a Kubelet, nothing makes pods for it.
func (c *Cluster) putController(ctx context.Context, object *unstructured.Unstructured) error {
	if name := object.GetName(); name != admission && name != background {
		return nil
	}
	var deployment appsv1.Deployment
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment); err != nil {
		return err
	}
	c.describe(&deployment)
	return c.Client.Create(ctx, &deployment)
}

// unused matches the kinds of Kyverno that no test writes.
var unused = regexp.MustCompile(`Mutating|ImageValidating|NamespacedValidating|Deleting|CleanupPolicy|^Policy$`)

// trim makes a CRD smaller. Most of a cluster's start is the API server going through the schemas.
func trim(crd *unstructured.Unstructured) {
	spec := crd.Object["spec"].(map[string]any)
	dropDescriptions(spec)
	if kind, _, _ := unstructured.NestedString(spec, "names", "kind"); !unused.MatchString(kind) {
		return
	}
	for _, version := range spec["versions"].([]any) {
		for _, part := range []string{"spec", "status"} {
			found, _, _ := unstructured.NestedFieldNoCopy(version.(map[string]any), "schema", "openAPIV3Schema", "properties", part, "properties")
			fields, _ := found.(map[string]any)
			// Kyverno selects policies by spec.evaluation.mode.
			for name := range sets.KeySet(fields).Delete("evaluation") {
				fields[name] = map[string]any{"x-kubernetes-preserve-unknown-fields": true}
			}
		}
	}
}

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
	c.kyverno = map[string]*process{
		admission: c.newProcess(admission, filepath.Join(dir, "kyverno"),
			"--metricsPort="+ports[0],
			"--serverIP="+address(ports[1]), "--webhookServerHost="+loopback, "--webhookServerPort="+ports[1],
			"--caSecretName=kyverno-svc.kyverno.svc.kyverno-tls-ca", "--tlsSecretName=kyverno-svc.kyverno.svc.kyverno-tls-pair",
			"--backgroundServiceAccountName="+BackgroundUser, "--reportsServiceAccountName="+accounts+reports),
		background: c.newProcess(background, filepath.Join(dir, "background-controller"), "--metricsPort="+ports[2]),
	}
	for name, p := range c.kyverno {
		p.args = append(append(p.args, "--controllerRuntimeMetricsAddress=0"), c.settings(name)...)
		if err := c.asController(ctx, name, p); err != nil {
			return err
		}
	}
	return nil
}

// StartReports runs Kyverno's reports controller, which only the tests of reports need, with its defaults.
func (c *Cluster) StartReports(ctx context.Context) (stop func(), err error) {
	ports, err := c.reservePorts(1)
	if err != nil {
		return nil, err
	}
	p := c.newProcess(reports, filepath.Join(Root(), "bin", "kyverno", c.Kyverno, "reports-controller"), "--metricsPort="+ports[0])
	if err := c.asController(ctx, reports, p); err != nil {
		return nil, err
	}
	return p.kill, p.start()
}

// asController gives a process what the pod of a controller would have.
func (c *Cluster) asController(ctx context.Context, name string, p *process) error {
	kubeconfig, err := c.KubeconfigFor(ctx, KyvernoNamespace, name)
	if err != nil {
		return err
	}
	p.revive = true
	p.args = append(p.args, "--kubeconfig="+kubeconfig,
		"--metricsHost="+loopback, "--disableLogColor",
		// The Lease lasts six periods, so a starved controller keeps it.
		"--leaderElectionRetryPeriod=30s")
	p.env = []string{
		"KYVERNO_NAMESPACE=" + KyvernoNamespace, "KYVERNO_SERVICEACCOUNT_NAME=" + name, "KYVERNO_DEPLOYMENT=" + name,
		// Under the same name, a restarted controller still holds its Lease.
		"KYVERNO_POD_NAME=" + name,
		"KYVERNO_ROLE_NAME=kyverno:admission-controller", "INIT_CONFIG=kyverno", "METRICS_CONFIG=kyverno-metrics",
	}
	return nil
}
