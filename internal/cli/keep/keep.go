// Package keep writes and removes the record that keeps one object.
package keep

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// Request names an object as kubectl does.
type Request struct {
	Kind, Namespace, Name string
	ReaperNamespace       string
	Undo                  bool
}

// Run returns what it did.
func Run(ctx context.Context, config *rest.Config, r Request) (string, error) {
	o, exists, err := r.read(ctx, config)
	if err != nil {
		return "", err
	}
	client, err := records.NewClient(config, r.ReaperNamespace)
	switch {
	case err != nil:
		return "", err
	case r.Undo:
		return undo(ctx, client, o)
	case !exists:
		return "", fmt.Errorf("%s does not exist", o.Key)
	case o.Subject.Policy == "":
		return "", fmt.Errorf("no policy generated %s, so there is no need to keep it", o.Key)
	case o.DeletedAt != nil:
		return "", fmt.Errorf("%s is being deleted already, which cannot be undone: save its data now", o.Key)
	}
	if err := store(ctx, client, o); apierrors.IsNotFound(err) {
		return "", fmt.Errorf("gpol-reaper is not installed in namespace %q: check --context and --reaper-namespace", r.ReaperNamespace)
	} else if err != nil {
		return "", err
	}
	// A record in the wrong namespace would keep nothing, and look the same.
	if wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, kube.Timeout, true, func(ctx context.Context) (bool, error) {
		c, err := client.Get(ctx, records.KeepName(o.Key), metav1.GetOptions{})
		return err == nil && c.Status.Phase == api.Kept, nil
	}) != nil {
		return fmt.Sprintf("The request to keep %s is stored, but no gpol-reaper has confirmed it. It holds only if gpol-reaper runs in namespace %s: see --reaper-namespace.", o.Key, r.ReaperNamespace), ctx.Err()
	}
	return fmt.Sprintf("%s is kept for good, by Cleanup %s/%s.", o.Key, r.ReaperNamespace, records.KeepName(o.Key)), nil
}

// read returns only the key of an object that does not exist.
func (r Request) read(ctx context.Context, config *rest.Config) (_ *downstream.Object, exists bool, _ error) {
	discoverer, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, false, err
	}
	catalog, err := kube.Discover(discoverer)
	if err != nil {
		return nil, false, err
	}
	kind, err := catalog.Resolve(r.Kind)
	if err != nil {
		return nil, false, err
	}
	reader, err := kube.NewReader(config)
	if err != nil {
		return nil, false, err
	}
	if !kind.Namespaced {
		r.Namespace = ""
	}
	m, err := reader.GetMetadata(ctx, kind.Preferred(), r.Namespace, r.Name)
	if exists = m != nil && err == nil; !exists {
		m = &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: r.Name}}
	}
	return downstream.Parse(kind.WithVersion(kind.Versions[0]), m, nil), exists, err
}

func store(ctx context.Context, client *records.Client, o *downstream.Object) error {
	name, spec := records.KeepName(o.Key), records.KeepSpec(o, api.Keep{}, time.Now())
	_, err := client.Create(ctx, &api.Cleanup{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: records.Labels(spec)}, Spec: spec}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	// One that was copied from the annotation would end with it.
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		c, err := client.Get(ctx, name, metav1.GetOptions{})
		if err == nil && c.Spec.Keep != nil && c.Spec.Keep.Annotated {
			c.Spec = spec
			_, err = client.Update(ctx, c, metav1.UpdateOptions{})
		}
		return err
	})
}

func undo(ctx context.Context, client *records.Client, o *downstream.Object) (string, error) {
	if o.Cleanup != annotation.Unset {
		return "", fmt.Errorf("%s has the annotation %s: remove that first", o.Key, annotation.Key)
	}
	if err := client.Delete(ctx, records.KeepName(o.Key), metav1.DeleteOptions{}); apierrors.IsNotFound(err) {
		return "", errors.New("nobody asked to keep " + o.String() + ": see `kubectl get cleanups -A -l gpol-reaper.io/reason=KeepRequested`")
	} else if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s is no longer kept. If it is an orphan, it will be cleaned up.", o.Key), nil
}
