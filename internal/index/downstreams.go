package index

import (
	"context"
	"maps"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/drift"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// downstreams feeds the downstreams of one kind to the inventory.
type downstreams struct {
	index   *Index
	kind    schema.GroupVersionKind
	listing bool
	// unlisted are the objects that a complete list has not brought yet.
	unlisted map[types.NamespacedName]*downstream.Object
	// legacy takes the place of the Index's when a list ends.
	legacy map[types.NamespacedName]*downstream.Object
}

func (x *Index) runInventory(ctx context.Context, resource schema.GroupVersionResource, health *kube.Health) {
	kind, _ := x.options.Catalog.ByResource(resource.GroupResource())
	s := &downstreams{index: x, kind: kind.WithVersion(resource.Version)}
	client, options := x.wholeObjects(kind, resource.Version, metav1.NamespaceAll)
	options.LabelSelector = downstream.PolicyLabel
	if !x.comparesContents() {
		kube.Stream[*metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList]{
			Client: x.options.Reader.Metadata.Resource(resource), Options: metav1.ListOptions{LabelSelector: options.LabelSelector},
			Sink: s, Health: health, Once: x.options.Once, Log: x.logFor(resource),
		}.Run(until(ctx, x.contents))
		health.Reset()
	}
	kube.Stream[*unstructured.Unstructured, *unstructured.UnstructuredList]{
		Client: client, Options: options, Sink: withContents{s}, Health: health, Once: x.options.Once, Log: x.logFor(resource),
	}.Run(ctx)
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.legacy, kind.GroupKind)
	for _, o := range x.inventory.byKind[kind.GroupKind] {
		x.inventory.remove(o)
		x.compare(o.Key, Unseen)
	}
}

func until(ctx context.Context, closed <-chan struct{}) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		select {
		case <-closed:
		case <-ctx.Done():
		}
	}()
	return ctx
}

// withContents feeds whole objects, of which only a digest stays.
type withContents struct{ *downstreams }

func (s withContents) Put(_ context.Context, object *unstructured.Unstructured) {
	o := s.index.Parse(s.kind, kube.MetadataOf(object))
	if o.Tracked() {
		o.Contents = unique.Handle[string](drift.DigestOf(object, s.index.options.Managers))
	}
	s.put(o)
}

func (s withContents) Delete(ctx context.Context, object *unstructured.Unstructured) {
	s.downstreams.Delete(ctx, kube.MetadataOf(object))
}

func (s *downstreams) Begin() {
	s.index.mu.RLock()
	defer s.index.mu.RUnlock()
	s.listing = true
	s.legacy = map[types.NamespacedName]*downstream.Object{}
	s.unlisted = maps.Clone(s.index.inventory.byKind[s.kind.GroupKind()])
}

func (s *downstreams) End(context.Context) {
	for _, o := range s.unlisted {
		s.set(o.Key, nil)
	}
	s.unlisted, s.listing = nil, false
	s.index.mu.Lock()
	defer s.index.mu.Unlock()
	s.index.legacy[s.kind.GroupKind()] = s.legacy
}

func (s *downstreams) Put(_ context.Context, m *metav1.PartialObjectMetadata) {
	s.put(s.index.Parse(s.kind, m))
}

func (s *downstreams) put(o *downstream.Object) {
	delete(s.unlisted, nameOf(o.Key))
	if !o.Tracked() {
		s.set(o.Key, nil)
	} else {
		s.set(o.Key, o)
	}
	if o.Legacy != nil {
		s.index.mu.Lock()
		defer s.index.mu.Unlock()
		s.legacy[nameOf(o.Key)] = o
	}
}

func (s *downstreams) Delete(_ context.Context, m *metav1.PartialObjectMetadata) {
	s.set(cel.Key{GroupKind: s.kind.GroupKind(), Namespace: m.Namespace, Name: m.Name}, nil)
}

func (s *downstreams) set(key cel.Key, after *downstream.Object) {
	x := s.index
	x.mu.Lock()
	x.changes.Add(1)
	delete(s.legacy, nameOf(key))
	before := x.inventory.get(key)
	if before != nil {
		x.inventory.remove(before)
	}
	if after != nil {
		x.inventory.add(after)
	}
	if s.listing {
		x.compare(key, Unseen)
	} else {
		x.compare(key, SeenEdit)
	}
	x.mu.Unlock()
	for _, l := range x.listeners {
		if l.Downstream != nil && (before != nil || after != nil) {
			l.Downstream(before, after)
		}
	}
}

// Managers are Kyverno's field managers.
func (x *Index) Managers() []string { return x.options.Managers }

// Parse reads a downstream's metadata, and finds the trigger's name if only its UID is there.
func (x *Index) Parse(kind schema.GroupVersionKind, m metav1.Object) *downstream.Object {
	o := downstream.Parse(kind, m, x.options.Managers)
	if o.Origin != downstream.Foreign && o.Subject.Trigger.Name == "" && o.TriggerUID != "" {
		o.Subject.Trigger.Name = x.NameOf(o.Subject.Trigger, o.TriggerUID)
	}
	return o
}
