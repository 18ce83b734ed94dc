// Package reap holds every call that deletes or changes a downstream.
package reap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

var (
	// ErrChanged means that the object is no longer the one that was judged.
	ErrChanged = errors.New("it changed after it was judged")
	// ErrGone means that someone else deleted the object first.
	ErrGone = errors.New("it was gone already")
	// ErrLabelsProtected is the refusal by Kyverno's label protection.
	ErrLabelsProtected = errors.New("Kyverno's label protection refuses the new labels") //nolint:staticcheck // It begins with a name.
	// ErrNotPermitted is a refusal by RBAC, as opposed to one by a webhook.
	ErrNotPermitted = errors.New("this account lacks the permission")

	byRBAC    = regexp.MustCompile(`is forbidden: User ".*" cannot \w+ resource `)
	byWebhook = regexp.MustCompile(`^admission webhook "[^"]*" denied the request`)
)

// Reaper acts only on the very revision of an object that it is given.
type Reaper struct {
	client  dynamic.Interface
	catalog *kube.Catalog
}

// New returns a Reaper.
func New(client dynamic.Interface, catalog *kube.Catalog) *Reaper {
	return &Reaper{client, catalog}
}

// call runs one request against the object's resource.
func (r *Reaper) call(ctx context.Context, o *downstream.Object, request func(context.Context, dynamic.ResourceInterface) error) error {
	kind, served := r.catalog.ByKind(o.GroupKind)
	if !served {
		return fmt.Errorf("the cluster does not serve the kind %s", o.GroupKind)
	}
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	switch err := request(ctx, r.client.Resource(kind.At(o.Version)).Namespace(o.Namespace)); {
	case kube.Gone(err, o.Name):
		return ErrGone
	case apierrors.IsConflict(err):
		return ErrChanged
	case apierrors.IsForbidden(err) && byRBAC.MatchString(err.Error()):
		return ErrNotPermitted
	case kind.GroupResource().String() == "secrets":
		return withoutDetails(err)
	default:
		return err
	}
}

// withoutDetails keeps who refused and drops why, since a webhook is free to quote the object.
func withoutDetails(err error) error {
	var refusal *apierrors.StatusError
	if !errors.As(err, &refusal) {
		return err
	}
	status := metav1.Status{Code: refusal.ErrStatus.Code, Reason: refusal.ErrStatus.Reason}
	status.Message = cmp.Or(byWebhook.FindString(refusal.Error()), fmt.Sprintf("the API server answered %d %s", status.Code, status.Reason)) +
		" (details withheld, because it is a Secret)"
	return &apierrors.StatusError{ErrStatus: status}
}

// Delete deletes an object, if it has not changed.
func (r *Reaper) Delete(ctx context.Context, o *downstream.Object) error {
	return r.call(ctx, o, func(ctx context.Context, client dynamic.ResourceInterface) error {
		return client.Delete(ctx, o.Name, metav1.DeleteOptions{
			Preconditions:     &metav1.Preconditions{UID: &o.UID, ResourceVersion: &o.ResourceVersion},
			PropagationPolicy: ptr.To(metav1.DeletePropagationBackground),
		})
	})
}

// Release takes off the finalizer that an earlier release left. It changes nothing else: Kyverno's
// label protection and RBAC's escalation check let only that through. It updates and does not
// patch, since users do not always grant patch.
func (r *Reaper) Release(ctx context.Context, o *downstream.Object) error {
	err := r.call(ctx, o, func(ctx context.Context, client dynamic.ResourceInterface) error {
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			object, err := client.Get(ctx, o.Name, metav1.GetOptions{})
			if err != nil || !slices.Contains(object.GetFinalizers(), downstream.Finalizer) {
				return err
			}
			object.SetFinalizers(slices.DeleteFunc(object.GetFinalizers(), func(f string) bool { return f == downstream.Finalizer }))
			_, err = client.Update(ctx, object, metav1.UpdateOptions{})
			return err
		})
	})
	if errors.Is(err, ErrGone) {
		return nil
	}
	return err
}

// Adopt gives an object the labels of a policy's downstream, in place, if it is still the one that was judged.
// It is a person's act: the server never calls it.
func (r *Reaper) Adopt(ctx context.Context, o *downstream.Object, policy string, trigger v1alpha1.ObjectRef, dryRun bool) error {
	options := metav1.UpdateOptions{FieldManager: downstream.AdoptManager}
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return r.call(ctx, o, func(ctx context.Context, client dynamic.ResourceInterface) error {
		object, err := client.Get(ctx, o.Name, metav1.GetOptions{})
		if kube.Gone(err, o.Name) || (err == nil && (object.GetUID() != o.UID || object.GetLabels()[downstream.PolicyLabel] != o.Subject.Policy)) {
			return ErrChanged
		} else if err != nil {
			return err
		}
		object.SetLabels(downstream.Relabel(object.GetLabels(), policy, trigger))
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{annotation.AdoptedKey: o.Subject.Policy}))
		// Labels that keep their value would keep their manager, so we claim them all: they prove the origin.
		object.SetManagedFields(append(object.GetManagedFields(), downstream.AdoptedFields(object.GetAPIVersion())))
		if _, err = client.Update(ctx, object, options); byLabelProtection(err) {
			return ErrLabelsProtected
		}
		return err
	})
}

func byLabelProtection(err error) bool {
	return Refused(err) && strings.Contains(err.Error(), "can only be set by Kyverno")
}

// Refused reports whether the API server said no, as opposed to not answering.
func Refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err) || apierrors.IsMethodNotSupported(err)
}
