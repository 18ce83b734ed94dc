package kube_test

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// levels is a log that keeps only the level of each line.
type levels struct {
	slog.Handler
	mu     sync.Mutex
	logged []slog.Level
}

func (*levels) Enabled(context.Context, slog.Level) bool { return true }

func (l *levels) Handle(_ context.Context, r slog.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.logged = append(l.logged, r.Level)
	return nil
}

// hangingUp answers as client-go does after an EOF: with a watch that is already closed.
type hangingUp struct {
	script
	mended atomic.Bool
}

func (c *hangingUp) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	if c.mended.Load() {
		return watch.NewFake(), nil
	}
	return watch.NewEmptyWatch(), nil
}

func TestAWatchThatEndsAtOnceIsUnhealthyAndLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, health, log := &hangingUp{}, &kube.Health{}, &levels{}
		go kube.Stream[*corev1.Namespace, *corev1.NamespaceList]{
			Client: client, Sink: kube.OnChange[*corev1.Namespace](func() {}), Health: health, Log: slog.New(log),
		}.Run(t.Context())
		time.Sleep(time.Minute)
		for range 600 {
			if time.Sleep(100 * time.Millisecond); health.Err() == nil {
				t.Fatal("it counts as healthy")
			}
		}
		client.mended.Store(true)
		time.Sleep(time.Minute)
		log.mu.Lock()
		defer log.mu.Unlock()
		if health.Err() != nil || !slices.Equal(log.logged, []slog.Level{slog.LevelWarn, slog.LevelInfo}) {
			t.Errorf("the health is %v, and the log has %v", health.Err(), log.logged)
		}
	})
}

// overrun answers as the API server does in a burst: it ends the watch of a reader that it finds too slow.
type overrun struct {
	script
	left int
}

func (c *overrun) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	w := watch.NewFakeWithChanSize(1, false)
	if c.left > 0 {
		c.left--
		w.Modify(named("a", "6"))
		w.Stop()
	}
	return w, nil
}

func TestAWatchThatIsCutShortInABurstResumesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, health, log := &overrun{left: 20}, &kube.Health{}, &levels{}
		go kube.Stream[*corev1.Namespace, *corev1.NamespaceList]{
			Client: client, Sink: kube.OnChange[*corev1.Namespace](func() {}), Health: health, Log: slog.New(log),
		}.Run(t.Context())
		synctest.Wait()
		if client.left > 0 || health.Err() != nil || len(log.logged) > 0 {
			t.Errorf("%d changes wait, the health is %v, and the log has %v", client.left, health.Err(), log.logged)
		}
	})
}
