package kubetest

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
)

// page is what is left of a list, which shows one moment however long it takes.
type page struct {
	objects []*Object
	version string
}

func (r request) selects(o *Object) bool {
	return o != nil && (r.namespace == "" || r.namespace == o.GetNamespace()) &&
		r.labels.Matches(labels.Set(o.GetLabels())) && r.fields.Matches(fields.Set{"metadata.name": o.GetName(), "metadata.namespace": o.GetNamespace()})
}

func (r request) show(o *Object) map[string]any {
	if r.metadata {
		return map[string]any{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": o.Object["metadata"]}
	}
	return o.Object
}

func (s *Server) get(r request) (any, error) {
	if o := s.objects[r.resource.name][keyOf(r.namespace, r.name)]; o != nil {
		return r.show(o), nil
	}
	return nil, apierrors.NewNotFound(r.groupResource(), r.name)
}

func (s *Server) list(r request) any {
	left := page{version: s.version()}
	if token := r.query.Get("continue"); token != "" {
		left = s.pages[must(strconv.Atoi(token))]
	} else {
		all := s.objects[r.resource.name]
		for _, key := range slices.Sorted(maps.Keys(all)) {
			if r.selects(all[key]) {
				left.objects = append(left.objects, all[key])
			}
		}
	}
	metadata, items := map[string]any{"resourceVersion": left.version}, []any{}
	if limit, _ := strconv.Atoi(r.query.Get("limit")); limit > 0 && limit < len(left.objects) {
		metadata["continue"] = strconv.Itoa(len(s.pages))
		s.pages, left.objects = append(s.pages, page{left.objects[limit:], left.version}), left.objects[:limit]
	}
	for _, o := range left.objects {
		items = append(items, r.show(o))
	}
	if r.metadata {
		r.apiVersion, r.kind = "meta.k8s.io/v1", "PartialObjectMetadata"
	}
	return map[string]any{"apiVersion": r.apiVersion, "kind": r.kind + "List", "metadata": metadata, "items": items}
}

// watch sends the events after a resourceVersion, until the client leaves or that version has expired.
func (s *Server) watch(ctx context.Context, r request, to io.Writer) {
	send := func(what watch.EventType, object any) {
		_ = json.NewEncoder(to).Encode(map[string]any{"type": what, "object": object}) // A client that has left ends ctx.
	}
	for seen := must(strconv.Atoi(r.query.Get("resourceVersion"))); ctx.Err() == nil; {
		s.mu.Lock()
		events, changed, expired := s.events[seen:], s.nextChange(r.resource.name), seen < s.expired[r.resource.name]
		if s.lagging[r.resource.name] {
			events = nil
		}
		s.mu.Unlock()
		if expired {
			send(watch.Error, statusOf(apierrors.NewResourceExpired("too old resource version")))
			return
		}
		for _, e := range events {
			switch seen++; {
			case e.resource != r.resource.name:
			case r.selects(e.after) && r.selects(e.before):
				send(watch.Modified, r.show(e.after))
			case r.selects(e.after):
				send(watch.Added, r.show(e.after))
			case r.selects(e.before):
				last := e.before.DeepCopy()
				last.SetResourceVersion(strconv.Itoa(seen))
				send(watch.Deleted, r.show(last))
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
