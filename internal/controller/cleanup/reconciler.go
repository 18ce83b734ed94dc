// Package cleanup carries out Cleanups on the leader: confirm by live read, ask
// Kyverno, look, and delete what is left.
package cleanup

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/work"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

const (
	// workers mostly wait for Kyverno, and their number is the size of a batch.
	workers = 64
	// confirmTimeout is how long a review waits for its update to land.
	confirmTimeout = 10 * time.Second
	// watchLag is how long a review waits for the watch, once the trigger has moved on.
	watchLag = 2 * time.Second
)

// Reconciler works on one subject at a time, so two records never race for an object.
type Reconciler struct {
	Judge    *judge.Judge
	Records  *records.Store
	Requests *urwriter.Writer
	Reaper   *reap.Reaper
	// Recheck is how often a held or failed Cleanup is looked at when nothing is seen to change.
	Recheck time.Duration
	// GateOff is set if nothing stops Kyverno from putting an object back.
	GateOff bool
	Log     *slog.Logger

	queue work.Queue[downstream.Subject]
}

// Listen must be called before the index and the records run.
func (r *Reconciler) Listen() {
	r.Records.Listen(func(before, after *api.Cleanup) {
		if after != nil && (before == nil || !equality.Semantic.DeepEqual(before.Spec, after.Spec)) {
			r.poke(downstream.SubjectOf(after))
		}
	})
	r.Judge.Index.Listen(index.Listener{
		Lost: func(t index.Transition) {
			r.poke(downstream.Subject{Policy: t.Policy.Name, Trigger: downstream.KeyOf(t.Trigger)})
		},
		Wants: func(subject downstream.Subject, _ cel.Set) { r.poke(subject) },
		Downstream: func(before, after *downstream.Object) {
			for _, o := range []*downstream.Object{before, after} {
				if o != nil {
					r.poke(o.Subject)
				}
			}
		},
	})
}

// PolicyChanged has the open records of a policy looked at again.
func (r *Reconciler) PolicyChanged(name string) {
	for _, c := range r.Records.All() {
		if c.Spec.Policy.Name == name && open(c) {
			r.queue.Add(downstream.SubjectOf(c), 0)
		}
	}
}

func open(c *api.Cleanup) bool { return !c.Finished() && !c.IsRepair() }

func (r *Reconciler) poke(subject downstream.Subject) {
	if slices.ContainsFunc(r.Records.Of(subject), open) {
		r.queue.Add(subject, 0)
	}
}

// Run picks up every open record, and works until ctx ends.
func (r *Reconciler) Run(ctx context.Context) {
	r.queue.Run(ctx, work.Job[downstream.Subject]{Workers: workers, Handle: r.reconcile, Log: r.Log, Start: func() {
		for _, c := range r.Records.All() {
			r.poke(downstream.SubjectOf(c))
		}
	}})
}

func (r *Reconciler) reconcile(ctx context.Context, subject downstream.Subject) (time.Duration, error) {
	var (
		soonest time.Duration
		errs    []error
	)
	pending := slices.DeleteFunc(r.Records.Of(subject), func(c *api.Cleanup) bool { return !open(c) })
	for i, c := range pending {
		d := r.Records.Edit(c)
		d.Abandon()
		var (
			again time.Duration
			err   error
		)
		switch newer := slices.IndexFunc(pending[i+1:], records.WholeTrigger); {
		case c.Spec.Evidence == api.Reviewed, r.inFlight(c):
			again = r.await(d)
		case newer >= 0 && !seconds(c, pending[i+1+newer]):
			supersede(d, pending[i+1+newer])
		default:
			again, err = r.carryOut(ctx, d)
		}
		if err == nil {
			err = d.Save(ctx)
		}
		soonest, errs = work.Soonest(soonest, again), append(errs, err)
	}
	return soonest, errors.Join(errs...)
}

// inFlight reports whether Kyverno acted on an update that has not been stored.
func (r *Reconciler) inFlight(c *api.Cleanup) bool {
	_, version := r.Judge.Index.Revision(downstream.KeyOf(c.Spec.Trigger))
	return !c.Landed() && c.Spec.FromResourceVersion != "" && c.Spec.FromResourceVersion == version
}

// seconds reports whether a record knows of a refused deletion that the newer one does not, and so must see it through.
func seconds(c, newer *api.Cleanup) bool {
	return !c.Landed() && slices.ContainsFunc(c.Spec.Downstreams, func(ref api.ObjectRef) bool {
		return c.RefusedDeletion(ref.UID) && !newer.RefusedDeletion(ref.UID)
	})
}

// await is all that a review alone can cause: a record that waits, and is withdrawn.
func (r *Reconciler) await(d *records.Draft) time.Duration {
	limit := confirmTimeout
	for _, p := range r.Judge.Index.Policies.Set().Named(d.Spec.Policy.Name) {
		state, err := r.Judge.Index.Trigger(p.Policy, downstream.KeyOf(d.Spec.Trigger))
		if err == nil && state != nil && state.Entry != nil && state.ResourceVersion != d.Spec.FromResourceVersion {
			limit = watchLag
		}
	}
	if time.Since(d.CreationTimestamp.Time) < limit {
		d.SetPhase(api.Pending, api.AwaitingUpdate, "an update was reviewed, and has not been seen to land")
		return time.Second
	}
	const message = "the update was never seen to land; something else may have refused it"
	d.ListNominated()
	for i := range d.Status.Downstreams {
		if e := &d.Status.Downstreams[i]; d.DeletedByKyverno(e.UID) {
			gone(d, e)
		} else {
			set(e, api.OutcomeKept, api.NeverLanded, message)
		}
	}
	d.SetPhase(api.Withdrawn, api.NeverLanded, message)
	return 0
}

func supersede(d *records.Draft, newer *api.Cleanup) {
	d.ListNominated()
	for i := range d.Status.Downstreams {
		if e := &d.Status.Downstreams[i]; e.GoneAt == nil {
			set(e, api.OutcomeKept, api.Superseded, "Cleanup "+newer.Name+", for a later change, takes over")
		}
	}
	conclude(d, true)
}
