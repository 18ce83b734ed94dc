package explain

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// shownRecords is how many of the newest the table has.
const shownRecords = 5

// Record is a Cleanup that names the object, as a downstream or as its trigger.
type Record struct {
	Cleanup   string        `json:"cleanup"`
	ChangedAt time.Time     `json:"changedAt"`
	ChangedBy string        `json:"changedBy,omitempty"`
	Policy    api.PolicyRef `json:"policy"`
	Trigger   api.ObjectRef `json:"trigger"`
	Reason    api.Cause     `json:"reason"`
	Change    string        `json:"change"`
	Phase     api.Phase     `json:"phase"`
	Message   string        `json:"message"`
	// Downstream is what became of the object, if it is one.
	Downstream *api.DownstreamStatus `json:"downstream,omitempty"`
	ApprovedBy string                `json:"approvedBy,omitempty"`

	whyAnonymous string
}

// recordsOf has the oldest first.
func recordsOf(all []*api.Cleanup, key cel.Key) []Record {
	found := []Record{}
	for _, c := range all {
		keeps := c.Spec.Keep != nil && downstream.KeyOf(c.Spec.Keep.Object) == key
		if !keeps && !records.Lists(c, key) && downstream.KeyOf(c.Spec.Trigger) != key {
			continue
		}
		r := Record{
			Cleanup: c.Name, ChangedAt: c.Spec.ChangedAt.UTC(), ChangedBy: c.Spec.ChangedBy, Policy: c.Spec.Policy, Trigger: c.Spec.Trigger,
			Reason: c.Spec.Reason, Change: c.Spec.Message, Phase: c.Status.Phase, Message: c.Status.Message,
			Downstream: records.EntryOf(c, key), whyAnonymous: c.WhyAnonymous(),
		}
		if r.Downstream != nil {
			r.ApprovedBy = c.ApprovedBy(*r.Downstream)
		}
		found = append(found, r)
	}
	slices.SortFunc(found, func(a, b Record) int {
		return cmp.Or(a.ChangedAt.Compare(b.ChangedAt), cmp.Compare(a.Cleanup, b.Cleanup))
	})
	return found
}

func writeHistory(page *display.Page, all []Record) {
	if older := len(all) - shownRecords; older > 0 {
		page.Gap()
		page.Linef("%s left out; -o yaml has them all.", display.Count(older, "older Cleanup is", "older Cleanups are"))
		all = all[older:]
	}
	for _, r := range all {
		page.Gap()
		page.Linef("%s: Cleanup %s, under policy %s: %s", r.ChangedAt.Format(time.RFC3339), r.Cleanup, r.Policy, r.Phase)
		rows := [][]string{{"Change:", r.Trigger.String() + ": " + r.Change}, {"By:", cmp.Or(r.ChangedBy, "not known. "+r.whyAnonymous)}}
		if d := r.Downstream; d == nil {
			rows = append(rows, []string{"Outcome:", r.Message})
		} else {
			if d.ApprovedAt != nil {
				rows = append(rows, []string{"Approved:", d.ApprovedAt.UTC().Format(time.RFC3339) + ", by " + cmp.Or(r.ApprovedBy, "someone whom no admission review named")})
			}
			if len(d.Fields) > 0 {
				rows = append(rows, []string{"Fields:", strings.Join(d.Fields, ", ")})
			}
			rows = append(rows, []string{"Outcome:", outcome(r.Reason, d)})
		}
		page.Table("  ", rows)
	}
}

func outcome(cause api.Cause, d *api.DownstreamStatus) string {
	// It was never lost, so "Restored" would mislead, and "Kept" would sound like a decision.
	if cause == api.DownstreamDrifted && d.Outcome == api.OutcomeRestored {
		return string(d.Reason) + ": " + d.Message
	} else if cause == api.DownstreamDrifted && d.Outcome == api.OutcomeKept {
		return "Left as it is: " + d.Message
	}
	text := string(d.Outcome)
	if d.Outcome == api.OutcomeDeleted {
		text += " by gpol-reaper"
	}
	if at := cmp.Or(d.GoneAt, d.DeletedAt); at != nil && (d.GoneAt != nil || d.Outcome == api.OutcomePruned) {
		text += " at " + at.UTC().Format(time.RFC3339)
	}
	return text + ": " + d.Message
}
