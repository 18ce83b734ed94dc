// Package approve releases the objects that Cleanups hold.
package approve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

var errObserve = errors.New("gpol-reaper runs in observe mode, and no approval releases that: run it with --mode=enforce")

// Named reads Cleanups by name, and fails unless each holds something.
func Named(ctx context.Context, client *records.Client, names []string) ([]*api.Cleanup, error) {
	var found []*api.Cleanup
	for _, name := range names {
		// As `kubectl get -o name` prints it.
		name = strings.TrimPrefix(name, "cleanup."+api.GroupVersion.Group+"/")
		if slices.ContainsFunc(found, func(c *api.Cleanup) bool { return c.Name == name }) {
			continue
		}
		c, err := client.Get(ctx, name, metav1.GetOptions{})
		switch {
		case kube.Gone(err, name):
			return nil, fmt.Errorf("there is no Cleanup %q in namespace %q: see `kubectl get cleanups -A`", name, client.GetNamespace())
		case err != nil:
			return nil, unreadable(err)
		case c.IsRepair() && c.Spec.Reason != api.DownstreamDrifted:
			return nil, fmt.Errorf("%s is a repair, which needs no approval", name)
		case len(c.Releasable()) == 0 && c.Status.Reason == api.ObserveMode:
			return nil, fmt.Errorf("%s: %w", name, errObserve)
		case len(c.Releasable()) == 0:
			return nil, fmt.Errorf("%s holds nothing: it is %s", name, c.Status.Phase)
		}
		found = append(found, c)
	}
	return found, nil
}

// OfPolicy reads the Cleanups that hold something under a policy. A bare name is
// the cluster policy alone, since any tenant can make a namespaced one of that name.
func OfPolicy(ctx context.Context, client *records.Client, policy string) ([]*api.Cleanup, error) {
	all, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, unreadable(err)
	}
	var found []*api.Cleanup
	none := fmt.Errorf("no Cleanup in namespace %q holds anything under policy %q", client.GetNamespace(), policy)
	why := none
	for i := range all.Items {
		switch c := &all.Items[i]; {
		case c.Spec.Policy.String() == policy && len(c.Releasable()) > 0:
			found = append(found, c)
		case c.Spec.Policy.String() == policy && c.Status.Reason == api.ObserveMode:
			why = errObserve
		case c.Spec.Policy.Name == policy && len(c.Releasable()) > 0:
			why = fmt.Errorf("%w: name a namespaced policy in full, as in --policy %s", none, c.Spec.Policy)
		}
	}
	if len(found) == 0 {
		return nil, why
	}
	return found, nil
}

func unreadable(err error) error {
	if apierrors.IsNotFound(err) {
		return errors.New("this cluster has no Cleanups, because gpol-reaper is not installed: check --kubeconfig and --context")
	}
	return err
}

// Release approves what that revision of a Cleanup holds, and returns it. If the
// Cleanup has changed since, the approval can only shrink.
func Release(ctx context.Context, client *records.Client, read *api.Cleanup) (released []api.DownstreamStatus, err error) {
	listed, current := read.Releasable(), read
	err = retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if current == nil {
			if current, err = client.Get(ctx, read.Name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		released = slices.DeleteFunc(current.Releasable(), func(now api.DownstreamStatus) bool {
			return !slices.ContainsFunc(listed, func(then api.DownstreamStatus) bool { return then.UID == now.UID })
		})
		if len(released) == 0 || current.UID != read.UID {
			return errors.New("it changed just now, and no longer holds the same objects: look at it again")
		}
		approved := slices.Clone(current.Spec.Approved)
		for _, d := range released {
			if !slices.Contains(approved, d.UID) {
				approved = append(approved, d.UID)
			}
		}
		// A patch leaves alone the fields that only a newer server knows.
		patch, err := json.Marshal(map[string]any{
			"metadata": map[string]string{"resourceVersion": current.ResourceVersion},
			"spec":     map[string][]types.UID{"approved": approved},
		})
		if err != nil {
			return err
		}
		current = nil
		_, err = client.Patch(ctx, read.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "gpol-reaper-approve"})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s was not approved: %w", read.Name, err)
	}
	return released, nil
}
