// Package work runs a function over a queue of keys.
package work

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// Queue hands each key to one worker at a time. It drops keys while it is not
// running, so that a replica which does not lead collects nothing.
type Queue[K comparable] struct {
	mu      sync.RWMutex
	running workqueue.TypedRateLimitingInterface[K]
}

// Add asks for a key to be handled after a delay.
func (q *Queue[K]) Add(key K, after time.Duration) {
	q.mu.RLock()
	defer q.mu.RUnlock()
	if q.running != nil {
		q.running.AddAfter(key, after)
	}
}

// Job is what a Queue does.
type Job[K comparable] struct {
	Workers int
	// Start, if set, adds the first keys.
	Start func()
	// Handle returns when to be called again, or 0. An error is retried with backoff.
	Handle func(ctx context.Context, key K) (again time.Duration, err error)
	Log    *slog.Logger
}

// Run returns when ctx has ended and the workers have stopped. It may be called again after that.
func (q *Queue[K]) Run(ctx context.Context, job Job[K]) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[K](100*time.Millisecond, 10*time.Second))
	q.set(queue)
	defer q.set(nil)
	if job.Start != nil {
		job.Start()
	}
	var workers sync.WaitGroup
	for range job.Workers {
		workers.Go(func() {
			for key, closed := queue.Get(); !closed; key, closed = queue.Get() {
				if ctx.Err() == nil {
					job.handle(ctx, queue, key)
				}
				queue.Done(key)
			}
		})
	}
	<-ctx.Done()
	queue.ShutDown()
	workers.Wait()
}

func (q *Queue[K]) set(queue workqueue.TypedRateLimitingInterface[K]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.running = queue
}

func (j Job[K]) handle(ctx context.Context, queue workqueue.TypedRateLimitingInterface[K], key K) {
	again, err := j.Handle(ctx, key)
	if err != nil {
		if ctx.Err() == nil {
			j.Log.Warn("will try again", "key", key, "error", err)
		}
		queue.AddRateLimited(key)
		return
	}
	queue.Forget(key)
	if again > 0 {
		queue.AddAfter(key, again)
	}
}

// Backoff returns how long to wait after some attempts: nothing after the first,
// then a time that doubles up to the limit.
func Backoff(attempts int32, limit time.Duration) time.Duration {
	if attempts <= 1 {
		return 0
	}
	return min(limit, 50*time.Millisecond<<min(attempts-2, 20))
}

// Soonest returns the shorter of two delays, where 0 means never.
func Soonest(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
