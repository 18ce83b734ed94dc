// Package keep looks after the standing records. It copies the annotation gpol-reaper.io/cleanup from a downstream
// into one, since Kyverno strips it from the object within milliseconds, and says when such a record has ended.
package keep

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/clock"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/work"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

const (
	// landing is how long a reviewed removal of the annotation has to be stored.
	landing = 5 * time.Second
	// stripped is how soon Kyverno takes an annotation off. A removal that early is never taken for a user's,
	// since a forged review could otherwise pass Kyverno's off as one.
	stripped = time.Second
	// maxPerNamespace bounds the annotations on record for objects that nobody wants, and again for those that are gone.
	maxPerNamespace = 20
	poll            = 50 * time.Millisecond
)

var errBehind = errors.New("the watch has not seen the object's latest changes")

// Keeper runs on every replica. They agree on the names.
type Keeper struct {
	Index   *index.Index
	Records *records.Store
	Clock   clock.PassiveClock
	Log     *slog.Logger

	queue, gone work.Queue[cel.Key]

	// owedAbsent has the UIDs of the owed records whose object the last look did not find.
	owedAbsent sync.Map

	mu sync.Mutex
	// annotated are the objects whose record is yet to be written.
	annotated map[cel.Key]*downstream.Object
	// removals are when a user was about to take the annotation off.
	removals map[cel.Key]time.Time
	// absent says, by namespace, since when an object that a request names has not existed.
	absent map[string]map[cel.Key]time.Time
}

// Listen must be called before the index and the records run.
func (k *Keeper) Listen() {
	k.annotated, k.removals = map[cel.Key]*downstream.Object{}, map[cel.Key]time.Time{}
	k.absent = map[string]map[cel.Key]time.Time{}
	k.Records.Listen(k.recordChanged)
	k.Index.Listen(index.Listener{Downstream: func(before, after *downstream.Object) {
		// Kyverno strips the annotation only from what it generated. On a copy it stays, and needs no record.
		if after == nil || !after.CleanupByUser || after.Origin == downstream.Copied || (before != nil && before.UID == after.UID && before.Cleanup == after.Cleanup) {
			return
		}
		k.mu.Lock()
		defer k.mu.Unlock()
		k.annotated[after.Key] = after
		delete(k.removals, after.Key)
		k.queue.Add(after.Key, 0)
	}})
}

// Standing adds what is on record for an object, or about to be.
func (k *Keeper) Standing(f *decide.Facts) error {
	o, err := f.Object, k.Records.Err()
	if listed := k.Index.Downstream(o.Key); listed != nil && listed.UID == o.UID {
		// One of the revisions in between may have had the annotation.
		if order, _ := resourceversion.CompareResourceVersion(listed.ResourceVersion, o.ResourceVersion); order < 0 && k.Index.Inventories(o.GroupKind) {
			err = errBehind
		}
	}
	k.mu.Lock()
	annotated := k.annotated[o.Key]
	k.mu.Unlock()
	records.AddStanding(f, k.Records.Get(records.KeepName(o.Key)), k.Records.Get(records.OwedName(o.Subject, o.Key)))
	if annotated != nil && (f.KeepRequest == annotation.Unset || (f.KeepAnnotated && annotated.Cleanup == annotation.Off)) {
		f.KeepRequest, f.KeepAnnotated = annotated.Cleanup, true
	}
	return err
}

// Review takes an update by someone other than Kyverno. If that removes the annotation, and lands, the record goes too.
func (k *Keeper) Review(before, after *downstream.Object) {
	listed, c := k.Index.Downstream(before.Key), k.Records.Get(records.KeepName(before.Key))
	if after.Cleanup != annotation.Unset || listed == nil || listed.Cleanup == annotation.Unset || listed.UID != before.UID ||
		c == nil || k.Clock.Since(c.Spec.ChangedAt.Time) < stripped {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.removals[before.Key] = k.Clock.Now()
	k.queue.Add(before.Key, poll)
}

// Run writes records until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { k.gone.Run(ctx, work.Job[cel.Key]{Workers: 1, Handle: k.recordLoss, Log: k.Log}) })
	k.queue.Run(ctx, work.Job[cel.Key]{Workers: 2, Handle: k.reconcile, Log: k.Log, Start: func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		for key := range k.annotated {
			k.queue.Add(key, 0)
		}
	}})
}

func (k *Keeper) reconcile(ctx context.Context, key cel.Key) (time.Duration, error) {
	k.mu.Lock()
	o, removedAt := k.annotated[key], k.removals[key]
	k.mu.Unlock()
	if o != nil {
		return poll, k.record(ctx, o)
	}
	listed, c := k.Index.Downstream(key), k.Records.Get(records.KeepName(key))
	switch {
	case removedAt.IsZero(), listed == nil, c == nil, c.Spec.Keep == nil || !c.Spec.Keep.Annotated:
	case listed.Cleanup == annotation.Unset:
		if err := k.Records.Remove(ctx, c); err != nil {
			return 0, err
		}
	case k.Clock.Since(removedAt) < landing:
		return poll, nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.removals[key].Equal(removedAt) {
		delete(k.removals, key)
	}
	return 0, nil
}

// hasRoom bounds the records of the objects that no trigger wants, since a tenant can pass any number off as Kyverno's.
func (k *Keeper) hasRoom(o *downstream.Object) bool {
	if len(k.Index.WantedBy(o.Key)) > 0 || k.Records.Get(records.KeepName(o.Key)) != nil || k.Records.Get(records.OwedName(o.Subject, o.Key)) != nil {
		return true
	}
	if c := records.Covering(k.Records.Of(o.Subject), o.Key); c != nil && c.RefusedDeletion(o.UID) {
		return true
	}
	return len(slices.DeleteFunc(k.Records.All(), func(c *api.Cleanup) bool {
		return !records.IsOverride(c) || c.Spec.Keep.Object.Namespace != o.Namespace
	})) < maxPerNamespace
}

func (k *Keeper) record(ctx context.Context, o *downstream.Object) error {
	spec := records.KeepSpec(o, api.Keep{Confirm: o.Cleanup != annotation.Off, Annotated: true, Override: true}, k.Clock.Now())
	amend := func(c *api.Cleanup) {
		// One that the command made outlasts the annotation, and a typo takes no care away.
		if keep := c.Spec.Keep; keep != nil && keep.Annotated && o.Cleanup != annotation.Misspelt && keep.Confirm != spec.Keep.Confirm {
			c.Spec = spec
		}
	}
	if k.hasRoom(o) {
		if err := k.Records.Create(ctx, records.KeepName(o.Key), spec, amend); err != nil {
			return err
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.annotated[o.Key] == o {
		delete(k.annotated, o.Key)
	}
	return nil
}
