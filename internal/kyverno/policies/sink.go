package policies

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// sink feeds the objects of one kind to the Store.
type sink struct {
	store *Store
	kind  string
	// listed collects a complete list, so that no Set holds half of one.
	listed map[objectKey]*unstructured.Unstructured
}

func (k *sink) edit(change func(objects map[objectKey]*unstructured.Unstructured)) {
	s := k.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if k.kind == ExceptionKind.Kind {
		change(s.exceptions)
	} else {
		change(s.policies)
	}
	s.publish()
}

func (k *sink) Begin() { k.listed = map[objectKey]*unstructured.Unstructured{} }

func (k *sink) End(context.Context) {
	k.edit(func(objects map[objectKey]*unstructured.Unstructured) {
		maps.DeleteFunc(objects, func(key objectKey, _ *unstructured.Unstructured) bool { return key.kind == k.kind })
		maps.Copy(objects, k.listed)
	})
	k.listed = nil
}

func (k *sink) Put(ctx context.Context, object *unstructured.Unstructured) {
	object = object.DeepCopy() // Lets go of the page that it came in.
	object.SetManagedFields(nil)
	delete(object.Object, "status")
	switch {
	case k.kind == ExceptionKind.Kind && len(exceptedPolicies(object)) == 0:
		if k.listed == nil {
			k.Delete(ctx, object)
		}
	case k.listed != nil:
		k.listed[keyOf(object)] = object
	default:
		k.edit(func(objects map[objectKey]*unstructured.Unstructured) { objects[keyOf(object)] = object })
	}
}

func (k *sink) Delete(_ context.Context, object *unstructured.Unstructured) {
	k.edit(func(objects map[objectKey]*unstructured.Unstructured) { delete(objects, keyOf(object)) })
}
