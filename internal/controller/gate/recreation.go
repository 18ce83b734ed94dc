package gate

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// returnsOn118 is how often Kyverno 1.18 brings an object back: once from a request, once from its cache.
const returnsOn118 = 2

// recreation refuses to let Kyverno put back an orphan that an open Cleanup lists.
func (g *Gate) recreation(ctx context.Context, o *downstream.Object) (*answer, error) {
	c := records.Covering(g.Records.Of(o.Subject), o.Key)
	if c == nil || !records.Lists(c, o.Key) || !g.harmless(c, o) {
		return nil, nil
	}
	if r, unstored := g.unstored(o); unstored && r.EndedAt.IsZero() {
		// The trigger may be matching again. If it is not, the Cleanup deletes once more.
		return nil, nil
	}
	// It is Kyverno that asks, whatever managedFields say so far.
	if o.Origin == downstream.Copied {
		o.Origin = downstream.Generated
	}
	cs := g.Records.CaseOf(c)
	if e := records.EntryOf(c, o.Key); e != nil && !e.Tried {
		// Someone else deleted it, and what is on record goes for its successor.
		o.UID = e.UID
	}
	ruling := g.Judge.Confirm(ctx, cs, o)[0]
	if !decide.RefusesRecreation(ruling.Facts) {
		if ruling.Transient() {
			return nil, errUnsure
		}
		return nil, nil
	}
	a := newAnswer(admissionv1.Create, ruling, false)
	a.Object.UID, a.record = "", c.Name
	return a, nil
}

// harmless reports whether a refusal costs no other object. When a CREATE fails, Kyverno 1.18
// deletes all that a cluster policy has generated. It needs no gate either: it gives up by itself.
func (g *Gate) harmless(c *api.Cleanup, o *downstream.Object) bool {
	e := records.EntryOf(c, o.Key)
	return g.Judge.Harmless(c.Spec.Policy) || (g.Kyverno().Version == nil && e != nil && e.Returns >= returnsOn118)
}
