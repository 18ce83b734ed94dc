package kube

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
)

const (
	defaultPageSize = 500
	pageTimeout     = time.Minute
	watchLifetime   = 5 * time.Minute
)

// ErrSyncing is the state of a stream that has not finished its first list.
var ErrSyncing = errors.New("the first list has not finished")

// Client is what typed, dynamic and metadata clients have in common.
type Client[L runtime.Object] interface {
	List(ctx context.Context, opts metav1.ListOptions) (L, error)
	Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error)
}

// Sink receives the objects, always on the stream's goroutine.
type Sink[T metav1.Object] interface {
	// Begin starts a complete list. End finishes it: what was not Put in between is gone.
	Begin()
	End(ctx context.Context)
	Put(ctx context.Context, object T)
	Delete(ctx context.Context, object T)
}

// Each lists in pages, and returns the list's resourceVersion.
func Each[T metav1.Object, L runtime.Object](ctx context.Context, client Client[L], opts metav1.ListOptions, visit func(T) error) (string, error) {
	opts.Limit = cmp.Or(opts.Limit, defaultPageSize)
	for {
		pageCtx, cancel := context.WithTimeout(ctx, pageTimeout)
		page, err := client.List(pageCtx, opts)
		cancel()
		if err != nil {
			return "", err
		}
		if err := meta.EachListItem(page, func(item runtime.Object) error { return visit(item.(T)) }); err != nil {
			return "", err
		}
		list, err := meta.ListAccessor(page)
		if err != nil {
			return "", err
		}
		if opts.Continue = list.GetContinue(); opts.Continue == "" {
			return list.GetResourceVersion(), nil
		}
	}
}

// Health says whether a stream's objects are known.
type Health struct{ state atomic.Pointer[error] }

// Err is nil while the sink is up to date.
func (h *Health) Err() error { return ptr.Deref(h.state.Load(), ErrSyncing) }

func (h *Health) set(err error) { h.state.Store(&err) }

// Stream feeds one resource to a Sink.
type Stream[T metav1.Object, L runtime.Object] struct {
	Client  Client[L]
	Options metav1.ListOptions
	Sink    Sink[T]
	Health  *Health
	// Work, if set, runs between two events whenever Wake delivers.
	Wake <-chan struct{}
	Work func(ctx context.Context)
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
		if err != nil {
			s.Health.set(err)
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

// watch returns the version to resume from.
func (s Stream[T, L]) watch(ctx context.Context, version string) (string, error) {
	var events <-chan watch.Event
	if !s.Once {
		// The server ends the watch; our own deadline is for a server that has gone silent.
		lifetime := watchLifetime + rand.N(watchLifetime)
		watchCtx, cancel := context.WithTimeout(ctx, lifetime+pageTimeout)
		defer cancel()
		opts := s.Options
		opts.Limit, opts.ResourceVersion, opts.AllowWatchBookmarks = 0, version, true
		opts.TimeoutSeconds = ptr.To(int64(lifetime.Seconds()))
		w, err := s.Client.Watch(watchCtx, opts)
		if err != nil {
			return version, err
		}
		defer w.Stop()
		events = w.ResultChan()
	}
	s.Health.set(nil)
	for {
		select {
		case <-ctx.Done():
			return version, nil
		case <-s.Wake:
			s.Work(ctx)
		case event, open := <-events:
			if !open {
				return version, nil
			}
			object, ok := event.Object.(T)
			if event.Type == watch.Error || !ok {
				return version, apierrors.FromObject(event.Object)
			}
			version = object.GetResourceVersion()
			switch event.Type {
			case watch.Added, watch.Modified:
				s.Sink.Put(ctx, object)
			case watch.Deleted:
				s.Sink.Delete(ctx, object)
			}
		}
	}
}
