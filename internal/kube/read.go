package kube

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
)

// Timeout bounds one call.
const Timeout = 10 * time.Second

// Reader makes the calls.
type Reader struct {
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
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
func (r Reader) Get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, subresources ...string) (*unstructured.Unstructured, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	object, err := r.Dynamic.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{}, subresources...)
	if Gone(err, name) {
		return nil, nil
	}
	return object, err
}

// GetMetadata is Get without the contents.
func (r Reader) GetMetadata(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*metav1.PartialObjectMetadata, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	object, err := r.Metadata.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if Gone(err, name) {
		return nil, nil
	}
	return object, err
}
