package kubetest

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Errors to fail with. Any other that is no StatusError is a broken connection.
var (
	ErrUnavailable = apierrors.NewServiceUnavailable("the server is unavailable")
	ErrForbidden   = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("RBAC says no"))
)

type hook struct {
	pattern *regexp.Regexp
	// after is set for a hook between a request's effect and its answer.
	after bool
	run   func(ctx context.Context, lifted <-chan struct{}) error
	// lifted is closed when the hook ends.
	lifted chan struct{}
}

// A pattern is a regular expression for the start of a request's line, such as "get secrets a/b" or "(list|watch) secrets".
func compile(pattern string) *regexp.Regexp { return regexp.MustCompile("^(?:" + pattern + ")") }

func (s *Server) add(pattern string, after bool, run func(context.Context, <-chan struct{}) error) (lift func()) {
	h := &hook{compile(pattern), after, run, make(chan struct{})}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hooks = append(s.hooks, h)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.hooks = slices.DeleteFunc(slices.Clone(s.hooks), func(other *hook) bool { return other == h })
		close(h.lifted)
	}
}

func (s *Server) intercept(ctx context.Context, line string, after bool) error {
	s.mu.Lock()
	if !after {
		s.requests = append(s.requests, line)
	}
	hooks := s.hooks
	s.mu.Unlock()
	for _, h := range hooks {
		if h.after == after && h.pattern.MatchString(line) {
			if err := h.run(ctx, h.lifted); err != nil {
				return err
			}
		}
	}
	return nil
}

// Before calls do ahead of each request that matches. An error from it is the answer.
func (s *Server) Before(pattern string, do func() error) (lift func()) {
	return s.add(pattern, false, func(context.Context, <-chan struct{}) error { return do() })
}

// Fail answers with an error.
func (s *Server) Fail(pattern string, err error) (lift func()) {
	return s.Before(pattern, func() error { return err })
}

// FailAnswer carries requests out, and then answers with an error.
func (s *Server) FailAnswer(pattern string, err error) (lift func()) {
	return s.add(pattern, true, func(context.Context, <-chan struct{}) error { return err })
}

func wait(atMost time.Duration) func(context.Context, <-chan struct{}) error {
	return func(ctx context.Context, lifted <-chan struct{}) error {
		select {
		case <-ctx.Done():
		case <-lifted:
		case <-time.After(atMost):
		}
		return ctx.Err()
	}
}

const forever = 1000 * time.Hour

// Delay makes requests slow. A bubble's clock stands still while a goroutine waits for a mutex or a
// sync.Once, so a request that is made under one must not be delayed or held.
func (s *Server) Delay(pattern string, by time.Duration) (lift func()) {
	return s.add(pattern, false, wait(by))
}

// Hold keeps requests from being carried out.
func (s *Server) Hold(pattern string) (lift func()) { return s.Delay(pattern, forever) }

// HoldAnswer carries requests out, and lets their answers grow old.
func (s *Server) HoldAnswer(pattern string) (lift func()) { return s.add(pattern, true, wait(forever)) }

// Lag holds back the events of a resource's watches, which stay open.
func (s *Server) Lag(resource string) (lift func()) {
	set := func(lagging bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.lagging[resource] = lagging
		s.wake(resource)
	}
	set(true)
	return func() { set(false) }
}

// Expire makes changes that no watch of the resource sees, and then ends those watches with a 410.
func (s *Server) Expire(resource string, unseen func()) {
	defer s.Lag(resource)()
	unseen()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record(event{})
	s.expired[resource] = len(s.events)
}

// Calls returns the lines of the requests that match and that were made while do ran.
func (s *Server) Calls(pattern string, do func()) []string {
	s.mu.Lock()
	first := len(s.requests)
	s.mu.Unlock()
	do()
	s.mu.Lock()
	defer s.mu.Unlock()
	matches := compile(pattern).MatchString
	return slices.DeleteFunc(slices.Clone(s.requests[first:]), func(line string) bool { return !matches(line) })
}
