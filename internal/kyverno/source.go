package kyverno

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// refusedPause is the time between two tries of what RBAC forbids, which only a person can change.
const refusedPause = time.Minute

// listing is what was read of one resource, by name.
type listing[V any] struct {
	items map[string]V
	// err is kube.ErrSyncing until the first answer.
	err error
}

// source follows one resource that we may have no right to read, and keeps what read makes of each object.
type source[T metav1.Object, L runtime.Object, V any] struct {
	client  kube.Client[L]
	options metav1.ListOptions
	read    func(object T, last *V) V
	changed func()

	// refused ends the current try.
	refused func()
	// listed collects a complete list.
	listed map[string]V

	mu sync.Mutex
	// now is nil until the first answer. Its map never changes.
	now *listing[V]
}

func (s *source[T, L, V]) listing() listing[V] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.now == nil {
		return listing[V]{err: kube.ErrSyncing}
	}
	return *s.now
}

func (s *source[T, L, V]) set(items map[string]V, err error) {
	s.mu.Lock()
	s.now = &listing[V]{items, err}
	s.mu.Unlock()
	s.changed()
}

func (s *source[T, L, V]) run(ctx context.Context, once bool) {
	for {
		try, cancel := context.WithCancel(ctx)
		s.refused = cancel
		kube.Stream[T, L]{Client: s, Options: s.options, Sink: s, Health: &kube.Health{}, Once: once}.Run(try)
		cancel()
		if once || !kube.Sleep(ctx, refusedPause) {
			return
		}
	}
}

// List implements kube.Client. What was read outlasts an outage, but not the right to read it.
func (s *source[T, L, V]) List(ctx context.Context, opts metav1.ListOptions) (L, error) {
	list, err := s.client.List(ctx, opts)
	if apierrors.IsForbidden(err) {
		s.set(nil, err)
		s.refused()
	} else if err != nil && errors.Is(s.listing().err, kube.ErrSyncing) {
		s.set(nil, err)
	}
	return list, err
}

// Watch implements kube.Client.
func (s *source[T, L, V]) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	w, err := s.client.Watch(ctx, opts)
	if apierrors.IsForbidden(err) {
		s.refused()
	}
	return w, err
}

// Begin implements kube.Sink.
func (s *source[T, L, V]) Begin() { s.listed = map[string]V{} }

// End implements kube.Sink.
func (s *source[T, L, V]) End(context.Context) {
	s.set(s.listed, nil)
	s.listed = nil
}

// Put implements kube.Sink.
func (s *source[T, L, V]) Put(_ context.Context, object T) {
	items := s.listing().items
	var last *V
	if v, seen := items[object.GetName()]; seen {
		last = &v
	}
	if s.listed != nil {
		s.listed[object.GetName()] = s.read(object, last)
		return
	}
	items = maps.Clone(items)
	items[object.GetName()] = s.read(object, last)
	s.set(items, nil)
}

// Delete implements kube.Sink.
func (s *source[T, L, V]) Delete(_ context.Context, object T) {
	items := maps.Clone(s.listing().items)
	delete(items, object.GetName())
	s.set(items, nil)
}
