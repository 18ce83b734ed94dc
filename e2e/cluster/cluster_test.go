package cluster

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// bare is a Cluster with nothing running.
func bare(t *testing.T) *Cluster {
	c := &Cluster{Dir: t.TempDir(), end: func() {}}
	t.Cleanup(c.Stop)
	return c
}

func TestProcessIsRevivedUntilStopped(t *testing.T) {
	p := bare(t).newProcess("crasher", "sh", "-c", "echo ran; exit 1")
	p.revive = true
	check(t, p.start())
	check(t, waitFor(t.Context(), "a second run", func(context.Context) error {
		if strings.Count(readLog(p.logPath), "ran") < 2 {
			return errors.New("it ran once")
		}
		return nil
	}))
	p.kill()
	stopped := p.last
	if p.relaunch(); p.last != stopped {
		t.Error("it was revived after being stopped")
	}
}

func TestPortIsReservedWhileNothingListens(t *testing.T) {
	ports, err := bare(t).reservePorts(1)
	check(t, err)
	if lock, err := lockPort(ports[0]); err == nil {
		_ = lock.Close()
		t.Error("the port was given out twice")
	}
	listener, err := net.Listen("tcp", address(ports[0]))
	check(t, err)
	check(t, listener.Close())
}

func TestForwarderFollowsReadyReplicas(t *testing.T) {
	f, err := newForwarder()
	check(t, err)
	defer f.close()
	replicas := map[string]*httptest.Server{}
	for _, name := range []string{"a", "b"} {
		replicas[name] = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) }))
		defer replicas[name].Close()
		f.setReady(replicas[name].Listener.Addr().String(), true)
	}
	expect := func(when, want string) {
		t.Helper()
		var got strings.Builder
		for range 2 {
			if response, err := prober.Get("http://" + f.listener.Addr().String()); err == nil {
				_, _ = io.Copy(&got, response.Body)
				_ = response.Body.Close()
			}
		}
		if got.String() != want {
			t.Errorf("%s: answered by %q, want %q", when, got.String(), want)
		}
	}
	expect("with two replicas", "ba")
	f.refuse(true)
	expect("refusing", "")
	f.refuse(false)
	replicas["a"].Close()
	expect("after one died", "bb")
	f.setReady(replicas["b"].Listener.Addr().String(), false)
	expect("with none ready", "")
}
