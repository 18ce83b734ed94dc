package urwriter

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"
)

const (
	// maxBatch is what Kyverno itself puts in one request.
	maxBatch = 100
	// maxOutstanding keeps us far from the 1,000 requests at which Kyverno stops making its own.
	maxOutstanding = 50
	// linger is how long a request collects triggers while an equal one is outstanding.
	linger = 250 * time.Millisecond
)

// State is how an UpdateRequest stands.
type State string

// The states. Completed does not mean that anything was deleted or generated.
const (
	Pending   State = "Pending"
	Completed State = "Completed"
	Failed    State = "Failed"
	TimedOut  State = "TimedOut"
	Cancelled State = "Cancelled"
	// Unknown is a request that vanished while we could not watch it.
	Unknown State = "Unknown"
)

// Receipt describes an UpdateRequest, which Kyverno deletes as soon as it is done.
type Receipt struct {
	Request
	Namespace, Name string
	// Triggers is how many shared it.
	Triggers              int
	State                 State
	Message               string
	CreatedAt, FinishedAt time.Time
}

// Options configure a Writer.
type Options struct {
	// Namespace is Kyverno's.
	Namespace string
	// Timeout is how long Kyverno has before a deleting request is taken back. A generating one gets six times that.
	Timeout time.Duration
	// Owner, if set, labels the requests in the place of gpol-reaper, so that a running server does not purge them.
	Owner string
	// Finished, if set, is called once for each UpdateRequest.
	Finished func(Receipt)
}

// Writer is safe for concurrent use.
type Writer struct {
	client  dynamic.ResourceInterface
	options Options
	slots   chan struct{}

	mu      sync.Mutex
	filling map[Request]*batch
	// last is the newest batch of each Request that is not finished.
	last map[Request]*batch
	// following are the names of our UpdateRequests that someone is waiting for.
	following map[string]bool
}

// batch is one UpdateRequest.
type batch struct {
	triggers []*Trigger
	cancel   context.CancelFunc
	sealed   bool
	// first is valid once written is closed; final and err once done is.
	written, done chan struct{}
	first, final  Receipt
	err           error
}

// New returns a Writer.
func New(client dynamic.Interface, options Options) *Writer {
	return &Writer{
		client: client.Resource(updateRequests).Namespace(options.Namespace), options: options,
		slots:   make(chan struct{}, maxOutstanding),
		filling: map[Request]*batch{}, last: map[Request]*batch{}, following: map[string]bool{},
	}
}

// Send has Kyverno carry out a request for one trigger, and returns when the
// UpdateRequest has ended. It calls written, if that is set, once the
// UpdateRequest is Pending. An error means that there never was one.
//
// An UpdateRequest has no preconditions, so when ctx ends it is deleted, also
// for the other triggers that share it.
func (w *Writer) Send(ctx context.Context, r Request, t Trigger, written func(Receipt)) (Receipt, error) {
	if err := ctx.Err(); err != nil {
		return Receipt{}, err
	}
	b := w.join(ctx, r, &t)
	stop := context.AfterFunc(ctx, func() { w.leave(b, &t) })
	defer stop()
	select {
	case <-b.written:
	case <-b.done:
	}
	w.mu.Lock()
	member := slices.Contains(b.triggers, &t)
	w.mu.Unlock()
	if !member {
		return Receipt{}, ctx.Err()
	}
	if written != nil && b.first.Name != "" {
		written(b.first)
	}
	<-b.done
	return b.final, b.err
}

func (w *Writer) join(ctx context.Context, r Request, t *Trigger) *batch {
	w.mu.Lock()
	defer w.mu.Unlock()
	b := w.filling[r]
	if b == nil {
		// The batch outlives the caller that happened to open it.
		batchCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		b = &batch{cancel: cancel, written: make(chan struct{}), done: make(chan struct{})}
		go w.run(batchCtx, r, b, w.last[r])
		w.filling[r], w.last[r] = b, b
	}
	if b.triggers = append(b.triggers, t); len(b.triggers) == maxBatch {
		delete(w.filling, r)
	}
	return b
}

func (w *Writer) leave(b *batch, t *Trigger) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if b.sealed {
		b.cancel()
	} else {
		b.triggers = slices.DeleteFunc(b.triggers, func(other *Trigger) bool { return other == t })
	}
}

// run sends at once when nothing is ahead of it, so batching costs a lone request no time.
func (w *Writer) run(ctx context.Context, r Request, b, ahead *batch) {
	defer close(b.done)
	defer b.cancel()
	if ahead != nil {
		select {
		case <-ahead.done:
		case <-time.After(linger):
		}
	}
	w.slots <- struct{}{}
	defer func() { <-w.slots }()

	name := owner + "-" + rand.String(10)
	var triggers []Trigger
	w.mu.Lock()
	b.sealed, w.following[name] = true, true
	if w.filling[r] == b {
		delete(w.filling, r)
	}
	for _, t := range b.triggers {
		triggers = append(triggers, *t)
	}
	w.mu.Unlock()

	if len(triggers) > 0 {
		b.final, b.err = w.carryOut(ctx, r, name, triggers, func(first Receipt) {
			b.first = first
			close(b.written)
		})
		if b.err == nil && w.options.Finished != nil {
			w.options.Finished(b.final)
		}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.following, name)
	if w.last[r] == b {
		delete(w.last, r)
	}
}
