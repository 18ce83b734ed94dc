package install

import (
	"errors"
	"strings"
	"testing"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

// TestKubeconfigMode drives the cluster as `make e2e-kind` drives kind: through
// its kubeconfig alone, with Kyverno and the chart as Deployments.
func TestKubeconfigMode(t *testing.T) {
	host := newSite(t)
	host.helm("install", cluster.Chart(), "--set", "certManager.enabled=false", "--set", "replicas=1", "--wait")

	attached, err := cluster.Start(t.Context(), cluster.Options{Kubeconfig: host.Kubeconfig})
	host.must(err)
	defer attached.Stop()
	s := site{t, attached}
	if s.Kyverno != host.Kyverno {
		t.Errorf("found Kyverno %q, want %q", s.Kyverno, host.Kyverno)
	}
	j := s.newJob("attached")

	_, before := host.KyvernoPIDs()
	s.must(s.RestartBackground(t.Context()))
	if _, after := host.KyvernoPIDs(); after == before || after == 0 {
		t.Errorf("the background controller's process went from %d to %d", before, after)
	}

	reaper, err := s.StartReaper(t.Context(), cluster.ReaperOptions{Args: []string{"--log-format=text"}})
	s.must(err)
	s.must(reaper.Stop())
	s.must(reaper.Start(t.Context()))
	s.finish(j)
	if logs := reaper.Logs(); !strings.Contains(logs, "level=INFO") {
		t.Errorf("the pod's logs are not in the format that its arguments ask for:\n%s", logs)
	}

	_, proxied := s.StartReaper(t.Context(), cluster.ReaperOptions{Server: host.Config.Host})
	for _, err := range []error{proxied, s.RestartAPIServer(t.Context()), s.RefuseWebhook(true)} {
		if !errors.Is(err, cluster.ErrUnsupported) {
			t.Errorf("got %v, want ErrUnsupported", err)
		}
	}

	attached.Stop()
	if replicas := host.kubectl("-n", cluster.Namespace, "get", "deployment", release, "-o", "jsonpath={.spec.replicas}"); replicas != "1" {
		t.Errorf("the Deployment was left with %s replicas, want its own 1", replicas)
	}
}
