package kube

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Signal wakes one goroutine. Raising it many times wakes it once.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait returns when the signal is raised or the time has passed, and false when ctx has ended.
func (s Signal) Wait(ctx context.Context, atMost time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-s:
	case <-time.After(atMost):
	}
	return ctx.Err() == nil
}

// Sleep returns false when ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool { return Signal(nil).Wait(ctx, d) }

// OnChange is a Sink for a caller that only needs to know that something happened.
type OnChange[T metav1.Object] func()

// Begin implements Sink.
func (OnChange[T]) Begin() {}

// End implements Sink.
func (f OnChange[T]) End(context.Context) { f() }

// Put implements Sink.
func (f OnChange[T]) Put(context.Context, T) { f() }

// Delete implements Sink.
func (f OnChange[T]) Delete(context.Context, T) { f() }
