package cleanup

import (
	"context"
	"slices"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// read makes the live reads that the next step needs, and no others.
func (r *Controller) read(ctx context.Context, d *records.Draft, cached []judge.Ruling, mayAsk bool) []judge.Ruling {
	var listed []api.ObjectRef
	inventoried := true
	for _, e := range d.Status.Downstreams {
		listed = append(listed, e.ObjectRef)
		inventoried = inventoried && slices.ContainsFunc(cached, func(c judge.Ruling) bool { return c.Object.Key == downstream.KeyOf(e.ObjectRef) })
	}
	switch {
	case r.onlyWaits(d, cached):
		return cached
	case !inventoried || len(cached) == 0:
	case !slices.ContainsFunc(cached, func(c judge.Ruling) bool { return c.Reason != api.IndexNotReady }):
		// No read could lead to a deletion yet.
		return cached
	case !mayAsk && d.Status.Attempts == 0:
		// A request has no preconditions, but a delete has, and they stand in for reading the objects.
		return r.Judge.Confirm(ctx, d.Case(), objectsOf(cached)...)
	}
	return r.Judge.Live(ctx, d.Case(), listed...)
}

// onlyWaits reports whether all that is left is being deleted or, as the last live read found, stays. The
// inventory shows when a finalizer lets go, so no read is needed however long that takes.
func (r *Controller) onlyWaits(d *records.Draft, cached []judge.Ruling) bool {
	terminating := func(c judge.Ruling) bool { return c.Object.DeletedAt != nil }
	if !slices.ContainsFunc(cached, terminating) {
		return false
	}
	confirmed, _ := r.confirmed.Load(d.UID)
	return confirmed == r.Judge.State(d.Generation, cached) && !slices.ContainsFunc(cached, func(c judge.Ruling) bool {
		e := records.EntryOf(d.Cleanup, c.Object.Key)
		return !terminating(c) && e != nil && (c.Action == decide.Delete || c.Reason != e.Reason)
	}) && !slices.ContainsFunc(d.Status.Downstreams, func(e api.DownstreamStatus) bool {
		return e.GoneAt == nil && !slices.ContainsFunc(cached, func(c judge.Ruling) bool { return c.Object.Key == downstream.KeyOf(e.ObjectRef) })
	})
}

// recheck lets only some workers wait long for lookups, so that a slow policy cannot hold up the orphans of others.
func (r *Controller) recheck(ctx context.Context, read func() []judge.Ruling) []judge.Ruling {
	if r.longWaits.TryAcquire(1) {
		defer r.longWaits.Release(1)
		return r.Judge.Recheck(ctx, judge.Ruling.Deletes, read)
	}
	limited, cancel := context.WithTimeout(ctx, shortWait)
	defer cancel()
	return r.Judge.Recheck(limited, judge.Ruling.Deletes, read)
}

// outdated reports whether an approval, or a later change, has come or gone since the step began.
func (r *Controller) outdated(d *records.Draft, later []*api.Cleanup) bool {
	changes := func(all []*api.Cleanup) (names []string) {
		for _, c := range all {
			if c.Spec.Evidence != api.Reviewed {
				names = append(names, c.Name)
			}
		}
		return names
	}
	now := r.Records.Get(d.Name)
	return now == nil || !slices.Equal(now.Spec.Approved, d.Spec.Approved) || !slices.Equal(changes(r.Later(now)), changes(later))
}

func transient(rulings []judge.Ruling) bool {
	return slices.ContainsFunc(rulings, judge.Ruling.Transient)
}

// noteConfirmed takes the state from before the live read, so that a change during it is not missed.
func (r *Controller) noteConfirmed(d *records.Draft, rulings []judge.Ruling, state judge.State) {
	if r.confirmed.Delete(d.UID); !transient(rulings) {
		r.confirmed.Store(d.UID, state)
	}
}

// nothingNew reports whether a live read would only repeat the last one.
func (r *Controller) nothingNew(d *records.Draft, cached []judge.Ruling, state judge.State) bool {
	if confirmed, _ := r.confirmed.Load(d.UID); d.Status.Phase == api.Held {
		return confirmed == state && len(cached) > 0 && !transient(cached)
	}
	// While the objects must stay gone, the inventory would show one that comes back.
	return len(cached) == 0 && r.unsettled(d) > 100*time.Millisecond &&
		!slices.ContainsFunc(d.Status.Downstreams, func(e api.DownstreamStatus) bool { return e.GoneAt == nil })
}
