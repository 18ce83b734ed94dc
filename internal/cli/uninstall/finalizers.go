package uninstall

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
)

// removeFinalizers searches every kind, since the policies that would name them may be gone.
func (u uninstaller) removeFinalizers(ctx context.Context) error {
	catalog, err := kube.Discover(u.clientset.Discovery())
	if err != nil {
		return err
	}
	// Someone else's broken API must not block an uninstall.
	for _, group := range slices.Sorted(maps.Keys(catalog.Silent())) {
		u.Say("Skipped the API group %s, which does not answer.", group)
	}
	var (
		reaper    = reap.New(u.reader.Dynamic, catalog)
		errs      []error
		forbidden int
	)
	for _, kind := range catalog.Watchable() {
		labelled := metav1.ListOptions{LabelSelector: downstream.PolicyLabel}
		_, err := kube.Each(ctx, u.reader.Metadata.Resource(kind.Preferred()), labelled, func(m *metav1.PartialObjectMetadata) error {
			if !slices.Contains(m.Finalizers, downstream.Finalizer) {
				return nil
			}
			o := downstream.Parse(kind.WithVersion(kind.Versions[0]), m, nil)
			if err := reaper.Release(ctx, o); err != nil {
				errs = append(errs, fmt.Errorf("%s keeps the finalizer %s: %w", o.Key, downstream.Finalizer, err))
			} else {
				u.Say("Took the finalizer %s off %s.", downstream.Finalizer, o.Key)
			}
			return nil
		})
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case apierrors.IsForbidden(err):
			forbidden++
		case apierrors.IsServiceUnavailable(err):
			u.Say("Skipped %s, which does not answer.", kind.GroupResource())
		case err != nil && !apierrors.IsNotFound(err) && !apierrors.IsMethodNotSupported(err):
			errs = append(errs, fmt.Errorf("searching %s: %w", kind.GroupResource(), err))
		}
	}
	if forbidden > 0 {
		u.Say("Skipped %s that this account may not list.", display.Count(forbidden, "resource", "resources"))
	}
	return errors.Join(errs...)
}
