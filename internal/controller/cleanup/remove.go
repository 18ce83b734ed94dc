package cleanup

import (
	"context"
	"errors"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
)

// lookAfterDelete is how long the inventory has to show that an object went, before a live read looks.
const lookAfterDelete = 500 * time.Millisecond

func (r *Controller) remove(ctx context.Context, d *records.Draft, orphans []judge.Ruling, readAt time.Time) {
	var deleted []*downstream.Object
	defer func() { r.look(ctx, d, deleted, lookAfterDelete) }()
	progress := false
	for i, ruling := range orphans {
		// So that a slow API server cannot stop all progress, the first goes if the indexes still agree.
		if d.Since(readAt) > freshFor && (i > 0 || !r.Judge.StillOrphan(d.Case(), ruling.Object)) {
			for _, spared := range orphans[i:] {
				records.EntryOf(d.Cleanup, spared.Object.Key).Answer = api.Refused
			}
			if progress {
				// Running out of time is no failure, and earns no backoff.
				d.Status.Attempts = max(1, d.Status.Attempts-1)
			}
			return
		}
		o := ruling.Object
		e := records.EntryOf(d.Cleanup, o.Key)
		err := r.Reaper.Delete(ctx, o)
		if errors.Is(err, reap.ErrGone) || errors.Is(err, reap.ErrChanged) || errors.Is(err, reap.ErrNotPermitted) || reap.Refused(err) {
			e.Answer = api.Refused
		}
		switch {
		case err == nil:
			e.Answer = api.Accepted
			d.Note("Deleted %s", o.Key)
			deleted = append(deleted, o)
			if e.Returns < maxReturns {
				progress = true
				set(e, api.OutcomePending, ruling.Reason, ruling.Message)
			}
		case errors.Is(err, reap.ErrGone), errors.Is(err, reap.ErrChanged) && d.Status.Attempts < patience:
		default:
			r.fail(d, e, o, err)
		}
	}
}

func (r *Controller) fail(d *records.Draft, e *api.DownstreamStatus, o *downstream.Object, err error) {
	kind, _ := r.Catalog.ByKind(o.GroupKind)
	message := err.Error()
	switch {
	case errors.Is(err, reap.ErrNotPermitted):
		needed := report.Permission{Group: kind.Group, Resource: kind.Resource, Verbs: []string{"delete"}}
		set(e, api.OutcomeFailed, api.PermissionDenied, "gpol-reaper may not delete it; add this rule to its ClusterRole: "+needed.Rule())
	case reap.Refused(err) && r.Kyverno().ProtectManagedResources == kyverno.On:
		set(e, api.OutcomeFailed, api.DeleteRefused, "Kyverno runs with protectManagedResources, which lets only the accounts of its namespace delete it: "+message)
	case reap.Refused(err):
		set(e, api.OutcomeFailed, api.DeleteRefused, message)
	case d.Status.Attempts >= patience:
		set(e, api.OutcomeFailed, api.DeleteFailed, message)
	}
	d.Note("Could not delete %s: %s", o.Key, message)
}
