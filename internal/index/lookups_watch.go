package index

import (
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// lookedUpResources returns what the policies' text looks up, and what their evaluations have. It must be called with the lock held.
func (x *Index) lookedUpResources(set *policies.Set) (watched []schema.GroupVersionResource) {
	all := slices.Collect(maps.Keys(x.lookups.resources))
	for _, p := range set.All {
		for _, lookup := range p.Lookups() {
			all = append(all, lookup.Resource)
		}
	}
	for _, resource := range all {
		if kind, served := x.options.Catalog.ByResource(resource); served && kind.Watchable && !x.options.Once && !slices.Contains(watched, kind.Preferred()) {
			watched = append(watched, kind.Preferred())
		}
	}
	return watched
}

// fromNow lists one object only. A watch of what is looked up needs the resourceVersion of a list, and none of its objects.
type fromNow struct{ metadata.ResourceInterface }

func (c fromNow) List(ctx context.Context, _ metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	list, err := c.ResourceInterface.List(ctx, metav1.ListOptions{Limit: 1})
	if err == nil {
		list.Items, list.Continue = nil, ""
	}
	return list, err
}

// lookupSink has the readers of each object that changes evaluated again.
type lookupSink struct {
	index    *Index
	resource schema.GroupResource
}

func (x *Index) runLookups(ctx context.Context, resource schema.GroupVersionResource, health *kube.Health) {
	kube.Stream[*metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList]{
		Client: fromNow{x.options.Reader.Metadata.Resource(resource)}, Sink: lookupSink{x, resource.GroupResource()}, Health: health,
		Log: x.logFor(resource).With("for", "lookups, which each sweep makes again meanwhile"),
	}.Run(ctx)
}

func (lookupSink) Begin() {}

// End covers the time before the watch, in which anything may have changed.
func (s lookupSink) End(context.Context) {
	s.index.mu.Lock()
	defer s.index.mu.Unlock()
	all := &lookup{readers: map[reader]struct{}{}}
	for _, l := range s.index.lookups.of(s.resource) {
		l.members = nil
		maps.Copy(all.readers, l.readers)
	}
	all.markReaders(refreshed)
}

func (s lookupSink) Put(_ context.Context, m *metav1.PartialObjectMetadata)    { s.changed(m, true) }
func (s lookupSink) Delete(_ context.Context, m *metav1.PartialObjectMetadata) { s.changed(m, false) }

func (s lookupSink) changed(m metav1.Object, exists bool) {
	s.index.mu.Lock()
	defer s.index.mu.Unlock()
	for _, l := range s.index.lookups.concerning(s.resource, m, exists) {
		s.index.lookupChanged(l)
	}
}

// Unwatched returns what a policy looks up and we cannot watch, with the error. Only a sweep notices a change to those.
func (x *Index) Unwatched(p *cel.Policy) map[schema.GroupResource]error {
	unwatched := map[schema.GroupResource]error{}
	for resource, err := range x.lookupStreams.Failing() {
		if !syncing(err) && slices.ContainsFunc(p.Lookups(), func(l cel.Lookup) bool { return l.Resource == resource.GroupResource() || l.Resource.Empty() }) {
			unwatched[resource.GroupResource()] = err
		}
	}
	return unwatched
}

// Evaluating reports whether a policy has yet to evaluate some trigger for more than that trigger's own update.
// Until then, how many objects one change concerns is not known.
func (x *Index) Evaluating(p *cel.Policy) bool {
	return x.evaluating(p, func(c cause) bool { return c > relabelled })
}

// Beginning reports whether a policy has yet to evaluate some trigger for the first time.
func (x *Index) Beginning(p *cel.Policy) bool {
	return x.evaluating(p, func(c cause) bool { return c == listed || c == revised })
}

func (x *Index) evaluating(p *cel.Policy, counts func(cause) bool) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	followed, planned := x.plan[p]
	for _, ts := range followed {
		if ts.notStarted() != nil && syncing(x.triggerStreams.Err(ts.resource)) {
			return true
		}
		for c := range ts.assigned[p].queue.open {
			if counts(c.cause) && slices.Contains(c.policies, p) {
				return true
			}
		}
	}
	return !planned
}
