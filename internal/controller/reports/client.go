package reports

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// ClientOf returns a client whose lists take the memory of one report. Kyverno's reports-server
// ignores the field selector and the limit, and answers with every report in the cluster.
func ClientOf(reader *kube.Reader) dynamic.Interface { return streaming{reader} }

type streaming struct{ reader *kube.Reader }

func (s streaming) Resource(resource schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	kind := kube.Kind{GroupKind: schema.GroupKind{Group: resource.Group}, Resource: resource.Resource}
	for _, a := range APIs {
		if a.Resource == resource {
			kind.Kind = a.Kind
		}
	}
	return paged{s.reader.Dynamic.Resource(resource), s.reader.Objects(kind, resource.Version, metav1.NamespaceAll)}
}

type paged struct {
	dynamic.NamespaceableResourceInterface
	objects kube.Objects
}

// Page is what kube.Each prefers to List.
func (p paged) Page(ctx context.Context, opts metav1.ListOptions, visit func(*unstructured.Unstructured) error) (metav1.ListInterface, error) {
	return p.objects.Page(ctx, opts, visit)
}
