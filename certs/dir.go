package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
)

type mounted struct {
	pair     *certwatcher.CertWatcher
	caPath   string
	interval time.Duration
	bundle   atomic.Pointer[[]byte]
}

// FromDir serves tls.crt and tls.key from dir, with ca.crt as the bundle if it
// is there. Run reloads them. While a file is missing or half written, the last
// good one stays in use.
func FromDir(dir string) (Source, error) {
	return fromDir(dir, 2*time.Second)
}

func fromDir(dir string, interval time.Duration) (Source, error) {
	m := &mounted{caPath: filepath.Join(dir, bundleKey), interval: interval}
	bundle, err := readBundle(m.caPath)
	if err != nil {
		return nil, err
	}
	m.bundle.Store(&bundle)
	m.pair, err = certwatcher.New(filepath.Join(dir, certKey), filepath.Join(dir, keyKey))
	if err != nil {
		return nil, fmt.Errorf("load %s and %s from %s: %w", certKey, keyKey, dir, err)
	}
	m.pair.WithWatchInterval(interval)
	return m, nil
}

func (m *mounted) GetCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	return m.pair.GetCertificate(hello)
}

func (m *mounted) CABundle() []byte { return bytes.Clone(*m.bundle.Load()) }

func (m *mounted) Run(ctx context.Context, changed func()) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return m.pair.Start(ctx) })
	// certwatcher knows only the pair, and the bundle can change without it.
	wait.UntilWithContext(ctx, func(context.Context) {
		bundle, err := readBundle(m.caPath)
		if err == nil && bundle != nil && !bytes.Equal(bundle, *m.bundle.Swap(&bundle)) {
			changed()
		}
	}, m.interval)
	return group.Wait()
}

// readBundle returns nil for a missing or empty file: not every issuer names its CA.
func readBundle(path string) ([]byte, error) {
	bundle, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && len(bundle) == 0:
		return nil, nil
	case err != nil:
		return nil, err
	}
	if _, err := certutil.ParseCertsPEM(bundle); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return bundle, nil
}
