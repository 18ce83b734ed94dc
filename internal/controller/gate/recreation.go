package gate

import (
	"context"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/utils/lru"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

const (
	// returnsOn118 is how often Kyverno 1.18 brings an object back: once from a request, once from its cache.
	returnsOn118 = 2
	// maxDeleted is ten times the requests that Kyverno lets pile up.
	maxDeleted = 10_000
)

// deletedObject is an orphan that was seen to go. A Kyverno that lags may put it back long after its Cleanup has ended.
type deletedObject struct {
	cel.Key
	downstream.Subject
}

// deletedUnder is the Cleanup that saw it go, and its policy's revision.
type deletedUnder struct {
	record string
	policy api.PolicyRef
	// owed is set if Kyverno had been refused that deletion.
	owed bool
}

// Listen must be called before the index and the records run.
func (g *Gate) Listen() {
	g.deleted, g.left, g.passed = lru.New(maxDeleted), lru.New(maxDeleted), lru.New(maxDeleted)
	g.Index.Listen(index.Listener{Downstream: func(before, after *downstream.Object) {
		if after == nil {
			g.left.Add(before.UID, nil)
		}
	}})
	g.Records.Listen(func(_, after *api.Cleanup) {
		if after == nil || after.IsRepair() || !after.Finished() {
			return
		}
		for _, e := range after.Status.Downstreams {
			if e.GoneAt != nil && (e.Tried || after.Landed() || after.Status.Phase == api.Done) {
				g.deleted.Add(deletedObject{downstream.KeyOf(e.ObjectRef), downstream.SubjectOf(after)}, deletedUnder{after.Name, after.Spec.Policy, after.RefusedDeletion(e.UID)})
			}
		}
	})
}

// recreation refuses to let Kyverno put back an orphan, or what is being replaced. It judges only what a Cleanup lists or has
// seen go, so that a mistake of ours can never keep an object from being generated for the first time.
func (g *Gate) recreation(ctx context.Context, o *downstream.Object, raw []byte) (*answer, error) {
	if c := g.replacing(o); c != nil {
		return g.stale(ctx, c, o, raw)
	}
	cs, record, found := g.caseOfReturning(o)
	// After a replacement its cache has the name twice. It deletes for the old entry, and then takes that for someone else's deletion of the new one.
	at, passed := g.passed.Get(deletedObject{o.Key, o.Subject})
	undoes := passed && g.Clock.Since(at.(time.Time)) < staleFor && g.Kyverno().ScopesByTrigger()
	if !found && !undoes {
		return nil, nil
	}
	if r, unstored := g.unstored(o); unstored && r.EndedAt.IsZero() {
		// The trigger may be matching again. If it is not, a Cleanup deletes once more.
		return nil, nil
	}
	// It is Kyverno that asks, whatever managedFields say so far.
	if o.Origin == downstream.Copied {
		o.Origin = downstream.Generated
	}
	ruling := g.Judge.Confirm(ctx, cs, o)[0]
	if left, hasLeft := decide.OwnTriggerLeft(ruling.Facts); undoes && hasLeft {
		ruling.Decision = left
	} else if !decide.RefusesRecreation(ruling.Facts, ruling.Decision) {
		if ruling.Transient() {
			return nil, errUnsure
		}
		return nil, nil
	}
	a := newAnswer(admissionv1.Create, ruling, false)
	a.Object.UID, a.record = "", record
	return a, nil
}

// caseOfReturning finds none where a refusal could cost another object: when a CREATE fails, Kyverno 1.18
// deletes all that a cluster policy has generated. That version needs no gate either, since it gives up by itself.
func (g *Gate) caseOfReturning(o *downstream.Object) (_ judge.Case, record string, found bool) {
	if c := records.Covering(g.Records.Of(o.Subject), o.Key); c != nil && records.Lists(c, o.Key) {
		e := records.EntryOf(c, o.Key)
		if e != nil && !e.Tried {
			// Someone else deleted it, and what is on record goes for its successor.
			o.UID = e.UID
		}
		return g.Records.CaseOf(c), c.Name, g.Judge.Harmless(c.Spec.Policy) || (g.Kyverno().Version == nil && e != nil && e.Returns >= returnsOn118)
	}
	value, _ := g.deleted.Get(deletedObject{o.Key, o.Subject})
	under, found := value.(deletedUnder)
	cs := judge.Case{Subject: o.Subject, Witnessed: true, Under: under.policy, LostMatch: true}
	if under.owed {
		cs.Add = (*decide.Facts).Owe
	}
	return cs, under.record, found && g.Judge.Harmless(under.policy)
}
