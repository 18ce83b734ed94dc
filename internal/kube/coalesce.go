package kube

import (
	"context"
	"sync"
	"time"
)

// longestWait keeps one read that hangs from holding up those behind it.
const longestWait = 50 * time.Millisecond

// coalescer lets callers share a read without making it any older: each gets the
// answer of one that began after it asked. Callers must not modify that answer.
type coalescer[K comparable, V any] struct {
	mu   sync.Mutex
	last map[K]*read[V]
}

type read[V any] struct {
	begun bool
	done  chan struct{}
	value V
	err   error
}

func (c *coalescer[K, V]) do(ctx context.Context, key K, call func(context.Context) (V, error)) (none V, _ error) {
	c.mu.Lock()
	r := c.last[key]
	if r == nil || r.begun {
		ahead := r
		r = &read[V]{done: make(chan struct{})}
		if c.last == nil {
			c.last = map[K]*read[V]{}
		}
		c.last[key] = r
		go c.run(context.WithoutCancel(ctx), key, r, ahead, call)
	}
	c.mu.Unlock()
	select {
	case <-r.done:
		return r.value, r.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (c *coalescer[K, V]) run(ctx context.Context, key K, r, ahead *read[V], call func(context.Context) (V, error)) {
	if ahead != nil {
		Signal(ahead.done).Wait(ctx, longestWait)
	}
	c.mu.Lock()
	r.begun = true
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	r.value, r.err = call(ctx)
	close(r.done)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last[key] == r {
		delete(c.last, key)
	}
}
