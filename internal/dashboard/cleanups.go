package dashboard

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// shownObjects is how many objects a row names.
const shownObjects = 3

var cleanupsView = view[list[cleanupRow]]{
	template: "cleanups",
	section:  "Cleanups",
	params: listParams(
		param{Name: "phase", Label: "Phase", options: names(v1alpha1.Pending, v1alpha1.Held, v1alpha1.Failed, v1alpha1.Done, v1alpha1.Withdrawn, v1alpha1.Kept)},
		param{Name: "reason", Label: "Reason", open: true, options: names(
			v1alpha1.MatchLost, v1alpha1.TriggerDeleted, v1alpha1.NoLongerGenerated, v1alpha1.KyvernoDeletion,
			v1alpha1.DownstreamLost, v1alpha1.DownstreamMissing, v1alpha1.DownstreamDrifted, v1alpha1.KeepRequested, v1alpha1.KeptObjectGone,
			v1alpha1.PruneCommand, v1alpha1.AdoptCommand, v1alpha1.RepairCommand)},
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
	// Remedy is that of PhaseReason, while it is failing or waits for an answer.
	Remedy string `json:"remedy,omitempty"`
	// Approved is set while all that it holds is approved.
	Approved bool `json:"approved,omitempty"`
	// Outcomes counts the downstreams.
	Outcomes map[v1alpha1.Outcome]int `json:"outcomes"`
	// Objects has those that the search names first.
	Objects top[v1alpha1.ObjectRef] `json:"objects"`
	Keep    *keepRow                `json:"keep,omitempty"`

	// tally is Outcomes by the words that the page has for them.
	tally   map[string]int
	outcome string
}

func loadCleanups(r request) (list[cleanupRow], error) {
	var found []*v1alpha1.Cleanup
	for _, c := range r.cleanups {
		if r.allows("policy", c.Spec.Policy.String()) && r.allows("phase", string(phase(c))) &&
			r.allows("reason", string(c.Spec.Reason), string(c.Status.Reason)) {
			found = append(found, c)
		}
	}
	return paginate(r.query, best(r.search, found, r.describeCleanup, newestFirst), r.cleanupRow), nil
}

func (r request) cleanupRow(c *v1alpha1.Cleanup) cleanupRow {
	row, objects := r.summarize(c)
	slices.SortStableFunc(objects, func(a, b v1alpha1.ObjectRef) int { return r.search.closeness(b) - r.search.closeness(a) })
	row.Objects = topOf(objects, shownObjects, same)
	if keep := c.Spec.Keep; keep != nil {
		row.Keep = &keepRow{*keep, r.advisor.Keep(keep.Object, "--undo")}
	}
	return row
}

// summarize returns the part of a row that is the same for every search, and all its objects.
func (r request) summarize(c *v1alpha1.Cleanup) (row cleanupRow, objects []v1alpha1.ObjectRef) {
	row = cleanupRow{
		Name: c.Name, ChangedAt: c.Spec.ChangedAt.UTC(), ChangedBy: c.Spec.ChangedBy,
		Policy: c.Spec.Policy.String(), Trigger: c.Spec.Trigger, Reason: c.Spec.Reason, Repair: c.IsRepair(),
		Phase: phase(c), PhaseReason: c.Status.Reason, Message: c.Status.Message,
		Approved: approved(c), Outcomes: map[v1alpha1.Outcome]int{}, tally: map[string]int{}, outcome: outcome(c),
	}
	if row.Phase == v1alpha1.Failed || (row.Phase == v1alpha1.Held && !row.Approved && r.led()) {
		row.Remedy = r.advisor.ForCleanup(c).Chosen().String()
	}
	for _, d := range downstreams(c) {
		row.Outcomes[d.Outcome]++
		row.tally[outcomeOf(c, d)]++
		objects = append(objects, d.ObjectRef)
	}
	return row, objects
}

func (r request) describeCleanup(c *v1alpha1.Cleanup) subject {
	row, objects := r.summarize(c)
	texts := append(row.words(), c.Name, string(c.Spec.Reason), c.Spec.Message, c.Status.Message)
	for _, d := range c.Status.Downstreams {
		texts = append(texts, d.Fields...)
	}
	return subject{append(objects, c.Spec.Trigger), texts}
}

// newestFirst is a total order, so that pages are stable and replicas agree.
func newestFirst(a, b *v1alpha1.Cleanup) int {
	if order := b.Spec.ChangedAt.Compare(a.Spec.ChangedAt.Time); order != 0 {
		return order
	}
	return cmp.Compare(a.Name, b.Name)
}

func phase(c *v1alpha1.Cleanup) v1alpha1.Phase {
	// A request to keep is in force before any leader has written its status.
	if c.Spec.Reason == v1alpha1.KeepRequested {
		return v1alpha1.Kept
	}
	return cmp.Or(c.Status.Phase, v1alpha1.Pending)
}

// downstreams falls back on the nominated objects until the leader has judged them.
func downstreams(c *v1alpha1.Cleanup) []v1alpha1.DownstreamStatus {
	if len(c.Status.Downstreams) > 0 {
		return c.Status.Downstreams
	}
	if keep := c.Spec.Keep; keep != nil {
		return []v1alpha1.DownstreamStatus{{ObjectRef: keep.Object, Outcome: v1alpha1.OutcomeKept}}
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

func names[S ~string](values ...S) []string {
	out := make([]string, len(values))
	for i, v := range values {
		out[i] = string(v)
	}
	return out
}
