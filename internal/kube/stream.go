package kube

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
)

const (
	watchLifetime = 5 * time.Minute
	// proving is how long a watch that brings nothing must last to count. client-go answers a broken connection with one that is already closed.
	proving = 250 * time.Millisecond
)

var errEmptyWatch = errors.New("the watch ended as soon as it began")

// ErrSyncing is the state of a stream that has not finished its first list.
var ErrSyncing = errors.New("the first list has not finished")

// Sink receives the objects, always on the stream's goroutine.
type Sink[T metav1.Object] interface {
	// Begin starts a complete list. End finishes it: what was not Put in between is gone.
	Begin()
	End(ctx context.Context)
	Put(ctx context.Context, object T)
	Delete(ctx context.Context, object T)
}

// Health says whether a stream's objects are known.
type Health struct{ state atomic.Pointer[error] }

// Err is nil while the sink is up to date.
func (h *Health) Err() error { return ptr.Deref(h.state.Load(), ErrSyncing) }

// Reset is for a stream that begins anew.
func (h *Health) Reset() { h.state.Store(nil) }

func (h *Health) set(err error) { h.state.Store(&err) }

// Stream feeds one resource to a Sink. Unlike an informer it keeps nothing, so large objects
// pass through without staying in memory, and it knows when it is behind.
type Stream[T metav1.Object, L runtime.Object] struct {
	Client  Client[L]
	Options metav1.ListOptions
	Sink    Sink[T]
	Health  *Health
	// Log, if set, is told when the stream fails and when it recovers.
	Log *slog.Logger
	// Once lists without watching, for a reader that may lack the right to watch.
	Once bool
}

// Run returns when ctx ends. It retries every failure.
func (s Stream[T, L]) Run(ctx context.Context) {
	fresh := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 100, Cap: 5 * time.Second}
	backoff, version := fresh, ""
	for ctx.Err() == nil {
		var err error
		if version == "" {
			version, err = s.list(ctx)
		}
		started := time.Now()
		if err == nil {
			version, err = s.watch(ctx, version)
		}
		if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
			version = ""
		}
		if err == nil {
			// The sink counts as up to date, so it must not be left behind. In a burst, the API server ends many watches.
			backoff = fresh
			continue
		}
		if ctx.Err() == nil {
			s.report(err)
		}
		if time.Since(started) > fresh.Cap {
			backoff = fresh
		}
		select {
		case <-ctx.Done():
		case <-time.After(backoff.Step()):
		}
	}
}

func (s Stream[T, L]) list(ctx context.Context) (string, error) {
	s.Sink.Begin()
	version, err := Each(ctx, s.Client, s.Options, func(object T) error {
		s.Sink.Put(ctx, object)
		return ctx.Err()
	})
	if err == nil {
		s.Sink.End(ctx)
	}
	return version, err
}

// report logs a failure once, however long it lasts.
func (s Stream[T, L]) report(err error) {
	before := s.Health.Err()
	s.Health.set(err)
	switch failed := before != nil && !errors.Is(before, ErrSyncing); {
	case s.Log == nil:
	case err != nil && !failed:
		s.Log.Warn("a list or watch failed, and is tried again", "error", err)
	case err == nil && failed:
		s.Log.Info("a watch is up to date again")
	}
}

// watch returns the version to resume from.
func (s Stream[T, L]) watch(ctx context.Context, version string) (string, error) {
	if s.Once {
		s.report(nil)
		<-ctx.Done()
		return version, nil
	}
	// The server ends the watch; our own deadlines are for a server that has gone silent.
	lifetime := watchLifetime + rand.N(watchLifetime)
	ctx, cancel := context.WithTimeout(ctx, lifetime+pageTimeout)
	defer cancel()
	opts := s.Options
	opts.Limit, opts.ResourceVersion, opts.AllowWatchBookmarks = 0, version, true
	opts.TimeoutSeconds = ptr.To(int64(lifetime.Seconds()))
	unanswered := time.AfterFunc(Timeout, cancel)
	w, err := s.Client.Watch(ctx, opts)
	if unanswered.Stop(); err != nil {
		return version, err
	}
	defer w.Stop()
	if errors.Is(s.Health.Err(), ErrSyncing) {
		s.report(nil)
	}
	for proven, empty := time.After(proving), true; ; {
		select {
		case <-ctx.Done():
			return version, ctx.Err()
		case <-proven:
			empty = false
			s.report(nil)
		case event, open := <-w.ResultChan():
			if !open && empty {
				return version, errEmptyWatch
			} else if !open {
				return version, nil
			}
			object, ok := event.Object.(T)
			if event.Type == watch.Error || !ok {
				return version, apierrors.FromObject(event.Object)
			}
			version, empty = object.GetResourceVersion(), empty && event.Type == watch.Bookmark
			switch event.Type {
			case watch.Added, watch.Modified:
				s.Sink.Put(ctx, object)
			case watch.Deleted:
				s.Sink.Delete(ctx, object)
			}
		}
	}
}
