package server

import (
	"slices"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

// stays keeps the warning on an update from promising a cleanup that will not come. It makes no call.
func (s *server) stays(n webhook.Nomination) string {
	trigger := cel.Key{GroupKind: n.Old.GroupVersionKind().GroupKind(), Namespace: n.Old.GetNamespace(), Name: n.Old.GetName()}
	set := s.Policies.Set()
	switch p, _ := set.Get(n.Policy.Namespace, n.Policy.Name); {
	case s.Observe:
		return "gpol-reaper only observes, but Kyverno itself may delete what the policy generated"
	case p.Cleanup == annotation.Off && s.gateRefuses().Deletion:
		return annotation.Key + " is off, so what it generated stays"
	case p.Cleanup == annotation.Off:
		return annotation.Key + " is off, but Kyverno itself may delete what the policy generated"
	case annotation.OfObject(n.Old.GetAnnotations()) == annotation.Off:
		// Whether a trigger's annotation counts depends on the policy's overrides, and on each object's kind.
		return annotation.Key + " is off, which keeps what the policy generated only as far as the policy allows overrides"
	}
	state, err := s.Index.Trigger(n.Policy, trigger)
	if err != nil || state == nil || state.Entry == nil {
		return ""
	}
	wanted := state.Entry.Wanted.Keys
	unadopted := func(key cel.Key) bool { o := s.Index.Labelled(key); return o != nil && !set.LooksAfter(o) }
	mayBeOurs := func(key cel.Key) bool { return !s.Index.Inventories(key.GroupKind) || s.Index.Downstream(key) != nil }
	switch {
	case slices.ContainsFunc(wanted, unadopted):
		return "what an earlier policy generated for it was never adopted, and stays"
	case !slices.ContainsFunc(wanted, mayBeOurs) && len(s.Index.Downstreams(downstream.Subject{Policy: n.Policy.Name, Trigger: trigger})) == 0:
		return "the policy has generated nothing for it, so there is nothing for gpol-reaper to clean"
	}
	return ""
}
