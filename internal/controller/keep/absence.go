package keep

import (
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// comeback is how long a kept object may be away, to be generated again or restored, and still be kept.
const comeback = 24 * time.Hour

// Abandoned reports whether an object has been seen to be absent for so long that its record may expire.
func (k *Keeper) Abandoned(ref api.ObjectRef) bool {
	key := downstream.KeyOf(ref)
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

func (k *Keeper) recordChanged(before, after *api.Cleanup) {
	if after == nil && before.Spec.Keep != nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.absent, downstream.KeyOf(before.Spec.Keep.Object))
	}
}
