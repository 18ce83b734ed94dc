package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

// The overlay that docs/install.md shows, plus a way around the pod network.
const overlay = `
resources: [%q]
images: [{name: gpol-reaper, newName: registry.example.com/gpol-reaper, newTag: v1}]
patches:
  - target: {kind: ValidatingWebhookConfiguration}
    patch: |
      - {op: replace, path: /webhooks/0/clientConfig, value: {url: "%[2]s/validate"}}
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--webhook-url=%[2]s"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --shutdown-delay=0s}
`

func TestPlainManifest(t *testing.T) {
	s := newSite(t)
	dir := t.TempDir()
	base, err := filepath.Rel(dir, filepath.Join(cluster.Root(), "manifests"))
	s.must(err)
	s.must(os.WriteFile(filepath.Join(dir, "kustomization.yaml"), fmt.Appendf(nil, overlay, base, s.ServiceURL()), 0o600))
	j := s.newJob("plain")

	s.kubectl("apply", "-k", dir)
	s.waitRollout()
	if image := s.kubectl("-n", cluster.Namespace, "get", "deployment", release, "-o", "jsonpath={..image}"); image != "registry.example.com/gpol-reaper:v1" {
		t.Errorf("the overlay gave the image %q", image)
	}
	s.finish(j)
	s.keepsWebhook(func() { s.kubectl("apply", "-k", dir) })

	s.kubectl("-n", cluster.Namespace, "scale", "deployment", release, "--replicas=0")
	if out, err := exec.CommandContext(t.Context(), cluster.Binary(), "uninstall", "--kubeconfig", s.Kubeconfig).CombinedOutput(); err != nil {
		t.Errorf("gpol-reaper uninstall: %v\n%s", err, out)
	}
	s.kubectl("delete", "-k", dir, "--ignore-not-found")
	s.untouched(j.staying)
	s.must(s.Apply(t.Context(), restrictedNamespace))
}
