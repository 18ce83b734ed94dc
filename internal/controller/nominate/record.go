package nominate

import (
	"context"
	"fmt"
	"slices"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// record writes the Cleanup for a subject's transition, or a further one for a
// downstream that turned up after the first had finished.
func (n *Nominator) record(ctx context.Context, subject downstream.Subject) (time.Duration, error) {
	w := n.witnessOf(subject)
	if w == nil {
		return 0, nil
	}
	spec := w.spec()
	if w.recorded.Load() == 0 {
		w.record = n.Records.Attempt(w.name())
		// A record that the review made must learn that the update landed, even if nothing is left.
		if spec.Downstreams = merge(n.orphans(subject, w), w.nominated); len(spec.Downstreams) == 0 && n.Records.Get(w.record) == nil {
			return 0, nil
		}
		n.authorOf(w).sign(&spec)
		for _, attempt := range n.Records.Of(subject) {
			if records.NeverLanded(attempt) && records.SameTransition(attempt.Name, w.record) {
				// Kyverno acted on this very update, which has landed after all, and it does not ask again.
				spec.Gate = attempt.RefusedDeletions()
			}
		}
		var withdrawn bool
		err := n.Records.Create(ctx, w.record, spec, func(c *api.Cleanup) {
			if withdrawn = records.NeverLanded(c); !withdrawn {
				confirm(c, spec)
			}
		})
		if withdrawn {
			// That happened just now, so this is the next attempt.
			return time.Millisecond, err
		}
		if err == nil {
			w.recorded.Add(1)
		}
		// The name may belong to a record that has finished.
		return lateDelay, err
	}

	if first := n.Records.Get(w.record); first != nil && first.Spec.ChangedBy == "" {
		// Kyverno writes its request after it has answered the review, so that may have come too late.
		if err := n.Records.Amend(ctx, w.record, func(c *api.Cleanup) { n.authorOf(w).sign(&c.Spec) }); err != nil {
			return 0, err
		}
	}
	open := n.Records.Of(subject)
	spec.Downstreams = slices.DeleteFunc(n.orphans(subject, w), func(ref api.ObjectRef) bool {
		return records.Covering(open, downstream.KeyOf(ref)) != nil
	})
	if len(spec.Downstreams) == 0 || w.recorded.Load() > maxFollowUps {
		return 0, nil
	}
	var uids []string
	for _, ref := range spec.Downstreams {
		uids = append(uids, string(ref.UID))
	}
	if first := n.Records.Get(w.record); first != nil {
		spec.ChangedBy = first.Spec.ChangedBy
		if e := records.EntryOf(first, downstream.KeyOf(spec.Downstreams[0])); e != nil && e.GoneAt != nil {
			spec.Message = records.Clip(fmt.Sprintf("%s came back after Cleanup %s saw it go, and what it grants with it; %s", e.ObjectRef, first.Name, spec.Message))
		}
	}
	err := n.Records.Create(ctx, w.name(uids...), spec, nil)
	if err == nil {
		w.recorded.Add(1)
	}
	return 0, err
}

func (w *witness) spec() api.CleanupSpec {
	spec := api.CleanupSpec{
		Policy: policies.Ref(w.Policy), Trigger: w.Trigger, Reason: w.Cause, Evidence: api.Witnessed, ChangedAt: *records.At(w.at),
	}
	switch {
	case w.sharer != "":
		spec.Message = records.Clip(w.sharer + ", which shared these objects, no longer wants them")
	case w.Cause == api.TriggerDeleted:
		spec.Message = "the trigger was deleted"
	case w.Cause == api.NoLongerGenerated:
		spec.Message = "the trigger generates fewer objects, or other ones"
	default:
		spec.Message, spec.Turned = records.Clip(w.Verdict.String()), records.Turned(w.Verdict)
	}
	return spec
}

// confirm merges a witnessed transition into the record that a review, or another replica, made for it.
func confirm(c *api.Cleanup, witnessed api.CleanupSpec) {
	reviewed := review{user: witnessed.ChangedBy}
	if witnessed.ReviewedAt != nil {
		reviewed.at = witnessed.ReviewedAt.Time
	}
	if !c.Landed() && !c.Finished() {
		was := c.Spec
		witnessed.Gate, witnessed.Approved, witnessed.EarlierAttempts = slices.Concat(witnessed.Gate, was.Gate), was.Approved, was.EarlierAttempts
		witnessed.ChangedBy, witnessed.ReviewedAt = was.ChangedBy, was.ReviewedAt
		for _, refusal := range c.RefusedDeletions() {
			witnessed.Downstreams = merge(witnessed.Downstreams, []api.ObjectRef{refusal.Object})
		}
		c.Spec = witnessed
	}
	reviewed.sign(&c.Spec)
}
