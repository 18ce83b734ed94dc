package certs

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// oneSecret stands in for the API server where months must pass. Races between
// replicas are tested on a real one, in e2e/certs.
type oneSecret struct {
	corev1client.SecretInterface
	secret   *corev1.Secret
	writes   int
	writeErr error
}

func (o *oneSecret) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Secret, error) {
	if o.secret == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("secrets"), name)
	}
	return o.secret.DeepCopy(), nil
}

func (o *oneSecret) Create(ctx context.Context, s *corev1.Secret, _ metav1.CreateOptions) (*corev1.Secret, error) {
	return o.Update(ctx, s, metav1.UpdateOptions{})
}

func (o *oneSecret) Update(_ context.Context, s *corev1.Secret, _ metav1.UpdateOptions) (*corev1.Secret, error) {
	if o.writeErr != nil {
		return nil, o.writeErr
	}
	o.secret = s.DeepCopy()
	o.writes++
	return s, nil
}

func replica(t *testing.T, secrets *oneSecret, now func() time.Time, hosts ...string) *selfSigned {
	t.Helper()
	s := &selfSigned{secrets: secrets, name: "cert", log: slog.New(slog.DiscardHandler), now: now}
	must(t, s.start(t.Context(), hosts))
	return s
}

func TestSecretLayout(t *testing.T) {
	secrets := &oneSecret{}
	replica(t, secrets, time.Now, "a.svc")
	got := map[string]string{"type": string(secrets.secret.Type), "label": secrets.secret.Labels["app.kubernetes.io/managed-by"]}
	for key, value := range secrets.secret.Data {
		block, _ := pem.Decode(value)
		got[key] = block.Type
	}
	want := map[string]string{
		"type": "kubernetes.io/tls", "label": "gpol-reaper",
		"ca.crt": "CERTIFICATE", "ca.key": "EC PRIVATE KEY", "tls.crt": "CERTIFICATE", "tls.key": "EC PRIVATE KEY",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("clusters store this layout (-want +got):\n%s", diff)
	}
}

func TestRotationFailsNoRequest(t *testing.T) {
	secrets, now := &oneSecret{}, time.Now()
	clock := func() time.Time { return now }
	replicas := []*selfSigned{replica(t, secrets, clock, "a.svc"), replica(t, secrets, clock, "a.svc")}
	first := replicas[0].CABundle()

	// The API server may hold either replica's bundle, and the one before it.
	for end, step := now.Add(2*lifetime), 0; now.Before(end); step++ {
		stale := replicas[step%2].CABundle()
		writes := secrets.writes
		must(t, replicas[step%2].refresh(t.Context()))
		for _, server := range replicas {
			for _, bundle := range [][]byte{stale, replicas[0].CABundle(), replicas[1].CABundle()} {
				if err := verify(server, bundle, "a.svc", now); err != nil {
					t.Fatalf("step %d, %s: %v", step, now, err)
				}
			}
		}
		if secrets.writes != writes {
			now = now.Add(pollInterval)
		} else if step%2 == 1 && replicas[0].current.Load().serving.Leaf.Equal(replicas[1].current.Load().serving.Leaf) {
			now = now.Add(10 * 24 * time.Hour)
		}
	}
	if bundle := replicas[0].CABundle(); bytes.Contains(bundle, first) || bytes.Count(bundle, []byte("BEGIN")) > 2 {
		t.Errorf("expired CAs stay in the bundle:\n%s", bundle)
	}
}

func TestStartsFromAnExpiredSecret(t *testing.T) {
	secrets, later := &oneSecret{}, time.Now().Add(2*lifetime)
	replica(t, secrets, time.Now, "a.svc")
	s := replica(t, secrets, func() time.Time { return later }, "a.svc")
	must(t, verify(s, s.CABundle(), "a.svc", later))
}

func TestReplicasWithOtherHostsOrClocksDoNotFight(t *testing.T) {
	secrets := &oneSecret{}
	a := replica(t, secrets, time.Now, "A.svc", "127.0.0.1")
	bundle := a.CABundle()
	b := replica(t, secrets, func() time.Time { return time.Now().Add(-48 * time.Hour) }, "b.svc", "0:0::1")
	for _, s := range []*selfSigned{a, b, a, b} {
		must(t, s.refresh(t.Context()))
		for _, host := range []string{"a.svc", "b.svc", "127.0.0.1", "::1"} {
			must(t, verify(s, bundle, host, time.Now()))
		}
	}
	if secrets.writes != 2 {
		t.Errorf("%d writes, want one for each replica", secrets.writes)
	}
}

func TestRecovers(t *testing.T) {
	for name, damage := range map[string]func(*oneSecret){
		"deleted":          func(o *oneSecret) { o.secret = nil },
		"emptied":          func(o *oneSecret) { o.secret.Data = nil },
		"truncated bundle": func(o *oneSecret) { o.secret.Data[bundleKey] = o.secret.Data[bundleKey][:80] },
		"wrong CA key":     func(o *oneSecret) { o.secret.Data[caKeyKey] = o.secret.Data[keyKey] },
		"wrong key":        func(o *oneSecret) { o.secret.Data[keyKey] = o.secret.Data[caKeyKey] },
		"leaf as CA": func(o *oneSecret) {
			o.secret.Data[bundleKey], o.secret.Data[caKeyKey] = o.secret.Data[certKey], o.secret.Data[keyKey]
		},
	} {
		t.Run(name, func(t *testing.T) {
			secrets := &oneSecret{}
			running := replica(t, secrets, time.Now, "a.svc")
			trusted := running.CABundle()
			damage(secrets)
			must(t, running.refresh(t.Context()))
			must(t, verify(running, trusted, "a.svc", time.Now()))
			must(t, verify(replica(t, secrets, time.Now, "a.svc"), trusted, "a.svc", time.Now()))

			// If a new replica is the first to see the damage, the running one follows it.
			damage(secrets)
			fresh := replica(t, secrets, time.Now, "a.svc")
			must(t, running.refresh(t.Context()))
			must(t, verify(running, fresh.CABundle(), "a.svc", time.Now()))
		})
	}
}

func TestKeepsUnknownEntries(t *testing.T) {
	secrets := &oneSecret{}
	replica(t, secrets, time.Now, "a.svc")
	secrets.secret.Data["later"] = []byte("x")
	replica(t, secrets, time.Now, "b.svc")
	if secrets.writes != 2 || string(secrets.secret.Data["later"]) != "x" {
		t.Errorf("after %d writes the entry is %q", secrets.writes, secrets.secret.Data["later"])
	}
}

func TestRefusesToStart(t *testing.T) {
	for want, c := range map[string]struct {
		secrets oneSecret
		hosts   []string
	}{
		"not ours":          {oneSecret{secret: &corev1.Secret{}}, []string{"a.svc"}},
		"at least one host": {},
		"issue a":           {hosts: []string{"bücher"}},
		"forbidden":         {oneSecret{writeErr: errors.New("forbidden")}, []string{"a.svc"}},
		"deadline exceeded": {oneSecret{writeErr: context.DeadlineExceeded}, []string{"a.svc"}},
	} {
		_, err := SelfSigned(t.Context(), &c.secrets, "cert", c.hosts, slog.New(slog.DiscardHandler))
		if err == nil || !strings.Contains(err.Error(), want) || c.secrets.writes != 0 {
			t.Errorf("got error %v and %d writes, want %q and none", err, c.secrets.writes, want)
		}
	}
}

func TestRunAnnouncesOnlyAStoredBundle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secrets := &oneSecret{}
		longAgo := func() time.Time { return time.Now().Add(renewBefore - lifetime + pollInterval/2) }
		replica(t, secrets, longAgo, "a.svc")
		s := replica(t, secrets, time.Now, "a.svc")
		before := s.CABundle()
		secrets.writeErr = errors.New("unavailable")

		runFor := func(d time.Duration) (changes int) {
			ctx, cancel := context.WithTimeout(t.Context(), d)
			defer cancel()
			must(t, s.Run(ctx, func() { changes++ }))
			return changes
		}
		if n := runFor(5 * pollInterval); n != 0 || !bytes.Equal(before, s.CABundle()) {
			t.Fatalf("a CA that could not be stored is in use, after %d changes", n)
		}
		secrets.writeErr = nil
		if n := runFor(overlap + 2*pollInterval); n != 1 {
			t.Errorf("changed was called %d times, want once", n)
		}
		must(t, verify(s, s.CABundle(), "a.svc", time.Now()))
		if verify(s, before, "a.svc", time.Now()) == nil {
			t.Error("the old CA still signs after the overlap")
		}
	})
}
