// Package cleanup carries out Cleanups on the leader: confirm by live read, ask
// Kyverno, look, and delete what is left.
package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/utils/lru"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

const (
	// workers mostly wait for Kyverno, and their number is the size of a batch.
	workers = 64
	// longWaiters of them wait for other triggers' lookups however long those take, and the rest for shortWait.
	longWaiters = workers / 2
	shortWait   = time.Second
	// confirmTimeout is how long a review waits for its update to land.
	confirmTimeout = 10 * time.Second
	// watchLag is how long a review waits for the watch, once the trigger has moved on.
	watchLag = 2 * time.Second
	// maxWent is more objects than go while a review waits.
	maxWent = 4096
)

// Controller carries out the Cleanups that delete.
type Controller struct {
	Judge    *judge.Judge
	Index    *index.Index
	Catalog  *kube.Catalog
	Policies *policies.Store
	Records  *records.Store
	Requests *urwriter.Writer
	Reaper   *reap.Reaper
	Kyverno  func() kyverno.Settings
	// Theirs are Kyverno's own requests.
	Theirs *kyverno.Requests
	// Recheck is how often a held or failed Cleanup is looked at when nothing is seen to change.
	Recheck time.Duration
	// GatesDeletion reports whether the gate may refuse a DELETE.
	GatesDeletion func() bool

	records.Loop
	// confirmed has, by record, the state of the indexes that its last live read bore out.
	confirmed sync.Map
	// went says, by UID, when a downstream was seen to go or to begin to.
	went *lru.Cache
	// ignoredAt is when Kyverno last let a request time out.
	ignoredAt    atomic.Pointer[time.Time]
	runningSince atomic.Pointer[time.Time]
	longWaits    *semaphore.Weighted
}

// Listen must be called before the index and the records run.
func (r *Controller) Listen() {
	r.Loop = records.Loop{Store: r.Records, Workers: workers, Step: r.step}
	r.longWaits = semaphore.NewWeighted(longWaiters)
	r.went = lru.New(maxWent)
	r.Loop.Listen()
	r.Records.Listen(func(before, after *api.Cleanup) {
		if before != nil && (after == nil || after.Finished()) {
			r.confirmed.Delete(before.UID)
		}
	})
	r.Index.Listen(index.Listener{
		Lost: func(t index.Transition) {
			r.Poke(downstream.Subject{Policy: t.Policy.Name, Trigger: downstream.KeyOf(t.Trigger)})
		},
		Wants: func(e *index.Entry, _ bool) { r.Poke(e.Subject()) },
		Downstream: func(before, after *downstream.Object) {
			if before != nil && before.DeletedAt == nil && (after == nil || after.UID != before.UID || after.DeletedAt != nil) {
				r.went.Add(before.UID, r.Judge.Clock.Now())
			}
			for _, o := range []*downstream.Object{before, after} {
				if o != nil {
					r.Poke(o.Subject)
				}
			}
		},
	})
}

// Run carries out Cleanups until ctx ends.
func (r *Controller) Run(ctx context.Context) {
	r.runningSince.Store(new(r.Judge.Clock.Now()))
	r.Loop.Run(ctx)
}

func (r *Controller) step(ctx context.Context, d *records.Draft, later []*api.Cleanup) (time.Duration, error) {
	if d.Spec.Evidence == api.Reviewed || r.inFlight(d.Cleanup) {
		return r.await(d), nil
	}
	if !d.Landed() && d.Status.Phase == api.Held && len(d.Spec.Approved) == 0 {
		// The gate made this record before the watch had made its own, and one hold is enough.
		later = r.Records.Open(downstream.SubjectOf(d.Cleanup))
	}
	if i := slices.IndexFunc(later, records.WholeTrigger); i >= 0 {
		return 0, r.supersede(ctx, d, later[i])
	}
	return r.carryOut(ctx, d, later)
}

// inFlight reports whether Kyverno acted on an update that has not been stored.
func (r *Controller) inFlight(c *api.Cleanup) bool {
	_, version := r.Index.Revision(downstream.KeyOf(c.Spec.Trigger))
	return !c.Landed() && c.Spec.FromResourceVersion != "" && c.Spec.FromResourceVersion == version
}

// await is all that a review alone can cause: a record that waits, and is withdrawn.
func (r *Controller) await(d *records.Draft) time.Duration {
	limit := confirmTimeout
	for _, p := range r.Policies.Set().Named(d.Spec.Policy.Name) {
		state, err := r.Index.Trigger(p.Policy, downstream.KeyOf(d.Spec.Trigger))
		if err == nil && state != nil && state.Entry != nil && state.ResourceVersion != d.Spec.FromResourceVersion {
			limit = watchLag
		}
	}
	if d.Since(d.CreationTimestamp.Time) < limit {
		d.SetPhase(api.Pending, api.AwaitingUpdate, "an update was reviewed, and has not been seen to land")
		return time.Second
	}
	const message = "the update was never seen to land; something else may have refused it"
	var lost string
	d.ListNominated()
	for i := range d.Status.Downstreams {
		e := &d.Status.Downstreams[i]
		key := downstream.KeyOf(e.ObjectRef)
		if now := r.Index.Downstream(key); !d.DeletedByKyverno(e.UID) && (!r.Index.Inventories(key.GroupKind) || (now != nil && now.UID == e.UID && now.DeletedAt == nil)) {
			set(e, api.OutcomeKept, api.NeverLanded, message)
			continue
		}
		r.lostAllTheSame(d, e)
		lost = cmp.Or(lost, fmt.Sprintf(". %s: %s", e.ObjectRef, e.Message))
	}
	d.SetPhase(api.Withdrawn, api.NeverLanded, message+lost)
	return 0
}

// lostAllTheSame marks an object that went for an update that did not land, and names its repair.
func (r *Controller) lostAllTheSame(d *records.Draft, e *api.DownstreamStatus) {
	message := "it was deleted all the same, most likely by Kyverno, which acts before an update is stored"
	if d.DeletedByKyverno(e.UID) {
		message = "Kyverno deleted it all the same"
	}
	for _, c := range r.Records.Of(downstream.SubjectOf(d.Cleanup)) {
		if c.IsRepair() && !c.Spec.ChangedAt.Before(&d.Spec.ChangedAt) && records.Lists(c, downstream.KeyOf(e.ObjectRef)) {
			e.Repair = c.Name
		}
	}
	if e.Repair != "" {
		message += "; Cleanup " + e.Repair + " is its repair"
	}
	set(e, api.OutcomeGone, "", message)
	// Now is only when we stopped waiting for the update.
	if at, seen := r.went.Get(e.UID); seen {
		e.GoneAt = records.At(at.(time.Time))
	}
}

// supersede hands on what Kyverno was refused for this change, since it may not ask again.
func (r *Controller) supersede(ctx context.Context, d *records.Draft, other *api.Cleanup) error {
	if err := r.Records.Amend(ctx, other.Name, func(c *api.Cleanup) {
		for _, refusal := range d.RefusedDeletions() {
			if !d.Landed() && !c.RefusedDeletion(refusal.Object.UID) {
				c.Spec.Gate = append(c.Spec.Gate, refusal)
			}
		}
	}); err != nil {
		return err
	}
	d.ListNominated()
	for i := range d.Status.Downstreams {
		if e := &d.Status.Downstreams[i]; e.GoneAt == nil {
			set(e, api.OutcomeKept, api.Superseded, "Cleanup "+other.Name+" takes over")
		}
	}
	conclude(d, true)
	return nil
}
