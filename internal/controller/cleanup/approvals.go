package cleanup

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
)

// maxUnknown keeps a record small whatever is put into spec.approved.
const maxUnknown = 10

// noteApprovals puts new approvals into the timeline, and reports those that name nothing.
func noteApprovals(d *records.Draft) {
	var approved []api.DownstreamStatus
	for i := range d.Status.Downstreams {
		if e := &d.Status.Downstreams[i]; e.ApprovedAt == nil && slices.Contains(d.Spec.Approved, e.UID) {
			e.ApprovedAt, approved = d.Now(), append(approved, *e)
		}
	}
	if len(approved) > 0 {
		d.NoteOnce("Saw the approval of %s", api.CountKinds(approved))
	}
	var unknown []types.UID
	for _, uid := range d.Spec.Approved {
		listed := slices.ContainsFunc(d.Status.Downstreams, func(e api.DownstreamStatus) bool { return e.UID == uid }) ||
			slices.ContainsFunc(d.Spec.Downstreams, func(ref api.ObjectRef) bool { return ref.UID == uid })
		if !listed && len(unknown) < maxUnknown {
			unknown = append(unknown, types.UID(records.Clip(string(uid))))
			d.NoteOnce("The approval of %.40q names none of these objects, and releases nothing", uid)
		}
	}
	d.Status.UnknownApprovals = unknown
}
