package kubetest

import (
	"maps"
	"slices"
)

// apply is as much of server-side apply as a webhook configuration needs. The object becomes what its
// managers last applied, with their webhooks joined. No two of them may apply the same webhook.
func (s *Server) apply(r request, before, o *Object) *Object {
	managers := map[string]*Object{}
	if before != nil {
		maps.Copy(managers, s.applied[before.GetUID()])
	}
	managers[r.query.Get("fieldManager")] = o
	joined, webhooks := &Object{}, []any(nil)
	for _, manager := range slices.Sorted(maps.Keys(managers)) {
		part := managers[manager].DeepCopy().Object
		own, _ := part["webhooks"].([]any)
		joined.Object, webhooks = merge(joined.Object, part), append(webhooks, own...)
	}
	if webhooks != nil {
		joined.Object["webhooks"] = webhooks
	}
	stored := s.store(r.resource, before, joined)
	s.applied[stored.GetUID()] = managers
	return stored
}
