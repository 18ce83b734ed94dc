package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const kindCRD = "CustomResourceDefinition"

// Objects parses YAML documents, and drops the empty ones.
func Objects(text string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text))
	for {
		var object *unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if object != nil {
			objects = append(objects, object)
		}
	}
}

// Apply creates each object, or replaces the one of that name. It returns from
// a CRD once its kind is served.
func (c *Cluster) Apply(ctx context.Context, text string) error {
	objects, err := Objects(text)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := c.put(ctx, object); err != nil {
			return err
		}
		if object.GetKind() == kindCRD {
			if err := c.waitServed(ctx, object); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Cluster) put(ctx context.Context, object *unstructured.Unstructured) error {
	// Look first: Kyverno acts on a create at admission, even on one that then fails.
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live := object.DeepCopy()
		if err := c.Client.Get(ctx, client.ObjectKeyFromObject(object), live); apierrors.IsNotFound(err) {
			return c.Client.Create(ctx, object)
		} else if err != nil {
			return err
		}
		object.SetResourceVersion(live.GetResourceVersion())
		return c.Client.Update(ctx, object)
	})
	if err != nil {
		return fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
	}
	return nil
}

func (c *Cluster) waitServed(ctx context.Context, crd *unstructured.Unstructured) error {
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	return c.waitKind(ctx, schema.GroupKind{Group: group, Kind: kind})
}

func (c *Cluster) waitKind(ctx context.Context, kind schema.GroupKind) error {
	return waitFor(ctx, kind.String()+" to be served", func(context.Context) error {
		_, err := c.Client.RESTMapper().RESTMapping(kind)
		return err
	})
}
