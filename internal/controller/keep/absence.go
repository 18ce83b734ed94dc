package keep

import (
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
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
		delete(k.absent, key)
		return false
	}
	if k.absent[key].IsZero() {
		k.absent[key] = k.Clock.Now()
	}
	return k.Clock.Since(k.absent[key]) > comeback
}

// nothingOwed reports whether the object is gone, or wanted again by the trigger that had left.
func (k *Keeper) nothingOwed(c *api.Cleanup) bool {
	ref := c.Spec.Downstreams[0]
	key := downstream.KeyOf(ref)
	// The gate read live what our watches may have yet to see.
	if !k.Index.Inventories(key.GroupKind) || k.Clock.Since(c.CreationTimestamp.Time) < landing {
		return false
	}
	o := k.Index.Downstream(key)
	return o == nil || o.UID != ref.UID || slices.ContainsFunc(k.Index.Claims(key), func(e *index.Entry) bool {
		return e.Subject() == o.Subject && e.Verdict.Result == cel.Match
	})
}

func (k *Keeper) recordChanged(before, after *api.Cleanup) {
	if after == nil && before.Spec.Keep != nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.absent, downstream.KeyOf(before.Spec.Keep.Object))
	}
}
