package kubetest

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// React plays another controller: it hears of each later write to a resource, or with "" to any, until ctx ends.
// One of before and after may be nil. No fault applies to it.
func (s *Server) React(ctx context.Context, resource string, react func(before, after *Object)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	go func(seen int) {
		for ctx.Err() == nil {
			s.mu.Lock()
			events, changed := s.events[seen:], s.nextChange(resource)
			s.mu.Unlock()
			for _, e := range events {
				if seen++; e.resource != "" && (resource == "" || e.resource == resource) {
					react(e.before.DeepCopy(), e.after.DeepCopy())
				}
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}(len(s.events))
}

// State returns that of an UpdateRequest, which may be nil.
func State(request *Object) string {
	if request == nil {
		return ""
	}
	state, _, _ := unstructured.NestedString(request.Object, "status", "state")
	return state
}

// End finishes an UpdateRequest as Kyverno does: it sets the state, and deletes it.
func (s *Server) End(key, state string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if before := s.objects["updaterequests"][key]; before != nil {
		after := before.DeepCopy()
		after.Object["status"] = map[string]any{"state": state}
		s.remove(resourceOf(after), s.store(resourceOf(after), before, after))
	}
}
