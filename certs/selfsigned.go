package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	// We poll, so that the Secret needs no list or watch permission.
	pollInterval = 20 * time.Second
	// Each lost race is another replica's success, so few attempts are needed.
	maxAttempts = 20
)

// SelfSigned serves a certificate for hosts, which are DNS names or IPs, from a
// CA of its own. Replicas share both through the named Secret, using only get,
// create and update.
//
// The Secret has the type kubernetes.io/tls and the label
// app.kubernetes.io/managed-by=gpol-reaper. One without that label is never
// written. Its entries are PEM, with ECDSA P-256 keys:
//
//	ca.crt   every CA that has not expired, newest first
//	ca.key   the key of the newest CA
//	tls.crt  the serving certificate, for the hosts of all replicas
//	tls.key  its key
//
// A CA lasts a year. With a third of that left, Run adds the next one to the
// bundle, and serves a certificate from it an hour later. A Secret that is
// deleted or damaged is written again from memory, so to replace the keys, use
// another name.
func SelfSigned(ctx context.Context, secrets corev1client.SecretInterface, name string, hosts []string, log *slog.Logger) (Source, error) {
	s := &selfSigned{secrets: secrets, name: name, log: log, now: time.Now}
	if err := s.start(ctx, hosts); err != nil {
		return nil, err
	}
	return s, nil
}

type selfSigned struct {
	secrets corev1client.SecretInterface
	name    string
	hosts   []string
	log     *slog.Logger
	now     func() time.Time
	current atomic.Pointer[stored]
}

// stored is a keyring that is known to have reached the Secret. No other is served.
type stored struct {
	keyring
	bundle []byte
}

func (s *selfSigned) start(ctx context.Context, hosts []string) error {
	if len(hosts) == 0 || slices.Contains(hosts, "") {
		return errors.New("a self-signed certificate needs at least one host, and none may be empty")
	}
	for _, host := range hosts {
		// Spell each as it reads back from a certificate.
		if ip := net.ParseIP(host); ip != nil {
			host = ip.String()
		}
		s.hosts = append(s.hosts, strings.ToLower(host))
	}
	s.current.Store(&stored{})
	return s.refresh(ctx)
}

func (s *selfSigned) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return s.current.Load().serving, nil
}

func (s *selfSigned) CABundle() []byte { return bytes.Clone(s.current.Load().bundle) }

func (s *selfSigned) Run(ctx context.Context, changed func()) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		before := s.current.Load()
		if err := s.refresh(ctx); err != nil && ctx.Err() == nil {
			s.log.Error("cannot refresh the self-signed certificate; still serving the last one", "error", err, "expires", before.serving.Leaf.NotAfter)
		}
		if !bytes.Equal(before.bundle, s.current.Load().bundle) {
			changed()
		}
	}, pollInterval)
	return nil
}

func (s *selfSigned) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pollInterval)
	defer cancel()
	for attempt := 1; ; attempt++ {
		err := s.sync(ctx)
		if err == nil {
			return nil
		}
		// Whoever loses a race reads what the winner wrote, and builds on that.
		lostRace := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
		if !lostRace || attempt == maxAttempts {
			return fmt.Errorf("certificate Secret %q: %w", s.name, err)
		}
	}
}

func (s *selfSigned) sync(ctx context.Context) error {
	ring := s.current.Load().keyring
	secret, err := s.secrets.Get(ctx, s.name, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	switch {
	case missing:
		secret = newSecret(s.name)
	case err != nil:
		return err
	case secret.Labels[ownerLabel] != owner:
		return fmt.Errorf("it lacks the label %s=%s, so it is not ours to write: delete it or choose another name", ownerLabel, owner)
	default:
		if shared, err := decode(secret.Data); err != nil {
			s.log.Warn("replacing a damaged certificate Secret", "secret", s.name, "error", err)
		} else {
			ring = shared
		}
	}

	if ring, err = ring.renew(s.now(), s.hosts); err != nil {
		return err
	}
	data, err := ring.encode()
	if err != nil {
		return err
	}
	// Entries that we do not know are kept: a later version may have added them.
	merged := map[string][]byte{}
	maps.Copy(merged, secret.Data)
	maps.Copy(merged, data)
	if !maps.EqualFunc(merged, secret.Data, bytes.Equal) {
		secret.Data = merged
		if missing {
			_, err = s.secrets.Create(ctx, secret, metav1.CreateOptions{})
		} else {
			_, err = s.secrets.Update(ctx, secret, metav1.UpdateOptions{})
		}
		if err != nil {
			return err
		}
		s.log.Info("stored the self-signed certificate", "secret", s.name, "hosts", ring.hosts(), "expires", ring.serving.Leaf.NotAfter, "cas", len(ring.cas))
	}
	s.current.Store(&stored{ring, data[bundleKey]})
	return nil
}
