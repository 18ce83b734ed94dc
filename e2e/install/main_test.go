// Package install tests the ways to install, upgrade and remove gpol-reaper.
// The tests take turns on one protected cluster, whose stand-in kubelet runs the pods.
package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

const (
	release  = "gpol-reaper"
	account  = "system:serviceaccount:" + cluster.Namespace + ":" + release
	patience = 2 * time.Minute
)

const restrictedNamespace = `
apiVersion: v1
kind: Namespace
metadata:
  name: gpol-reaper
  labels: {pod-security.kubernetes.io/enforce: restricted}
`

var running *cluster.Cluster

var startCluster = sync.OnceValue(func() error {
	crds, err := os.ReadFile(cluster.Tool("cert-manager-crds"))
	if err != nil {
		return fmt.Errorf("%w; run `make tools`", err)
	}
	ctx := context.Background()
	running, err = cluster.Start(ctx, cluster.Options{Kyverno: cluster.Versions[0], Protected: true, Kubelet: true, CRDs: []string{string(crds)}, Log: os.Stderr})
	if err != nil {
		return err
	}
	return running.Apply(ctx, restrictedNamespace)
})

func TestMain(m *testing.M) {
	m.Run()
	if running != nil {
		running.Stop()
	}
}

// site is the cluster, as one test uses it.
type site struct {
	*testing.T
	*cluster.Cluster
}

// newSite returns the cluster with no gpol-reaper in it, and leaves it so.
func newSite(t *testing.T) site {
	t.Helper()
	if err := startCluster(); errors.Is(err, cluster.ErrUnsupported) && os.Getenv("CI") != "true" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	s := site{t, running}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.Logs(15))
		}
		ctx := context.Background()
		_, _, err := s.Helm(ctx, "uninstall", release, "--no-hooks", "--ignore-not-found")
		s.must(err)
		s.eventually("the pods are gone", func() error {
			pods, err := s.Kube.CoreV1().Pods(cluster.Namespace).List(ctx, metav1.ListOptions{})
			if err == nil && len(pods.Items) > 0 {
				return fmt.Errorf("%s is left", pods.Items[0].Name)
			}
			return err
		})
		// The next test would wait for it to run out.
		s.must(client.IgnoreNotFound(s.Kube.CoordinationV1().Leases(cluster.Namespace).Delete(ctx, release, metav1.DeleteOptions{})))
	})
	return s
}

// step runs a subtest that the later ones build on.
func (s site) step(name string, f func(site)) {
	s.Helper()
	if !s.Run(name, func(t *testing.T) { f(site{t, s.Cluster}) }) {
		s.FailNow()
	}
}

func (s site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s site) eventually(what string, check func() error) {
	s.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			s.Fatalf("waiting until %s: %v", what, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (s site) kubectl(args ...string) string {
	s.Helper()
	out, _, err := s.Kubectl(s.Context(), args...)
	s.must(err)
	return out
}

// helm runs install or upgrade, with the API server sent to the stand-in Service.
func (s site) helm(verb, chart string, args ...string) {
	s.Helper()
	args = append([]string{verb, release, chart, "--set", "webhook.url=" + s.ServiceURL(), "--set", "shutdownDelay=0s"}, args...)
	_, _, err := s.Helm(s.Context(), args...)
	s.must(err)
}

func (s site) waitRollout() {
	s.Helper()
	s.kubectl("-n", cluster.Namespace, "rollout", "status", "deployment/"+release, "--timeout="+patience.String())
}
