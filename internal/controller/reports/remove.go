package reports

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// ErrUnlistable is an API that we may not list, or that does not answer.
var ErrUnlistable = errors.New("the reports cannot be listed")

// Remove deletes our reports in one API, and counts them. An API that is not served has none.
func Remove(ctx context.Context, client dynamic.Interface, a API) (removed int, failure error) {
	_, err := kube.Each(ctx, client.Resource(a.Resource), named, func(o *unstructured.Unstructured) error {
		if !ours(o) {
			return nil
		}
		if err := remove(ctx, client, a, o); err != nil {
			failure = cmp.Or(failure, fmt.Errorf("deleting the report in namespace %s: %w", o.GetNamespace(), err))
		} else {
			removed++
		}
		return ctx.Err()
	})
	switch {
	case err == nil, apierrors.IsNotFound(err):
		return removed, failure
	case apierrors.IsForbidden(err), apierrors.IsServiceUnavailable(err):
		return removed, cmp.Or(failure, fmt.Errorf("%w: %w", ErrUnlistable, err))
	default:
		return removed, fmt.Errorf("listing %s: %w", a, err)
	}
}

func remove(ctx context.Context, client dynamic.Interface, a API, o metav1.Object) error {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	err := client.Resource(a.Resource).Namespace(o.GetNamespace()).Delete(ctx, Name, *metav1.NewPreconditionDeleteOptions(string(o.GetUID())))
	if kube.Gone(err, Name) {
		return nil
	}
	return err
}

// Withdraw is Run for a server whose reports are switched off. It returns when none is left.
func (w *Writer) Withdraw(ctx context.Context) {
	for attempts := 0; ; attempts++ {
		var failure error
		for _, a := range w.served() {
			removed, err := Remove(ctx, w.Client, a)
			if failure = cmp.Or(failure, err); removed > 0 {
				w.Log.Info("reports are off, so ours were deleted", "resource", a.String(), "count", removed)
			}
		}
		if failure != nil && attempts == 0 && ctx.Err() == nil {
			w.Log.Warn("reports are off, but earlier ones may be left; this is tried again less and less often", "error", failure)
		}
		if failure == nil || !kube.Sleep(ctx, backoff(attempts)) {
			return
		}
	}
}
