package records

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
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
		created, err := s.client.Create(ctx, &api.Cleanup{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: Labels(spec)}, Spec: spec}, metav1.CreateOptions{})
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
			s.remember(current, false)
		}
		next := current.DeepCopy()
		if change(next); equality.Semantic.DeepEqual(next.Spec, current.Spec) {
			return nil
		}
		current, next.Labels = nil, labels.Merge(next.Labels, Labels(next.Spec))
		if next, err = s.client.Update(ctx, next, metav1.UpdateOptions{}); err == nil {
			s.remember(next, false)
		}
		return err
	})
}

// AddApproval notes who approved. Of two reviews that name one object, the later is the one that landed.
func (s *Store) AddApproval(ctx context.Context, name string, approval api.Approval) error {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		c, err := s.client.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		rival := slices.IndexFunc(c.Status.Approvals, func(other api.Approval) bool {
			return approval.At.Sub(other.At.Time) < time.Minute && slices.ContainsFunc(other.UIDs, func(uid types.UID) bool { return slices.Contains(approval.UIDs, uid) })
		})
		switch {
		case rival >= 0 && c.Status.Approvals[rival].At.Before(&approval.At):
			c.Status.Approvals[rival] = approval
		case rival < 0 && len(c.Status.Approvals) < MaxDownstreams:
			c.Status.Approvals = append(c.Status.Approvals, approval)
		default:
			return nil
		}
		if c, err = s.client.UpdateStatus(ctx, c, metav1.UpdateOptions{}); err == nil {
			s.remember(c, false)
		}
		return err
	})
}

// Remove deletes a record, unless it has changed.
func (s *Store) Remove(ctx context.Context, c *api.Cleanup) error {
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	err := s.client.Delete(ctx, c.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &c.UID, ResourceVersion: &c.ResourceVersion}})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting Cleanup %s: %w", c.Name, err)
	}
	s.forget(c)
	return nil
}
