package dashboard

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// stuckGroup is the Cleanups that are held, or failing, for one reason. They are of one
// policy, unless it is one permission that they all lack.
type stuckGroup struct {
	Count    int        `json:"count"`
	Newest   cleanupRow `json:"newest"`
	Remedy   remedy     `json:"remedy"`
	Policies []string   `json:"policies"`
	// UnknownApprovals has, by Cleanup, the approved UIDs that name none of its objects.
	UnknownApprovals map[string][]types.UID `json:"unknownApprovals,omitempty"`
	// ID stays the same for as long as the group exists.
	ID string `json:"-"`
}

func (r request) stuckGroup(group []*v1alpha1.Cleanup) stuckGroup {
	g := stuckGroup{Count: len(group), Newest: r.cleanupRow(group[0]), Remedy: r.remedy(group), ID: stuckKey(group[0])}
	g.UnknownApprovals = map[string][]types.UID{}
	for _, c := range group {
		g.Policies = append(g.Policies, c.Spec.Policy.String())
		if len(c.Status.UnknownApprovals) > 0 {
			g.UnknownApprovals[c.Name] = c.Status.UnknownApprovals
		}
	}
	slices.Sort(g.Policies)
	g.Policies = slices.Compact(g.Policies)
	return g
}

// Link leads to the group's Cleanups.
func (g stuckGroup) Link() string {
	values := url.Values{"phase": names(g.Newest.Phase), "reason": names(g.Newest.PhaseReason)}
	if len(g.Policies) == 1 {
		values["policy"] = g.Policies
	}
	if g.Newest.Drift() {
		values["q"] = names(v1alpha1.DownstreamDrifted)
	}
	return link("/cleanups", values)
}

func stuckKey(c *v1alpha1.Cleanup) string {
	scope := c.Spec.Policy.String()
	if failed, ok := firstFailed(c); ok && c.Status.Reason == v1alpha1.PermissionDenied {
		scope = failed.GroupVersionKind().GroupKind().String()
	}
	key := string(phase(c)) + "-" + scope + "-" + string(c.Status.Reason)
	if isDrift(c) {
		key += "-drift"
	}
	if phase(c) == v1alpha1.Held && approved(c) {
		key += "-approved"
	}
	return key
}

// stuck groups the held, failed and stalled Cleanups, keeping their order within a group.
func stuck(cleanups []*v1alpha1.Cleanup) [][]*v1alpha1.Cleanup {
	groups, now := map[string][]*v1alpha1.Cleanup{}, time.Now()
	for _, c := range cleanups {
		if phase(c) == v1alpha1.Failed || phase(c) == v1alpha1.Held || c.Stalled(now) {
			key := stuckKey(c)
			groups[key] = append(groups[key], c)
		}
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b []*v1alpha1.Cleanup) int {
		// Failed sorts before Held, and that before Pending.
		return cmp.Or(cmp.Compare(phase(a[0]), phase(b[0])), newestFirst(a[0], b[0]))
	})
}

// lostHold is one object, and the Cleanup that saw it go.
type lostHold struct {
	v1alpha1.LostHold
	Object  v1alpha1.ObjectRef `json:"object"`
	Cleanup string             `json:"cleanup"`
	Remedy  remedy             `json:"remedy"`
}

func (r request) lostHolds(cleanups []*v1alpha1.Cleanup) (all []lostHold) {
	now := time.Now()
	for _, c := range cleanups {
		for _, e := range c.LostHolds(now) {
			e.Reason = v1alpha1.HoldLost
			all = append(all, lostHold{*e.LostHold, e.ObjectRef, c.Name, following(r.advisor.ForEntry(c, e))})
		}
	}
	return all
}
