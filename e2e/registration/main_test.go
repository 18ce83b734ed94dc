// Package registration checks on a real API server which requests the two webhooks get.
package registration

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

const kyvernoUser = "system:serviceaccount:kyverno:kyverno-background-controller"

var running *cluster.Cluster

var startCluster = sync.OnceValue(func() (err error) {
	running, err = cluster.Start(context.Background(), cluster.Options{Kyverno: cluster.Versions[0], Protected: true})
	return err
})

func TestMain(m *testing.M) {
	m.Run()
	if running != nil {
		running.Stop()
	}
}

type site struct {
	*testing.T
	*cluster.Cluster
}

// newSite returns the cluster with no webhook configuration of ours, and leaves it so.
func newSite(t *testing.T) site {
	if err := startCluster(); errors.Is(err, cluster.ErrUnsupported) && os.Getenv("CI") != "true" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	s := site{t, running}
	t.Cleanup(func() {
		_, _, err := s.Kubectl(context.Background(), "delete", "validatingwebhookconfiguration,mutatingwebhookconfiguration", webhook.ConfigurationName, "--ignore-not-found")
		s.must(err)
	})
	return s
}

func (s site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s site) eventually(check func() error) {
	s.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			s.Fatal(err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (s site) configuration() *admissionregistrationv1.ValidatingWebhookConfiguration {
	s.Helper()
	config, err := s.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(s.Context(), webhook.ConfigurationName, metav1.GetOptions{})
	s.must(err)
	return config
}

// echo serves a webhook that answers each review with a warning that names its path.
func (s site) echo() (url string, caBundle []byte) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, Warnings: []string{"reached " + r.URL.Path}}
			_ = json.NewEncoder(w).Encode(review)
		}
	}))
	s.Cleanup(server.Close)
	return server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

// reaches waits until a dry run of kubectl gets to that path of the echo, or to none if it is empty.
func (s site) reaches(path string, args ...string) {
	s.Helper()
	want := ""
	if path != "" {
		want = "Warning: reached " + path + "\n"
	}
	s.eventually(func() error {
		_, got, err := s.Kubectl(s.Context(), append(args, "--dry-run=server")...)
		if err == nil && got != want {
			return fmt.Errorf("kubectl %v printed %q, want %q", args, got, want)
		}
		return err
	})
}
