package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const testInterval = 10 * time.Millisecond

// issued returns the files of a new CA and certificate.
func issued(t *testing.T) map[string][]byte {
	t.Helper()
	ring, err := keyring{}.renew(time.Now(), []string{"localhost"})
	must(t, err)
	files, err := ring.encode()
	must(t, err)
	delete(files, caKeyKey)
	return files
}

func write(t *testing.T, dir string, files map[string][]byte) string {
	t.Helper()
	for name, content := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return dir
}

// project updates dir as the kubelet does: each file is a link through ..data, which is swapped.
func project(t *testing.T, dir string, files map[string][]byte) {
	t.Helper()
	data := filepath.Join(dir, "..data")
	old, noOld := os.Readlink(data)
	next, err := os.MkdirTemp(dir, "..rev")
	must(t, err)
	must(t, os.Symlink(write(t, next, files), data+"_tmp"))
	must(t, os.Rename(data+"_tmp", data))
	if noOld == nil {
		must(t, os.RemoveAll(old))
		return
	}
	for name := range files {
		must(t, os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)))
	}
}

func watch(t *testing.T, dir string) (Source, <-chan struct{}) {
	t.Helper()
	source, err := fromDir(dir, testInterval)
	must(t, err)
	changes, done := make(chan struct{}, 100), make(chan error)
	go func() { done <- source.Run(t.Context(), func() { changes <- struct{}{} }) }()
	t.Cleanup(func() { must(t, <-done) })
	return source, changes
}

func awaitFiles(t *testing.T, s Source, files map[string][]byte) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), testInterval, 20*time.Second, true, func(context.Context) (bool, error) {
		return bytes.Equal(s.CABundle(), files[bundleKey]) && verify(s, files[bundleKey], "localhost", time.Now()) == nil, nil
	})
	if err != nil {
		t.Fatalf("the new files were not loaded: %v", err)
	}
}

func TestDirFollowsTheKubeletUnderTraffic(t *testing.T) {
	revisions := []map[string][]byte{issued(t), issued(t), issued(t), issued(t)}
	roots := x509.NewCertPool()
	for _, files := range revisions {
		roots.AppendCertsFromPEM(files[bundleKey])
	}
	dir := t.TempDir()
	project(t, dir, revisions[0])
	source, changes := watch(t, dir)

	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = &tls.Config{GetCertificate: source.GetCertificate}
	server.StartTLS()
	defer server.Close()
	ctx, stop := context.WithCancel(t.Context())
	traffic := make(chan error, 1)
	go func() {
		client := &http.Client{Transport: &http.Transport{
			DisableKeepAlives: true,
			TLSClientConfig:   &tls.Config{RootCAs: roots, ServerName: "localhost"},
		}}
		for n := 0; n == 0 || ctx.Err() == nil; n++ {
			response, err := client.Get(server.URL)
			if err != nil {
				traffic <- fmt.Errorf("request %d: %w", n, err)
				return
			}
			_ = response.Body.Close()
		}
		traffic <- nil
	}()

	for _, files := range revisions[1:] {
		project(t, dir, files)
		awaitFiles(t, source, files)
		select {
		case <-changes:
		case <-time.After(20 * time.Second):
			t.Error("the bundle changed, and changed was not called")
		}
	}
	stop()
	must(t, <-traffic)
	if len(changes) != 0 {
		t.Errorf("changed was called %d times too often", len(changes))
	}
}

func TestDirKeepsTheOldFilesWhileHalfWritten(t *testing.T) {
	old, next := issued(t), issued(t)
	dir := write(t, t.TempDir(), old)
	source, changes := watch(t, dir)

	write(t, dir, map[string][]byte{certKey: next[certKey], bundleKey: next[bundleKey][:100]})
	time.Sleep(20 * testInterval)
	must(t, verify(source, old[bundleKey], "localhost", time.Now()))
	if !bytes.Equal(source.CABundle(), old[bundleKey]) || len(changes) != 0 {
		t.Error("a truncated ca.crt replaced the bundle")
	}

	write(t, dir, next)
	awaitFiles(t, source, next)
}

func TestDirWithoutCA(t *testing.T) {
	files := issued(t)
	dir := write(t, t.TempDir(), map[string][]byte{certKey: files[certKey], keyKey: files[keyKey]})
	source, _ := watch(t, dir)
	if bundle := source.CABundle(); bundle != nil {
		t.Errorf("CABundle() = %q, want nil", bundle)
	}
	write(t, dir, files)
	awaitFiles(t, source, files)
}

func TestDirNamesWhatIsWrong(t *testing.T) {
	a, b := issued(t), issued(t)
	for want, files := range map[string]map[string][]byte{
		"tls.crt: no such file":         {},
		"tls.key: no such file":         {certKey: a[certKey]},
		"does not match":                {certKey: a[certKey], keyKey: b[keyKey]},
		"ca.crt: data does not contain": {certKey: a[certKey], keyKey: a[keyKey], bundleKey: []byte("nonsense")},
	} {
		if _, err := FromDir(write(t, t.TempDir(), files)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}
