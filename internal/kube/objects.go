package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	kjson "sigs.k8s.io/json"
)

// errNoList is an answer that must not pass for an empty list.
var errNoList = errors.New("the answer is not a list")

// Objects is a Client of whole objects whose lists are decoded one object at a time.
// A page of large Secrets then takes the memory of one.
type Objects struct {
	dynamic.ResourceInterface
	rest rest.Interface
	path string
	kind schema.GroupVersionKind
}

// Objects returns the client of a kind, in one namespace or in all.
func (r *Reader) Objects(kind Kind, version, namespace string) Objects {
	segments := []string{"/apis", kind.Group, version}
	if kind.Group == "" {
		segments[0] = "/api"
	}
	if namespace != "" {
		segments = append(segments, "namespaces", namespace)
	}
	return Objects{r.Dynamic.Resource(kind.At(version)).Namespace(namespace), r.rest, path.Join(append(segments, kind.Resource)...), kind.WithVersion(version)}
}

// Page lists one page, and visits each object as it is decoded.
func (o Objects) Page(ctx context.Context, opts metav1.ListOptions, visit func(*unstructured.Unstructured) error) (metav1.ListInterface, error) {
	body, err := o.rest.Get().AbsPath(o.path).SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	var (
		list    metav1.ListMeta
		listed  bool
		decoder = kjson.NewDecoderCaseSensitivePreserveInts(body)
	)
	// each reads the brackets of a JSON object or array, and has read take what is between them.
	each := func(bracket json.Delim, read func() error) error {
		if opening, err := decoder.Token(); err != nil || opening == nil {
			return err
		} else if fmt.Sprint(opening) != bracket.String() {
			return errNoList
		}
		for decoder.More() {
			if err := read(); err != nil {
				return err
			}
		}
		_, err := decoder.Token()
		return err
	}
	item := func() error {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&object.Object); err != nil {
			return err
		}
		object.SetGroupVersionKind(o.kind)
		return visit(object)
	}
	err = each('{', func() error {
		switch field, err := decoder.Token(); {
		case err != nil:
			return err
		case field == "items":
			listed = true
			return each('[', item)
		case field == "metadata":
			return decoder.Decode(&list)
		}
		return decoder.Decode(new(json.RawMessage))
	})
	if err == nil && !listed {
		err = errNoList
	}
	return &list, err
}

// MetadataOf converts once what an Unstructured would convert on each call.
func MetadataOf(object *unstructured.Unstructured) *metav1.PartialObjectMetadata {
	m := &metav1.PartialObjectMetadata{}
	fields, _ := object.Object["metadata"].(map[string]any)
	// The API server has checked it.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &m.ObjectMeta)
	return m
}
