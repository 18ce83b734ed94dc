package keep

import (
	"context"
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// comeback is how long an object may be away, to be generated again or restored, before a request to keep it ends.
const comeback = 24 * time.Hour

// Ended reports whether a standing record no longer says anything.
func (k *Keeper) Ended(c *api.Cleanup) bool {
	if c.Spec.Reason != api.KeepRequested {
		return k.nothingOwed(c)
	} else if c.Spec.Keep == nil {
		return false
	}
	key := downstream.KeyOf(c.Spec.Keep.Object)
	absent := k.Index.Inventories(key.GroupKind) && k.Index.Labelled(key) == nil
	k.mu.Lock()
	defer k.mu.Unlock()
	if !absent {
		k.forgetAbsence(key)
		return false
	}
	if k.absent[key.Namespace] == nil {
		k.absent[key.Namespace] = map[cel.Key]time.Time{}
	}
	inNamespace := k.absent[key.Namespace]
	if inNamespace[key].IsZero() {
		inNamespace[key] = k.Clock.Now()
		k.gone.Add(key, landing)
	}
	away := k.Clock.Since(inNamespace[key])
	if records.IsOverride(c) && away > 2*landing &&
		(decide.GrantsAccess(key.GroupKind) || len(inNamespace) > maxPerNamespace || (key.Namespace != "" && k.Index.Namespace(key.Namespace) == nil)) {
		// A tenant's annotation does not wait to hold the next grant, and does not pile up.
		k.forgetAbsence(key)
		return true
	}
	return away > comeback
}

// recordLoss makes a Cleanup for an object that was to be kept, and has gone. That reports the lost hold.
func (k *Keeper) recordLoss(ctx context.Context, key cel.Key) (time.Duration, error) {
	c := k.Records.Get(records.KeepName(key))
	if c == nil || c.Spec.Keep == nil || k.Index.Labelled(key) != nil || (records.IsOverride(c) && decide.GrantsAccess(key.GroupKind)) ||
		(key.Namespace != "" && k.Index.Namespace(key.Namespace) == nil) {
		return 0, nil
	}
	object := c.Spec.Keep.Object
	// Another Cleanup may have seen it go, or deleted it on approval.
	if slices.ContainsFunc(k.Records.Of(downstream.SubjectOf(c)), func(other *api.Cleanup) bool {
		e := records.EntryOf(other, key)
		return e != nil && !other.IsRepair() && (e.GoneAt != nil || !other.Finished())
	}) {
		return 0, nil
	}
	return 0, k.Records.Create(ctx, records.Name(c.Spec.Policy.Name, "gone", string(object.UID)), api.CleanupSpec{
		Policy: c.Spec.Policy, Trigger: c.Spec.Trigger, Reason: api.KeptObjectGone, Evidence: api.Inferred, ChangedAt: *records.At(k.Clock.Now()),
		Message: "an object that someone asked to keep is gone", Downstreams: []api.ObjectRef{object},
	}, nil)
}

// forgetAbsence must be called with the lock held.
func (k *Keeper) forgetAbsence(key cel.Key) {
	if delete(k.absent[key.Namespace], key); len(k.absent[key.Namespace]) == 0 {
		delete(k.absent, key.Namespace)
	}
}

// nothingOwed reports whether the object is gone, or wanted again by the trigger that had left.
func (k *Keeper) nothingOwed(c *api.Cleanup) bool {
	key := downstream.KeyOf(c.Spec.Downstreams[0])
	// The gate read live what our watches may have yet to see.
	if !k.Index.Inventories(key.GroupKind) || k.Clock.Since(c.CreationTimestamp.Time) < landing {
		return false
	}
	o := k.Index.Downstream(key)
	// An object that Kyverno is putting back is absent for a moment, so that takes two looks in a row.
	_, absentBefore := k.owedAbsent.LoadAndDelete(c.UID)
	if o == nil && !absentBefore {
		k.owedAbsent.Store(c.UID, nil)
		return false
	}
	return o == nil || o.Subject != downstream.SubjectOf(c) || slices.ContainsFunc(k.Index.WantedBy(key), func(e *index.Entry) bool {
		// Kyverno never deletes it for a namesake of that trigger.
		return e.Subject() == o.Subject && e.Trigger().UID == o.TriggerUID && e.Verdict.Result == cel.Match
	})
}

func (k *Keeper) recordChanged(before, after *api.Cleanup) {
	if after == nil && before.Spec.Keep != nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.forgetAbsence(downstream.KeyOf(before.Spec.Keep.Object))
	}
}
