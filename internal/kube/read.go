package kube

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// Timeout bounds one call.
const Timeout = 10 * time.Second

// Reader makes the calls.
type Reader struct {
	Dynamic    dynamic.Interface
	Metadata   metadata.Interface
	Namespaces corev1client.NamespaceInterface

	rest       rest.Interface
	shared     coalescer[question, *unstructured.Unstructured]
	named      coalescer[question, bool]
	namespaces coalescer[string, *corev1.Namespace]
}

// NewReader returns a Reader.
func NewReader(config *rest.Config) (*Reader, error) {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	plain, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	if err != nil {
		return nil, err
	}
	r := &Reader{Dynamic: dynamic.New(plain), Namespaces: core.Namespaces(), rest: plain}
	r.Metadata, err = metadata.NewForConfig(config)
	return r, err
}

// Gone reports whether err is the API server saying that the named object does
// not exist. A 404 for a resource that is not served, or from a proxy, is not that.
func Gone(err error, name string) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) || !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == name
}

// Get returns nil and no error for an object that is gone.
func (r *Reader) Get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, subresources ...string) (*unstructured.Unstructured, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	object, err := r.Dynamic.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{}, subresources...)
	if Gone(err, name) {
		return nil, nil
	}
	return object, err
}

// GetMetadata is Get without the contents.
func (r *Reader) GetMetadata(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*metav1.PartialObjectMetadata, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	object, err := r.Metadata.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if Gone(err, name) {
		return nil, nil
	}
	return object, err
}

// GetShared is Get for an object that many want at once, such as a policy. Callers must not modify it.
func (r *Reader) GetShared(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*unstructured.Unstructured, error) {
	return r.shared.do(ctx, question{resource, "get", namespace, name}, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return r.Get(ctx, resource, namespace, name)
	})
}

// AnyNamed reports whether some namespace may have an object of that name.
func (r *Reader) AnyNamed(ctx context.Context, resource schema.GroupVersionResource, name string) (bool, error) {
	return r.named.do(ctx, question{resource, "list", "", name}, func(ctx context.Context) (bool, error) {
		list, err := r.Metadata.Resource(resource).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()})
		return err == nil && len(list.Items) > 0, err
	})
}

// Namespace returns nil for one that is gone. Callers must not modify it.
func (r *Reader) Namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	return r.namespaces.do(ctx, name, func(ctx context.Context) (*corev1.Namespace, error) {
		namespace, err := r.Namespaces.Get(ctx, name, metav1.GetOptions{})
		if Gone(err, name) {
			return nil, nil
		} else if err != nil {
			return nil, fmt.Errorf("namespace %s could not be read: %w", name, err)
		}
		return namespace, nil
	})
}
