package gate

import (
	"context"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// ownFor is how long after the leader's live read a deletion counts as the one that it asked for.
const ownFor = 15 * time.Second

// deletion refuses to let Kyverno delete what is wanted, or was asked to be kept.
func (g *Gate) deletion(ctx context.Context, claimed *downstream.Object) (*answer, error) {
	if g.Requests.Err() != nil {
		// A refusal could not be recorded, and so could strand an orphan.
		return nil, errUnsure
	}
	if g.askedFor(claimed) {
		return nil, nil
	}
	// Kyverno deletes at admission, so a right deletion looks wrong until the update is stored.
	cause, unstored := g.unstored(claimed)
	for waiting := unstored; waiting && g.Clock.Since(cause.SeenAt) < landing && kube.Sleep(ctx, 2*time.Millisecond); {
		_, waiting = g.unstored(claimed)
	}
	o, err := g.Judge.Read(ctx, claimed.Key)
	if err != nil || o == nil || (o.UID == claimed.UID && o.DeletedAt != nil) {
		return nil, err
	} else if o.UID != claimed.UID || o.Subject != claimed.Subject {
		return nil, errUnsure
	}
	cs := judge.Case{Subject: o.Subject}
	if c := records.Covering(g.Records.Of(o.Subject), o.Key); c != nil {
		// An approval counts on every replica as soon as it is stored.
		if c, err = g.Records.Fetch(ctx, c.Name); err != nil {
			return nil, err
		}
		if !c.Finished() {
			cs = g.Records.CaseOf(c)
		}
	}
	cs.By = decide.Kyverno
	limited, cancel := context.WithTimeout(ctx, lookups)
	defer cancel()
	ruling := g.Judge.Recheck(limited, passesUnlessShared, func() []judge.Ruling { return g.Judge.Confirm(ctx, cs, o) })[0]
	a := newAnswer(admissionv1.Delete, ruling, ruling.Action == decide.Delete)
	if unstored {
		a.cause = &cause
	}
	return a, nil
}

// neverGenerated tells somebody's own object from a downstream whose labels a tenant took off, to keep it. Either may be a volume, which stays.
func (g *Gate) neverGenerated(kind schema.GroupVersionKind, object *metav1.PartialObjectMetadata) bool {
	_, wasDownstream := g.left.Get(object.UID)
	if listed := g.Index.Downstream(cel.Key{GroupKind: kind.GroupKind(), Namespace: object.Namespace, Name: object.Name}); listed != nil && listed.UID == object.UID {
		wasDownstream = true
	}
	written := slices.ContainsFunc(object.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return slices.Contains(downstream.Managers(), entry.Manager)
	})
	return downstream.Unlabelled(object.Labels) && (g.Judge.Protects(kind.GroupKind()) || (!wasDownstream && !written))
}

// passesUnlessShared reports whether the deletion is allowed, and would be refused if another trigger wanted the object.
func passesUnlessShared(r judge.Ruling) bool {
	return r.Deletes() && r.Proof != decide.NoOrphan && (len(r.Candidates) > 0 || r.Approved)
}

// askedFor reports whether the leader has just proven the object an orphan, and the indexes still agree.
// That spares our own UpdateRequests a second round of reads.
func (g *Gate) askedFor(o *downstream.Object) bool {
	c := records.Covering(g.Records.Of(o.Subject), o.Key)
	if c == nil || c.Status.LastAttemptAt == nil || g.Clock.Since(c.Status.LastAttemptAt.Time) > ownFor {
		return false
	}
	e := records.EntryOf(c, o.Key)
	return e != nil && e.Tried && g.Judge.StillOrphan(g.Records.CaseOf(c), o)
}
