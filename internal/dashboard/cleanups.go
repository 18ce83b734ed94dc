package dashboard

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

var cleanupsView = view[list[cleanupRow]]{
	template: "cleanups",
	section:  "Cleanups",
	params: listParams(
		param{Name: "phase", Label: "Phase", options: names(v1alpha1.Pending, v1alpha1.Held, v1alpha1.Failed, v1alpha1.Done, v1alpha1.Withdrawn)},
		param{Name: "reason", Label: "Reason", open: true, options: names(v1alpha1.MatchLost, v1alpha1.TriggerDeleted, v1alpha1.NoLongerGenerated, v1alpha1.KyvernoDeletion, v1alpha1.DownstreamLost, v1alpha1.DownstreamMissing)},
	),
	load: loadCleanups,
}

// cleanupRow is a Cleanup in a list.
type cleanupRow struct {
	Name        string             `json:"name"`
	ChangedAt   time.Time          `json:"changedAt"`
	ChangedBy   string             `json:"changedBy,omitempty"`
	Policy      string             `json:"policy"`
	Trigger     v1alpha1.ObjectRef `json:"trigger"`
	Reason      v1alpha1.Cause     `json:"reason"`
	Repair      bool               `json:"repair"`
	Phase       v1alpha1.Phase     `json:"phase"`
	PhaseReason v1alpha1.Reason    `json:"phaseReason,omitempty"`
	Message     string             `json:"message,omitempty"`
	// Outcomes counts the downstreams.
	Outcomes map[v1alpha1.Outcome]int `json:"outcomes"`
}

func loadCleanups(r request) (list[cleanupRow], error) {
	var found []*v1alpha1.Cleanup
	for _, c := range r.cleanups {
		if r.allows("policy", c.Spec.Policy.String()) && r.allows("phase", string(phase(c))) &&
			r.allows("reason", string(c.Spec.Reason), string(c.Status.Reason)) &&
			r.finds(func() []string { return searchable(c) }) {
			found = append(found, c)
		}
	}
	slices.SortFunc(found, newestFirst)
	return paginate(r.query, found, newCleanupRow), nil
}

func newCleanupRow(c *v1alpha1.Cleanup) cleanupRow {
	outcomes := map[v1alpha1.Outcome]int{}
	for _, d := range downstreams(c) {
		outcomes[d.Outcome]++
	}
	return cleanupRow{
		Name: c.Name, ChangedAt: c.Spec.ChangedAt.UTC(), ChangedBy: c.Spec.ChangedBy,
		Policy: c.Spec.Policy.String(), Trigger: c.Spec.Trigger, Reason: c.Spec.Reason, Repair: c.IsRepair(),
		Phase: phase(c), PhaseReason: c.Status.Reason, Message: c.Status.Message, Outcomes: outcomes,
	}
}

// newestFirst is a total order, so that pages are stable and replicas agree.
func newestFirst(a, b *v1alpha1.Cleanup) int {
	if order := b.Spec.ChangedAt.Compare(a.Spec.ChangedAt.Time); order != 0 {
		return order
	}
	return cmp.Compare(a.Name, b.Name)
}

func phase(c *v1alpha1.Cleanup) v1alpha1.Phase { return cmp.Or(c.Status.Phase, v1alpha1.Pending) }

// downstreams falls back on the nominated objects until the leader has judged them.
func downstreams(c *v1alpha1.Cleanup) []v1alpha1.DownstreamStatus {
	if len(c.Status.Downstreams) > 0 {
		return c.Status.Downstreams
	}
	outcome := v1alpha1.OutcomePending
	if c.Status.Phase == v1alpha1.Withdrawn {
		outcome = v1alpha1.OutcomeKept
	}
	var nominated []v1alpha1.DownstreamStatus
	for _, ref := range c.Spec.Downstreams {
		nominated = append(nominated, v1alpha1.DownstreamStatus{ObjectRef: ref, Outcome: outcome})
	}
	return nominated
}

func searchable(c *v1alpha1.Cleanup) []string {
	texts := []string{
		c.Name, c.Spec.Policy.String(), c.Spec.Trigger.String(), c.Spec.ChangedBy,
		string(c.Spec.Reason), c.Spec.Message, string(c.Status.Reason), c.Status.Message,
	}
	for _, d := range downstreams(c) {
		texts = append(texts, d.String())
	}
	return texts
}

func names[S ~string](values ...S) []string {
	out := make([]string, len(values))
	for i, v := range values {
		out[i] = string(v)
	}
	return out
}
