package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// The actions.
const (
	Deleted  = "deleted"
	Replaced = "replaced"
	Repaired = "repaired"
	Adopted  = "adopted"
	Pruned   = "pruned"
)

// Event is one thing that happened to one object. The JSON names are part of the public contract.
type Event struct {
	Time   time.Time     `json:"time"`
	Action string        `json:"action"`
	Object api.ObjectRef `json:"object"`
	Policy api.PolicyRef `json:"policy"`
	// Trigger is left out for what a command did.
	Trigger api.ObjectRef `json:"trigger,omitzero"`
	// By is the user who changed the trigger, or ran the command. It is empty if that is not known.
	By         string    `json:"by,omitempty"`
	ApprovedBy string    `json:"approvedBy,omitempty"`
	Reason     api.Cause `json:"reason"`
	Why        string    `json:"why"`
	Fields     []string  `json:"fields,omitempty"`
	Cleanup    string    `json:"cleanup"`

	// ours is set if gpol-reaper did it, and did not just see it.
	ours bool
}

// Events has the oldest first.
func Events(all []*api.Cleanup) []Event {
	events, deletions := []Event{}, map[types.UID]int{}
	for _, c := range all {
		for _, d := range c.Status.Downstreams {
			e, happened := eventOf(c, d)
			// Several records may have seen one object go. The one that deleted it knows best, and then the first.
			switch i, seen := deletions[d.UID]; {
			case !happened:
			case e.Action != Deleted || d.UID == "":
				events = append(events, e)
			case !seen:
				deletions[d.UID], events = len(events), append(events, e)
			case (e.ours && !events[i].ours) || (e.ours == events[i].ours && e.Time.Before(events[i].Time)):
				events[i] = e
			}
		}
	}
	slices.SortFunc(events, func(a, b Event) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Object.String(), b.Object.String()), cmp.Compare(a.Cleanup, b.Cleanup))
	})
	return events
}

func eventOf(c *api.Cleanup, d api.DownstreamStatus) (_ Event, happened bool) {
	e := Event{
		Time: records.FinishedAt(c).UTC(), Object: d.ObjectRef, Policy: c.Spec.Policy, Trigger: c.Spec.Trigger, By: c.Spec.ChangedBy, ApprovedBy: c.ApprovedBy(d),
		Reason: c.Spec.Reason, Why: fmt.Sprintf("%s: %s", c.Spec.Trigger, c.Spec.Message), Fields: d.Fields, Cleanup: c.Name, ours: d.Outcome != api.OutcomeGone,
	}
	if c.Status.FinishedAt == nil && len(c.Status.Timeline) > 0 {
		// Another object keeps the record open.
		e.Time = cmp.Or(c.Status.LastAttemptAt, &c.Status.Timeline[len(c.Status.Timeline)-1].At).UTC()
	}
	// If it came back and went again, its access ended the last time.
	went := cmp.Or(d.GoneAt, d.DeletedAt)
	switch {
	case c.IsCommand():
		e.Action, e.Trigger, e.Why = strings.ToLower(string(d.Outcome)), api.ObjectRef{}, d.Message
	case d.Outcome == api.OutcomeRestored && (d.Reason == api.InSync || c.CameBackUnasked()):
		return e, false
	case d.Outcome == api.OutcomeRestored && d.Reason == api.Replaced:
		e.Action, e.Why = Replaced, e.Why+"; "+d.Message
	case d.Outcome == api.OutcomeRestored:
		e.Action, e.Why, went = Repaired, e.Why+"; "+d.Message, nil
	case d.Outcome == api.OutcomeDeleted:
		e.Action, e.Why = Deleted, e.Why+"; gpol-reaper deleted it"
	case d.Outcome == api.OutcomeGone && d.LostHold != nil:
		e.Action, e.Why = Deleted, e.Why+"; "+d.LostHold.Message
	case d.Outcome == api.OutcomeGone:
		e.Action, e.Why = Deleted, e.Why+"; "+d.Message
	case d.DeletedAt != nil && c.IsRepair():
		e.Action, e.Why = Deleted, e.Why+"; gpol-reaper deleted it to have it replaced, and that has not ended"
	case d.DeletedAt != nil:
		e.Action, e.Why = Deleted, e.Why+"; gpol-reaper deleted it, but it came back"
	default:
		return e, false
	}
	if d.Difference != "" {
		e.Why += "; the finding was that " + d.Difference
	}
	if went != nil {
		e.Time = went.UTC()
	}
	if d.ApprovedAt != nil || e.ApprovedBy != "" {
		e.Why += "; approved by " + cmp.Or(e.ApprovedBy, "a user who is not known")
	}
	return e, true
}

// End returns the last event of an object if that removed it, or else nil.
func End(all []*api.Cleanup, key cel.Key) *Event {
	for _, e := range slices.Backward(Events(slices.DeleteFunc(slices.Clone(all), func(c *api.Cleanup) bool { return records.EntryOf(c, key) == nil }))) {
		if downstream.KeyOf(e.Object) != key {
			continue
		} else if e.Action == Deleted || e.Action == Pruned {
			return &e
		}
		break
	}
	return nil
}

// Sentence tells the event to someone who has asked about its object.
func (e Event) Sentence() string {
	text := fmt.Sprintf("It was %s at %s", e.Action, e.Time.Format(time.RFC3339))
	switch {
	case e.By == "":
	case e.Action == Pruned:
		text += " by " + e.By
	default:
		text += ", after a change by " + e.By
	}
	return text + "."
}
