package kube_test

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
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

func TestAWatchThatEndsAtOnceIsUnhealthyAndLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, health, log := kubetest.New(), &kube.Health{}, &levels{}
		var watches atomic.Int32
		// client-go turns an EOF into a watch that is already closed.
		lift := cluster.Before("watch", func() error { watches.Add(1); return io.EOF })
		go kube.Stream[*corev1.Namespace, *corev1.NamespaceList]{
			Client: newReader(t, cluster.Config()).Namespaces, Sink: kube.OnChange[*corev1.Namespace](func() {}), Health: health, Log: slog.New(log),
		}.Run(t.Context())
		time.Sleep(time.Minute)
		for range 600 {
			if time.Sleep(100 * time.Millisecond); health.Err() == nil {
				t.Fatalf("it counts as healthy after %d empty watches", watches.Load())
			}
		}
		lift()
		time.Sleep(time.Minute)
		log.mu.Lock()
		defer log.mu.Unlock()
		if health.Err() != nil || !slices.Equal(log.logged, []slog.Level{slog.LevelWarn, slog.LevelInfo}) {
			t.Errorf("the health is %v, and the log has %v", health.Err(), log.logged)
		}
	})
}
