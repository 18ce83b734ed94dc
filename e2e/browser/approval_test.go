package browser_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

const storagePolicy = `
apiVersion: policies.kyverno.io/v1beta1
kind: GeneratingPolicy
metadata:
  name: storage
  annotations: {gpol-reaper.io/cleanup: confirm}
spec:
  evaluation: {synchronize: {enabled: true}}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}
  matchConditions:
    - {name: opted-in, expression: "object.metadata.?labels[?'storage'].orValue('') == 'on'"}
  generate:
    - expression: >-
        generator.Apply(object.metadata.name, [
          {"apiVersion": dyn("v1"), "kind": dyn("PersistentVolumeClaim"), "metadata": dyn({"name": "data"}),
           "spec": dyn({"accessModes": dyn(["ReadWriteOnce"]), "resources": dyn({"requests": {"storage": "1Gi"}})})},
          {"apiVersion": dyn("v1"), "kind": dyn("ConfigMap"), "metadata": dyn({"name": "storage"})}])
`

// command returns the first one on the page that starts so.
func (b tab) command(t *testing.T, start string) string {
	t.Helper()
	find := fmt.Sprintf(`[...document.querySelectorAll(".command code")].map(c => c.textContent).find(c => c.startsWith(%q))`, start)
	b.until(t, find)
	return value[string](t, b, find)
}

// paste runs a command in a shell, as a reader would.
func paste(t *testing.T, c *cluster.Cluster, command string) error {
	t.Helper()
	bin := t.TempDir()
	must(t, os.Symlink(cluster.Binary(), filepath.Join(bin, "gpol-reaper")))
	kubectl, err := exec.LookPath(cluster.Tool("kubectl"))
	must(t, err)
	must(t, os.Symlink(kubectl, filepath.Join(bin, "kubectl")))
	shell := exec.CommandContext(t.Context(), "sh", "-c", command)
	shell.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "KUBECACHEDIR="+filepath.Join(c.Dir, "cache"), "PATH="+bin)
	if out, err := shell.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, out)
	}
	return nil
}

// answerHolds runs each command that the pages print for a hold.
func answerHolds(t *testing.T, b tab, c *cluster.Cluster, url string) {
	must(t, c.Apply(t.Context(), storagePolicy))
	must(t, c.WaitPolicy(t.Context(), "", "storage"))
	for i := range 5 {
		optIn(t, c, fmt.Sprint("store-", i), "storage")
	}
	for i := range 4 {
		optOut(t, c, fmt.Sprint("store-", i), "storage", "ops")
	}
	b.open(t, url)
	b.sees(t, ".releases", "4 PersistentVolumeClaim (protected) 4 ConfigMap")
	shown := b.command(t, "gpol-reaper approve --policy storage")
	optOut(t, c, "store-4", "storage", "ops")
	b.sees(t, ".releases", "5 PersistentVolumeClaim (protected) 5 ConfigMap")
	if err := paste(t, c, shown); err == nil || strings.Contains(err.Error(), "unknown flag") {
		t.Fatalf("a command that was printed for four holds must refuse five: %v", err)
	}

	openRecord := func(namespace string) (name string) {
		b.open(t, url+"/cleanups?q=cm/storage+-n+"+namespace)
		b.click(t, "#rows tbody a")
		b.sees(t, "h1", namespace+" stopped matching")
		return filepath.Base(value[string](t, b, "location.pathname"))
	}
	openRecord("store-0")
	must(t, paste(t, c, b.command(t, "kubectl patch")))
	b.sees(t, "#downstreams .approval", " by ")

	// A recipe that was copied before another approval must not wipe that out.
	name := openRecord("store-1")
	early := b.command(t, "kubectl patch")
	must(t, paste(t, c, "kubectl patch cleanup "+name+" -n "+cluster.Namespace+` --type=merge -p '{"spec":{"approved":["a-typo"]}}'`))
	b.sees(t, "#unknown-approvals", "a-typo")
	if paste(t, c, early) == nil {
		t.Error("the recipe replaced an approval")
	}
	must(t, paste(t, c, b.command(t, "kubectl patch")))
	b.sees(t, "#downstreams .approval", " by ")
	must(t, paste(t, c, "test a-typo = $(kubectl get cleanup "+name+" -n "+cluster.Namespace+" -o 'jsonpath={.spec.approved[0]}')"))

	openRecord("store-2")
	must(t, paste(t, c, b.command(t, "gpol-reaper keep persistentvolumeclaim/data")))
	b.open(t, url)
	b.sees(t, "#recent tbody tr", "store-2/data")
	b.sees(t, ".releases", "2 PersistentVolumeClaim (protected) 3 ConfigMap")
	must(t, paste(t, c, b.command(t, "gpol-reaper approve")))
	eventually(t, func() error {
		claims, err := c.Kube.CoreV1().PersistentVolumeClaims(corev1.NamespaceAll).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		var left []string
		for _, claim := range claims.Items {
			if claim.DeletionTimestamp == nil {
				left = append(left, claim.Namespace)
			}
		}
		if strings.Join(left, " ") != "store-2" {
			return fmt.Errorf("claims are left in %v, want the kept one alone", left)
		}
		return nil
	})

	b.open(t, url+"/cleanups?phase=Kept")
	must(t, paste(t, c, b.command(t, "gpol-reaper keep")))
	b.sees(t, "#empty", "matches these filters")
}
