package cleanup

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// look marks the objects that the inventory shows to be gone, which saves a read and a write
// for each. The live read at the end of the Cleanup has the last word.
func (r *Controller) look(ctx context.Context, d *records.Draft, deleted []*downstream.Object, atMost time.Duration) {
	went := func(o *downstream.Object) bool {
		now := r.Index.Downstream(o.Key)
		return now == nil || now.UID != o.UID || now.DeletedAt != nil
	}
	_ = wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, atMost, true, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(deleted, func(o *downstream.Object) bool { return !went(o) }), nil
	})
	for _, o := range deleted {
		if r.Index.Downstream(o.Key) == nil && r.Index.Inventories(o.GroupKind) {
			gone(d, records.EntryOf(d.Cleanup, o.Key))
		}
	}
}
