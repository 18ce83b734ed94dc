// Package approvals records who approved a hold. The name comes from the API server's admission
// review and goes into the status, which an approver need not be allowed to write.
package approvals

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/work"
)

const (
	// landing is how long a reviewed approval has to be stored.
	landing = 10 * time.Second
	poll    = 50 * time.Millisecond
)

// Recorder runs on every replica, since any of them may get the review.
type Recorder struct {
	Records *records.Store
	// Recorded hears of each approval that has landed.
	Recorded func(c *api.Cleanup, by string, released api.KindCounts)
	Clock    clock.PassiveClock
	Log      *slog.Logger

	queue work.Queue[string]

	mu sync.Mutex
	// reviewed has the last review of each Cleanup's generation: of several attempts, that one landed.
	reviewed map[string]map[int64]api.Approval
}

// Review returns a warning for each UID that an update adds, and that releases nothing.
// Anyone who reaches the port can call it, so a name is kept only for an approval that is yet to land.
func (r *Recorder) Review(before, after *api.Cleanup, user string, dryRun bool) (warnings []string) {
	approval, known := api.Approval{At: *records.At(r.Clock.Now()), By: records.Clip(user)}, r.Records.Get(before.Name)
	for _, uid := range after.Spec.Approved[:min(len(after.Spec.Approved), 2*records.MaxDownstreams)] {
		names := func(e api.DownstreamStatus) bool { return e.UID == uid }
		switch {
		case slices.Contains(before.Spec.Approved, uid), slices.Contains(approval.UIDs, uid):
		case !slices.ContainsFunc(before.Status.Downstreams, names) || before.Finished():
			warnings = append(warnings, fmt.Sprintf("spec.approved: %.40q is the UID of no object that this Cleanup holds, so it releases nothing", uid))
		case known != nil && !slices.Contains(known.Spec.Approved, uid) && slices.ContainsFunc(known.Status.Downstreams, names):
			approval.UIDs = append(approval.UIDs, uid)
		}
	}
	if dryRun || len(approval.UIDs) == 0 {
		return warnings
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reviewed == nil {
		r.reviewed = map[string]map[int64]api.Approval{}
	}
	if r.reviewed[known.Name] == nil {
		r.reviewed[known.Name] = map[int64]api.Approval{}
	}
	// The watch may be a little behind, but a made-up generation must not fill the memory.
	if ahead := before.Generation - known.Generation; ahead >= 0 && ahead < 8 {
		r.reviewed[known.Name][before.Generation] = approval
	}
	r.queue.Add(known.Name, poll)
	return warnings
}

// Run records until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	r.queue.Run(ctx, work.Job[string]{Workers: 4, Handle: r.record, Log: r.Log})
}

func (r *Recorder) record(ctx context.Context, name string) (again time.Duration, _ error) {
	r.mu.Lock()
	reviewed := maps.Clone(r.reviewed[name])
	r.mu.Unlock()
	for _, generation := range slices.Sorted(maps.Keys(reviewed)) {
		approval, c := reviewed[generation], r.Records.Get(name)
		switch {
		case c != nil && !slices.ContainsFunc(approval.UIDs, func(uid types.UID) bool { return !slices.Contains(c.Spec.Approved, uid) }):
			if err := r.Records.AddApproval(ctx, name, approval); err != nil {
				return 0, err
			}
			r.Recorded(c, approval.By, api.CountKinds(slices.DeleteFunc(slices.Clone(c.Status.Downstreams), func(e api.DownstreamStatus) bool {
				return !slices.Contains(approval.UIDs, e.UID)
			})))
		case c != nil && c.Generation <= generation && r.Clock.Since(approval.At.Time) < landing:
			again = poll
			continue
		}
		r.mu.Lock()
		if r.reviewed[name][generation].At == approval.At {
			delete(r.reviewed[name], generation)
		}
		r.mu.Unlock()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.reviewed[name]) == 0 {
		delete(r.reviewed, name)
	}
	return again, nil
}
