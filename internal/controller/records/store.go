// Package records stores Cleanups, keeps all of them cached, and runs the loop that works on the open ones.
package records

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/clock"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// Store sees its own writes at once. What it returns is shared: copy before changing.
//
// It is no informer, because an informer does not say when its watch is broken. The budget and the
// gate must know that. Its handlers would also hear of our own writes only a round trip later.
type Store struct {
	client    *Client
	clock     clock.PassiveClock
	log       *slog.Logger
	written   func(before, after *api.Cleanup)
	listeners []func(before, after *api.Cleanup)
	health    kube.Health
	unlisted  map[string]*api.Cleanup

	mu        sync.RWMutex
	byName    map[string]*api.Cleanup
	bySubject map[downstream.Subject][]string
}

// NewStore returns an empty Store. written hears of each status that it writes.
func NewStore(client *Client, written func(before, after *api.Cleanup), clock clock.PassiveClock, log *slog.Logger) *Store {
	return &Store{client: client, written: written, clock: clock, log: log, byName: map[string]*api.Cleanup{}, bySubject: map[downstream.Subject][]string{}}
}

// Listen must be called before Run. One of before and after may be nil.
func (s *Store) Listen(changed func(before, after *api.Cleanup)) {
	s.listeners = append(s.listeners, changed)
}

// Run keeps the cache up to date until ctx ends.
func (s *Store) Run(ctx context.Context) {
	kube.Stream[*api.Cleanup, *api.CleanupList]{Client: s.client, Sink: sink{s}, Health: &s.health, Log: s.log.With("resource", "cleanups")}.Run(ctx)
}

// Err is nil while the cache is up to date.
func (s *Store) Err() error { return s.health.Err() }

// Get returns nil if there is no such record.
func (s *Store) Get(name string) *api.Cleanup {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byName[name]
}

// Fetch is Get from the API server.
func (s *Store) Fetch(ctx context.Context, name string) (*api.Cleanup, error) {
	return s.client.Get(ctx, name, metav1.GetOptions{})
}

// All returns every record, in no order.
func (s *Store) All() []*api.Cleanup {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.byName))
}

// Of returns a subject's records, the oldest first.
func (s *Store) Of(subject downstream.Subject) []*api.Cleanup {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var found []*api.Cleanup
	for _, name := range s.bySubject[subject] {
		found = append(found, s.byName[name])
	}
	slices.SortFunc(found, func(a, b *api.Cleanup) int {
		return cmp.Or(a.Spec.ChangedAt.Compare(b.Spec.ChangedAt.Time), cmp.Compare(a.Name, b.Name))
	})
	return found
}

// Open is Of without the finished ones.
func (s *Store) Open(subject downstream.Subject) []*api.Cleanup {
	return slices.DeleteFunc(s.Of(subject), (*api.Cleanup).Finished)
}

func newer(a, b metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err != nil || order > 0
}

// remember ignores what the watch delivers late about a record that we have written since.
func (s *Store) remember(c *api.Cleanup, force bool) {
	c.ManagedFields = nil
	s.mu.Lock()
	before := s.byName[c.Name]
	if before != nil && (before.ResourceVersion == c.ResourceVersion || !force && !newer(c, before)) {
		s.mu.Unlock()
		return
	}
	s.unlink(before)
	subject := downstream.SubjectOf(c)
	s.byName[c.Name], s.bySubject[subject] = c, append(s.bySubject[subject], c.Name)
	s.mu.Unlock()
	s.notify(before, c)
}

func (s *Store) forget(c *api.Cleanup) {
	s.mu.Lock()
	before := s.byName[c.Name]
	if before == nil || before.UID != c.UID {
		s.mu.Unlock()
		return
	}
	s.unlink(before)
	s.mu.Unlock()
	s.notify(before, nil)
}

func (s *Store) unlink(c *api.Cleanup) {
	if c == nil {
		return
	}
	subject := downstream.SubjectOf(c)
	delete(s.byName, c.Name)
	if s.bySubject[subject] = slices.DeleteFunc(s.bySubject[subject], func(name string) bool { return name == c.Name }); len(s.bySubject[subject]) == 0 {
		delete(s.bySubject, subject)
	}
}

func (s *Store) notify(before, after *api.Cleanup) {
	for _, listener := range s.listeners {
		listener(before, after)
	}
}

type sink struct{ *Store }

func (s sink) Begin() {
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.unlisted = maps.Clone(s.byName)
}

func (s sink) End(context.Context) {
	for _, c := range s.unlisted {
		s.forget(c)
	}
	s.unlisted = nil
}

func (s sink) Put(_ context.Context, c *api.Cleanup) {
	// A list may go back in time, after etcd was restored.
	untouched := s.unlisted[c.Name] != nil && s.unlisted[c.Name] == s.Get(c.Name)
	delete(s.unlisted, c.Name)
	own := *c // Lets go of the page that it came in.
	s.remember(&own, untouched)
}

func (s sink) Delete(_ context.Context, c *api.Cleanup) { s.forget(c) }

// FreeName returns the name, with a number if a finished record has it: a finished
// one must not hide a later event. Only the leader may rely on it.
func (s *Store) FreeName(name string) string { return s.numbered(name, (*api.Cleanup).Finished) }

// Attempt returns the name for a transition, with a number if earlier attempts at it were withdrawn. Their records stay as they are.
func (s *Store) Attempt(name string) string { return s.numbered(name, NeverLanded) }

func (s *Store) numbered(name string, taken func(*api.Cleanup) bool) string {
	for n, next := 2, name; ; n, next = n+1, name+"-"+strconv.Itoa(n) {
		if c := s.Get(next); c == nil || !taken(c) {
			return next
		}
	}
}
