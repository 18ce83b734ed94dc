package kube

import (
	"context"
	"slices"
	"sync"
)

// Group runs one stream per key, and follows a changing list of keys.
type Group[K comparable] struct {
	all     sync.WaitGroup
	mu      sync.RWMutex
	running map[K]*member
}

type member struct {
	health Health
	stop   context.CancelFunc
	done   chan struct{}
}

// NewGroup returns an empty Group.
func NewGroup[K comparable]() *Group[K] { return &Group[K]{running: map[K]*member{}} }

// Keep stops the streams whose keys are not listed, waits for them, and then
// starts the missing ones. Only one goroutine may call it.
func (g *Group[K]) Keep(ctx context.Context, keys []K, run func(ctx context.Context, key K, health *Health)) {
	for key, m := range g.running {
		if !slices.Contains(keys, key) {
			m.stop()
			<-m.done
			g.mu.Lock()
			delete(g.running, key)
			g.mu.Unlock()
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, key := range keys {
		if g.running[key] == nil {
			ctx, stop := context.WithCancel(ctx)
			m := &member{stop: stop, done: make(chan struct{})}
			g.running[key] = m
			g.all.Go(func() {
				defer close(m.done)
				run(ctx, key, &m.health)
			})
		}
	}
}

// Err is nil while the key's stream runs and is up to date.
func (g *Group[K]) Err(key K) error {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if m := g.running[key]; m != nil {
		return m.health.Err()
	}
	return ErrSyncing
}

// Failing returns the streams that are not up to date.
func (g *Group[K]) Failing() map[K]error {
	g.mu.RLock()
	defer g.mu.RUnlock()
	failing := map[K]error{}
	for key, m := range g.running {
		if err := m.health.Err(); err != nil {
			failing[key] = err
		}
	}
	return failing
}

// Len counts the streams.
func (g *Group[K]) Len() int {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return len(g.running)
}

// Wait returns when the context has ended and every stream has stopped.
func (g *Group[K]) Wait() { g.all.Wait() }
