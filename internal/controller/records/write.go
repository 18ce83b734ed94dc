package records

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// Create stores a new record. If the name is taken, amend gets that record's spec
// and may change it; a nil amend leaves it alone.
func (s *Store) Create(ctx context.Context, name string, spec api.CleanupSpec, amend func(*api.Cleanup)) error {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	if s.Get(name) == nil {
		created, err := s.client.Create(ctx, &api.Cleanup{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{})
		if err == nil {
			s.remember(created, false)
			return nil
		} else if !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating Cleanup %s: %w", name, err)
		}
	}
	if amend == nil {
		return nil
	}
	return s.Amend(ctx, name, amend)
}

// Amend changes the spec of a record, if change finds anything to change.
func (s *Store) Amend(ctx context.Context, name string, change func(*api.Cleanup)) error {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	current := s.Get(name)
	return retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if current == nil {
			if current, err = s.client.Get(ctx, name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		next := current.DeepCopy()
		if change(next); equality.Semantic.DeepEqual(next.Spec, current.Spec) {
			return nil
		}
		current = nil
		if next, err = s.client.Update(ctx, next, metav1.UpdateOptions{}); err == nil {
			s.remember(next, false)
		}
		return err
	})
}
