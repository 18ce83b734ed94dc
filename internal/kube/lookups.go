package kube

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"
)

const (
	// memoSize keeps the shared lookups of a pass, but not one object per trigger.
	memoSize = 64
	// maxListed is the most objects that one resource.List may return.
	maxListed = 20_000
)

// Lookups answers a policy's questions for one pass, and remembers the answers.
// It is a cel.Cluster.
type Lookups struct {
	reader  *Reader
	catalog *Catalog
	memo    *lru.Cache
}

// Lookups starts a pass.
func (r *Reader) Lookups(catalog *Catalog) *Lookups {
	return &Lookups{r, catalog, lru.New(memoSize)}
}

type question struct {
	resource              schema.GroupVersionResource
	verb, namespace, what string
}

type answer[T any] struct {
	value T
	err   error
}

func memoized[T any](ctx context.Context, l *Lookups, q question, ask func() (T, error)) (T, error) {
	if known, ok := l.memo.Get(q); ok {
		return known.(answer[T]).value, known.(answer[T]).err
	}
	var a answer[T]
	// Only a served resource gets into a URL, and a namespace never widens to the cluster.
	switch kind, served := l.catalog.ByResource(q.resource.GroupResource()); {
	case !served || !kind.Serves(q.resource.Version):
		a.err = fmt.Errorf("the cluster does not serve %s in version %s", q.resource.GroupResource(), q.resource.Version)
	case !kind.Namespaced && q.namespace != "":
		a.err = fmt.Errorf("%s are not in a namespace", q.resource.GroupResource())
	default:
		a.value, a.err = ask()
	}
	// One evaluation's deadline is no answer for the next.
	if ctx.Err() == nil {
		l.memo.Add(q, a)
	}
	return a.value, a.err
}

// Get implements cel.Cluster.
func (l *Lookups) Get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, subresources ...string) (*unstructured.Unstructured, error) {
	q := question{resource, "get " + strings.Join(subresources, "/"), namespace, name}
	return memoized(ctx, l, q, func() (*unstructured.Unstructured, error) {
		return l.reader.Get(ctx, resource, namespace, name, subresources...)
	})
}

// List implements cel.Cluster.
func (l *Lookups) List(ctx context.Context, resource schema.GroupVersionResource, namespace string, match map[string]string) (*unstructured.UnstructuredList, error) {
	selector, err := labels.ValidatedSelectorFromSet(match)
	if err != nil {
		return nil, err
	}
	return memoized(ctx, l, question{resource, "list", namespace, selector.String()}, func() (*unstructured.UnstructuredList, error) {
		kind, _ := l.catalog.ByResource(resource.GroupResource())
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(resource.GroupVersion().WithKind(kind.Kind + "List"))
		client := l.reader.Dynamic.Resource(resource).Namespace(namespace)
		_, err := Each(ctx, client, metav1.ListOptions{LabelSelector: selector.String()}, func(item *unstructured.Unstructured) error {
			if len(list.Items) == maxListed {
				return fmt.Errorf("it lists more than the limit of %d %s", maxListed, resource.Resource)
			}
			list.Items = append(list.Items, *item)
			return nil
		})
		return list, err
	})
}

// Resource implements cel.Cluster.
func (l *Lookups) Resource(gk schema.GroupKind) (metav1.APIResource, error) {
	kind, served := l.catalog.ByKind(gk)
	if !served {
		return metav1.APIResource{}, fmt.Errorf("the cluster does not serve the kind %s", gk)
	}
	return metav1.APIResource{Name: kind.Resource, Namespaced: kind.Namespaced}, nil
}
