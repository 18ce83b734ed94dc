package judge

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

// sources notes the objects that an evaluation reads, among which is the source of each clone.
type sources struct {
	cel.Cluster
	read sets.Set[types.UID]
}

func (s sources) Get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, subresources ...string) (*unstructured.Unstructured, error) {
	object, err := s.Cluster.Get(ctx, resource, namespace, name, subresources...)
	if object != nil {
		s.read.Insert(object.GetUID())
	}
	return object, err
}

func (s sources) List(ctx context.Context, resource schema.GroupVersionResource, namespace string, labels map[string]string) (*unstructured.UnstructuredList, error) {
	list, err := s.Cluster.List(ctx, resource, namespace, labels)
	if err == nil {
		for i := range list.Items {
			s.read.Insert(list.Items[i].GetUID())
		}
	}
	return list, err
}
