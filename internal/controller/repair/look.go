package repair

import (
	"context"
	"fmt"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// look returns everything that the trigger wants and lacks. It finishes the
// record if none of the objects that it lists is among those.
func (r *Controller) look(ctx context.Context, d *records.Draft, g *decide.Generation) ([]cel.Key, error) {
	var wanted, missing []cel.Key
	again, verb := " again", "restored"
	if d.Spec.Reason == api.DownstreamMissing {
		again, verb = "", "Kyverno generated"
	}
	if g != nil {
		wanted = g.Keys
	}
	for _, key := range wanted {
		exists, err := r.Judge.Read(ctx, key)
		if err != nil {
			return nil, err
		}
		if exists == nil {
			missing = append(missing, key)
		} else if e := records.EntryOf(d.Cleanup, key); e != nil {
			e.UID, e.Outcome, e.Reason, e.Message = exists.UID, api.OutcomeRestored, api.Restored, "it exists"+again
			if d.Status.Attempts == 0 && exists.Origin == downstream.Generated {
				e.Message = "Kyverno generated it" + again + " before this Cleanup asked"
			} else if d.Status.Attempts == 0 {
				e.Message = "something other than this policy created it before this Cleanup asked"
			}
		}
	}
	lacking, restored := 0, 0
	for i := range d.Status.Downstreams {
		switch e := &d.Status.Downstreams[i]; {
		case slices.Contains(missing, downstream.KeyOf(e.ObjectRef)):
			lacking++
			if l, lost := r.lossOf(downstream.KeyOf(e.ObjectRef)); lost && l.ref.UID != e.UID && d.Status.Attempts > 0 {
				// It was restored, and lost again before we looked.
				e.UID, e.Returns = l.ref.UID, e.Returns+1
			}
			if e.Outcome == api.OutcomeRestored || e.Outcome == api.OutcomeGone {
				e.Outcome = api.OutcomePending
			}
		case e.Outcome == api.OutcomeRestored:
			restored++
		default:
			e.Outcome, e.Reason, e.Message = api.OutcomeGone, api.NoLongerWanted, "it is no longer wanted"
		}
	}
	switch {
	case lacking > 0:
	case restored > 0 && d.Status.Attempts == 0:
		first := d.Status.Downstreams[slices.IndexFunc(d.Status.Downstreams, func(e api.DownstreamStatus) bool { return e.Outcome == api.OutcomeRestored })]
		d.SetPhase(api.Done, api.Restored, fmt.Sprintf("sent no request. %s: %s", records.Names(d.Status.Downstreams, api.OutcomeRestored), first.Message))
	case restored > 0:
		d.SetPhase(api.Done, api.Restored, fmt.Sprintf("%s %d of %d downstreams: %s", verb, restored, len(d.Status.Downstreams), records.Names(d.Status.Downstreams, api.OutcomeRestored)))
	default:
		d.SetPhase(api.Withdrawn, api.NoLongerWanted, "the trigger no longer wants what it lacked")
	}
	return missing, nil
}

// mark sets the phase, and the outcome of everything that is still missing.
func mark(d *records.Draft, phase api.Phase, outcome api.Outcome, reason api.Reason, message string) {
	var first api.ObjectRef
	for i := range slices.Backward(d.Status.Downstreams) {
		if e := &d.Status.Downstreams[i]; e.Outcome != api.OutcomeRestored && e.Outcome != api.OutcomeGone {
			first, e.Outcome, e.Reason, e.Message = e.ObjectRef, outcome, reason, records.Clip(message)
		}
	}
	d.SetPhase(phase, reason, fmt.Sprintf("%s: %s", first, message))
}
