package urwriter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/client-go/util/retry"
)

const (
	withdrawTimeout = 5 * time.Second
	busyPage        = 200
)

// timeout is longer for generating: Kyverno judges the live trigger then, so the
// request cannot go stale, and a new one would only join the back of its queue.
func (w *Writer) timeout(r Request) time.Duration {
	if r.Delete {
		return w.options.Timeout
	}
	return 6 * w.options.Timeout
}

func (w *Writer) carryOut(ctx context.Context, r Request, name string, triggers []Trigger, written func(Receipt)) (Receipt, error) {
	ctx, cancel := context.WithTimeout(ctx, w.timeout(r))
	defer cancel()
	receipt := Receipt{Request: r, Namespace: w.options.Namespace, Name: name, Triggers: len(triggers), State: Pending, CreatedAt: time.Now()}
	manifest := r.Manifest(receipt.Namespace, name, triggers...)
	manifest.SetLabels(map[string]string{ownerLabel: cmp.Or(w.options.Owner, owner)})
	created, err := w.client.Create(ctx, manifest, metav1.CreateOptions{})
	if err == nil {
		// Kyverno ignores a request until its status says Pending.
		_, err = w.client.Patch(ctx, name, types.MergePatchType, []byte(`{"status":{"state":"Pending"}}`), metav1.PatchOptions{}, "status")
	}
	if err != nil {
		// Either write may have landed all the same.
		_ = w.withdraw(ctx, name)
		return Receipt{}, fmt.Errorf("writing an UpdateRequest in namespace %s: %w", receipt.Namespace, err)
	}
	written(receipt)

	var gone bool
	receipt.State, receipt.Message, gone = w.follow(ctx, r, created)
	receipt.FinishedAt = time.Now()
	if !gone && receipt.State != Completed {
		if err := w.withdraw(ctx, name); err != nil {
			receipt.Message += "; it could not be taken back yet: " + err.Error()
		}
	}
	return receipt, nil
}

// follow watches from the creation, because Kyverno may be done before the watch begins.
func (w *Writer) follow(ctx context.Context, r Request, created *unstructured.Unstructured) (state State, message string, gone bool) {
	events, err := watchtools.NewRetryWatcherWithContext(ctx, created.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			opts.FieldSelector = fields.OneTermEqualSelector("metadata.name", created.GetName()).String()
			return w.client.Watch(ctx, opts)
		},
	})
	if err != nil {
		return Unknown, err.Error(), false
	}
	defer events.Stop()
	failed := false
	for event := range events.ResultChan() {
		request, ok := event.Object.(*unstructured.Unstructured)
		if event.Type == watch.Error || !ok {
			return Unknown, "it could not be watched: " + apierrors.FromObject(event.Object).Error(), false
		}
		// Kyverno's own message is not kept: it can quote a Secret that the policy read.
		status, _, _ := unstructured.NestedString(request.Object, "status", "state")
		failed = failed || State(status) == Failed
		switch {
		case State(status) == Completed:
			return Completed, "", false
		case event.Type == watch.Deleted && failed:
			return Failed, "Kyverno gave up on it; its background controller's log says why", true
		case event.Type == watch.Deleted:
			return Failed, "it was deleted before Kyverno completed it", true
		}
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return TimedOut, fmt.Sprintf("Kyverno's background controller did not complete it in %s", w.timeout(r)), false
	}
	return Cancelled, "it was taken back", false
}

func (w *Writer) withdraw(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawTimeout)
	defer cancel()
	return retry.OnError(retry.DefaultBackoff, func(error) bool { return ctx.Err() == nil }, func() error {
		if err := w.client.Delete(ctx, name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
}

// Purge deletes the UpdateRequests of gpol-reaper that this Writer is not following.
// A crash leaves such requests, and what they ask for may no longer be right.
func (w *Writer) Purge(ctx context.Context) error {
	ours, err := w.client.List(ctx, metav1.ListOptions{LabelSelector: ownerLabel + "=" + owner})
	if apierrors.IsNotFound(err) {
		return nil // Kyverno is not installed.
	} else if err != nil {
		return fmt.Errorf("listing UpdateRequests: %w", err)
	}
	var errs []error
	for _, request := range ours.Items {
		w.mu.Lock()
		followed := w.following[request.GetName()]
		w.mu.Unlock()
		if !followed {
			errs = append(errs, w.withdraw(ctx, request.GetName()))
		}
	}
	return errors.Join(errs...)
}

// Busy reports whether Kyverno has, or may have, requests of its own to carry out for a policy.
func (w *Writer) Busy(ctx context.Context, policy string) (bool, error) {
	theirs, err := w.client.List(ctx, metav1.ListOptions{LabelSelector: ownerLabel + "!=" + owner, Limit: busyPage})
	if err != nil {
		return false, fmt.Errorf("listing UpdateRequests: %w", err)
	}
	for _, request := range theirs.Items {
		if name, _, _ := unstructured.NestedString(request.Object, "spec", "policy"); name == policy {
			return true, nil
		}
	}
	return theirs.GetContinue() != "", nil
}

// PurgeUnmarked deletes one request if it was never marked Pending, unless this Writer is about to
// mark it. Kyverno 1.20 starts such a request after 5 s, sooner than a dead leader is replaced.
func (w *Writer) PurgeUnmarked(ctx context.Context, name string) error {
	w.mu.Lock()
	followed := w.following[name]
	w.mu.Unlock()
	if followed {
		return nil
	}
	request, err := w.client.Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		if state, _, _ := unstructured.NestedString(request.Object, "status", "state"); state == "" && request.GetLabels()[ownerLabel] == owner {
			err = w.client.Delete(ctx, name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: new(request.GetResourceVersion())}})
		}
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
