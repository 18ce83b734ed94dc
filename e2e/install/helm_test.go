package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

const crdName = "cleanups.gpol-reaper.io"

// TestHelm follows one release, with the default certificates and RBAC, through its life.
func TestHelm(t *testing.T) {
	s := newSite(t)
	issuer := s.newCertManager()
	j := s.newJob("helm")

	s.step("install", func(s site) {
		s.helm("install", s.olderChart(), "--set", "networkPolicy.enabled=true", "--set", "grafanaDashboard.enabled=true")
		issuer.issue(s)
		s.waitRollout()
		if ready := s.kubectl("-n", cluster.Namespace, "get", "deployment", release, "-o", "jsonpath={.status.readyReplicas}"); ready != "2" {
			s.Errorf("%s replicas are ready, want 2", ready)
		}
		s.finish(j)
	})

	s.step("renewing the certificate drops no request", issuer.renewUnderTraffic)

	s.step("upgrade updates the CRD and keeps the history", func(s site) {
		columns := func() string {
			return s.kubectl("get", "crd", crdName, "-o", "jsonpath={.spec.versions[0].additionalPrinterColumns[0].name}")
		}
		before := columns()
		s.keepsWebhook(func() { s.helm("upgrade", cluster.Chart(), "--set", "logLevel=debug", "--wait") })
		if after := columns(); before != "Older" || after != "Policy" {
			s.Errorf("the CRD's first column went from %q to %q, want from Older to Policy", before, after)
		}
		s.must(s.cleanedUp(j))
	})

	s.step("no installer reverts what others wrote", func(s site) {
		manifest, _, err := s.Helm(s.Context(), "get", "manifest", release)
		s.must(err)
		path := filepath.Join(s.TempDir(), "manifest.yaml")
		s.must(os.WriteFile(path, []byte(manifest), 0o600))
		for _, install := range []func(){
			// As Helm 3 patches, as Flux applies, and as Argo CD does.
			func() { s.helm("upgrade", cluster.Chart(), "--set", "logLevel=debug", "--server-side=false") },
			func() {
				s.kubectl("apply", "-f", path, "--server-side", "--force-conflicts", "--field-manager=kustomize-controller")
			},
			func() { s.kubectl("apply", "-f", path) },
		} {
			s.keepsWebhook(install)
		}
	})

	s.step("uninstall", func(s site) { s.uninstall(j) })
}

// olderChart is the chart with a CRD that an upgrade has to change.
func (s site) olderChart() string {
	dir := s.TempDir()
	s.must(os.CopyFS(dir, os.DirFS(cluster.Chart())))
	path := filepath.Join(dir, "files", "gpol-reaper.io_cleanups.yaml")
	crd, err := os.ReadFile(path)
	s.must(err)
	s.must(os.WriteFile(path, []byte(strings.Replace(string(crd), "name: Policy\n", "name: Older\n", 1)), 0o600))
	return dir
}

func (s site) webhookConfiguration() *admissionregistrationv1.ValidatingWebhookConfiguration {
	s.Helper()
	config, err := s.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(s.Context(), release, metav1.GetOptions{})
	s.must(err)
	return config
}

// keepsWebhook compares generations, which also tell of a change that was put right again.
func (s site) keepsWebhook(install func()) {
	s.Helper()
	before := s.webhookConfiguration()
	var names []string
	for _, webhook := range before.Webhooks {
		names = append(names, strings.TrimSuffix(webhook.Name, ".gpol-reaper.io"))
		if len(webhook.Rules) == 0 || len(webhook.ClientConfig.CABundle) == 0 {
			s.Fatalf("there are no rules or no CA bundle to keep: %+v", webhook)
		}
	}
	// Overlays patch the chart's entry by its index, so the server's own must come after it.
	if got, want := strings.Join(names, " "), "transitions holds unlabelled gate approvals annotations"; got != want {
		s.Fatalf("the entries are %s, want %s", got, want)
	}
	install()
	if after := s.webhookConfiguration(); after.Generation != before.Generation {
		s.Errorf("the webhook was rewritten %d times:\n%s", after.Generation-before.Generation, cmp.Diff(before.Webhooks, after.Webhooks))
	}
}
