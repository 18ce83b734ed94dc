package gate

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
)

// write adds an answer to the Cleanup of the change that caused it, and makes one if there is none.
func (h *History) write(ctx context.Context, a *answer) error {
	if h.repeats(a) {
		return nil
	}
	name, spec := cmp.Or(a.record, h.nameFor(a)), specFor(a)
	amend := func(c *api.Cleanup) {
		if c.Spec.Evidence == api.Reviewed && a.Operation == admissionv1.Delete {
			c.Spec.Evidence = api.Requested
		}
		if !slices.ContainsFunc(c.Spec.Gate, func(other api.GateReview) bool { return same(other, a.GateReview) }) && len(c.Spec.Gate) < maxReviews {
			c.Spec.Gate = append(c.Spec.Gate, a.GateReview)
		}
		if a.Operation == admissionv1.Delete && !records.Lists(c, a.ruling.Object.Key) && len(c.Spec.Downstreams) < records.MaxDownstreams {
			c.Spec.Downstreams = append(c.Spec.Downstreams, a.Object)
		}
	}
	var err error
	if a.record != "" {
		err = h.Records.Amend(ctx, name, amend)
	} else {
		err = h.Records.Create(ctx, name, spec, amend)
	}
	if c := h.Records.Get(name); err == nil && c != nil && !a.Allowed {
		h.Refused(c, a.GateReview)
	}
	return err
}

// repeats reports whether a finished record has this refusal already, and a new one would end just the same.
// Kyverno asks again on each update of the trigger, and every hour.
func (h *History) repeats(a *answer) bool {
	o := a.ruling.Object
	if a.Allowed || a.Operation != admissionv1.Delete || a.ruling.Action != decide.Keep || a.Reason == api.WantedByOther || a.ruling.Transient() {
		return false
	}
	if _, version := h.Index.Revision(o.Subject.Trigger); a.cause != nil && a.cause.From != "" && a.cause.From == version {
		// The update may yet land, and make it an orphan.
		return false
	}
	return h.Judge.CachedFor(judge.Case{Subject: o.Subject, By: decide.Kyverno}, o).Reason == a.Reason &&
		slices.ContainsFunc(h.Records.Of(o.Subject), func(c *api.Cleanup) bool {
			return c.Finished() && c.Status.Reason == a.Reason && c.RefusedDeletion(o.UID)
		})
}

func (h *History) nameFor(a *answer) string {
	o := a.ruling.Object
	// A wanted object's open record is about an earlier change.
	if c := records.Covering(h.Records.Of(o.Subject), o.Key); c != nil && a.Reason != api.Wanted {
		return c.Name
	} else if a.Reason == api.WantedByOther {
		return records.OwedName(o.Subject, o.Key)
	}
	from := "policy " + strconv.FormatInt(a.ruling.Policy().Generation, 10)
	switch {
	case a.cause != nil && a.cause.Operation == admissionv1.Delete:
		from = index.Existing
	case a.cause != nil && a.cause.From != "":
		from = a.cause.From
	}
	name := h.Records.Attempt(records.TransitionName(o.Subject.Policy, o.TriggerUID, from))
	if c := h.Records.Get(name); c != nil && c.Finished() {
		// It would not act on a refusal.
		if e := records.EntryOf(c, o.Key); e == nil || !a.Allowed || e.Outcome == api.OutcomeKept {
			return h.Records.FreeName(name)
		}
	}
	return name
}

func specFor(a *answer) api.CleanupSpec {
	spec := api.CleanupSpec{
		Policy: a.ruling.Policy(), Trigger: a.ruling.Trigger(), Reason: api.KyvernoDeletion, Evidence: api.Requested, ChangedAt: a.At,
		Downstreams: []api.ObjectRef{a.Object}, Gate: []api.GateReview{a.GateReview},
	}
	switch {
	case len(a.ruling.Policies) == 0 && a.ruling.ReadError == "":
		spec.Message = "the policy was deleted"
	case a.cause == nil && a.edited:
		spec.Message = "the policy was edited or replaced"
	case a.cause == nil:
		spec.Message = "the source of a clone was deleted"
	case a.cause.Operation == "":
		spec.Message = "Kyverno evaluated the policy again, as it does every hour and after an edit"
	default:
		spec.Message = "Kyverno acted on a request to " + strings.ToLower(string(a.cause.Operation)) + " the trigger"
		spec.ChangedBy, spec.FromResourceVersion = records.Clip(a.cause.User), a.cause.From
	}
	return spec
}
