// Package certs_test checks on a real API server that replicas share one self-signed certificate.
package certs_test

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gpol-reaper/gpol-reaper/certs"
	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

// name is the one Secret that the chart lets gpol-reaper update.
const name = "gpol-reaper-self-signed"

var quiet = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func verify(t *testing.T, s certs.Source, bundle []byte, host string) {
	t.Helper()
	cert, err := s.GetCertificate(nil)
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	_, err = cert.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
	must(t, err)
}

// race starts a replica for each host at once, and checks that one bundle serves them all.
func race(t *testing.T, secrets corev1client.SecretInterface, hosts []string) []certs.Source {
	t.Helper()
	var group errgroup.Group
	replicas := make([]certs.Source, len(hosts))
	for i, host := range hosts {
		group.Go(func() (err error) {
			replicas[i], err = certs.SelfSigned(t.Context(), secrets, name, []string{host}, quiet)
			return err
		})
	}
	must(t, group.Wait())
	for i, host := range hosts {
		verify(t, replicas[i], replicas[0].CABundle(), host)
	}
	return replicas
}

func TestSharing(t *testing.T) {
	ctx := t.Context()
	c, err := cluster.Start(ctx, cluster.Options{})
	must(t, err)
	t.Cleanup(c.Stop)
	must(t, c.InstallReaper(ctx, "certManager.enabled=false", "kyvernoNamespace=default"))
	kubeconfig, err := c.KubeconfigFor(ctx, cluster.Namespace, "gpol-reaper")
	must(t, err)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	must(t, err)
	config.QPS = -1
	secrets := kubernetes.NewForConfigOrDie(config).CoreV1().Secrets(cluster.Namespace)
	admin := c.Kube.CoreV1().Secrets(cluster.Namespace)

	var hosts []string
	for i := range 8 {
		hosts = append(hosts, fmt.Sprintf("replica-%d.svc", i))
	}
	run := func(title string, test func(*testing.T)) {
		t.Run(title, func(t *testing.T) {
			test(t)
			must(t, admin.Delete(ctx, name, metav1.DeleteOptions{}))
		})
	}
	stored := func(t *testing.T) *corev1.Secret {
		secret, err := admin.Get(ctx, name, metav1.GetOptions{})
		must(t, err)
		return secret
	}

	run("racing replicas agree, and then write no more", func(t *testing.T) {
		race(t, secrets, hosts)
		before := stored(t).ResourceVersion
		race(t, secrets, hosts)
		if after := stored(t).ResourceVersion; after != before {
			t.Errorf("the Secret went from version %s to %s", before, after)
		}
	})

	run("racing replicas replace a damaged Secret once", func(t *testing.T) {
		race(t, secrets, hosts[:1])
		secret := stored(t)
		secret.Data["ca.key"] = []byte("damaged")
		_, err := admin.Update(ctx, secret, metav1.UpdateOptions{})
		must(t, err)
		race(t, secrets, hosts)
	})

	run("a running replica follows one that found no Secret", func(t *testing.T) {
		running := race(t, secrets, hosts[:1])[0]
		must(t, admin.Delete(ctx, name, metav1.DeleteOptions{}))
		fresh := race(t, secrets, hosts[1:2])[0]
		changed, done := make(chan struct{}, 1), make(chan error)
		go func() { done <- running.Run(t.Context(), func() { changed <- struct{}{} }) }()
		t.Cleanup(func() { must(t, <-done) })
		select {
		case <-changed:
		case <-time.After(time.Minute):
			t.Fatal("the new bundle was not announced")
		}
		verify(t, running, fresh.CABundle(), hosts[0])
	})

	run("someone else's Secret is left alone", func(t *testing.T) {
		theirs := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{"tls.key": []byte("theirs")}}
		_, err := admin.Create(ctx, theirs, metav1.CreateOptions{})
		must(t, err)
		if _, err := certs.SelfSigned(ctx, secrets, name, hosts, quiet); err == nil || !strings.Contains(err.Error(), "not ours") {
			t.Errorf("got error %v", err)
		}
		if !bytes.Equal(stored(t).Data["tls.key"], theirs.Data["tls.key"]) {
			t.Error("it was overwritten")
		}
	})
}
