package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/legacy"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// handover carries out an Adoption, one trigger at a time.
type handover struct {
	Adoption
	*ruler
	policy policies.Policy
	reaper *reap.Reaper
	writer *urwriter.Writer
	// saved is nil until the backup is written.
	saved backup
}

func (h handover) owns(o *downstream.Object) bool {
	return o.Origin != downstream.Foreign && o.Subject.Policy == h.policy.Name
}

// each acts on the live state of the objects that the table does not stop, and returns those for which that worked.
func (h handover) each(ctx context.Context, g *decide.Generation, items []*Item, act func(*Item, *downstream.Object) error) (done []*Item, first error) {
	adopter := decide.Candidate{Policy: policies.Ref(g.Policy.Policy), Cleanup: g.Policy.Cleanup, Trigger: g.Requested.Trigger}
	c := judge.Case{By: decide.Adopt, Add: func(f *decide.Facts) { f.Named, f.Adopter = len(h.Named) > 0, adopter }}
	if h.Replace {
		c.By = decide.Replace
	}
	for _, item := range items {
		var err error
		switch r := h.rule(ctx, c, item.Object); {
		case r.Object == nil:
			err = reap.ErrChanged
		case !h.Replace && h.owns(r.Object):
			// An earlier run has relabelled it.
		case r.Action != decide.Delete:
			err = refusal(r.Message)
		case h.saved.outdated(r.Object):
			err = errOutdated
		default:
			err = act(item, r.Object)
		}
		if first = cmp.Or(first, err); err == nil {
			done = append(done, item)
		} else {
			item.stop(err)
		}
	}
	return done, first
}

func (h handover) relabel(ctx context.Context, g *decide.Generation, items []*Item, dryRun bool) ([]*Item, error) {
	return h.each(ctx, g, items, func(item *Item, o *downstream.Object) error {
		err := h.reaper.Adopt(ctx, o, h.policy.Name, g.Trigger, dryRun)
		if err == nil && !dryRun {
			item.done = &deed{api.OutcomeAdopted, time.Now(), fmt.Sprintf("%s; it was handed over in place for %s", whose(o), g.Trigger)}
		}
		return err
	})
}

// whose says where an object came from.
func whose(o *downstream.Object) string {
	switch {
	case o.Legacy != nil:
		return legacy.Object(*o.Legacy).String() + " had generated it"
	case o.Subject.Policy != "":
		return "policy " + o.Subject.Policy + " had generated it"
	}
	return "no policy had generated it"
}

// adopt relabels a trigger's objects, and has Kyverno render those that it can. Kyverno stops at its first
// error, and skips what is not the policy's. So the others get their labels only after the request.
func (h handover) adopt(ctx context.Context, g *decide.Generation, items []*Item) {
	f, err := h.foresee(ctx, g, items)
	if err != nil {
		end(items, failed, err.Error())
		return
	}
	asIs := func(item *Item) bool { return f.asIs[downstream.KeyOf(item.Object)] != "" }
	if relabelled, _ := h.relabel(ctx, g, slices.DeleteFunc(slices.Clone(items), asIs), false); len(relabelled) > 0 {
		wrong, err := h.untilRight(ctx, g.Trigger, keysOf(relabelled))
		if err != nil {
			end(relabelled, failed, "it has its new labels, but Kyverno has not rendered it, so run this again: "+err.Error())
		} else {
			end(relabelled, adopted, f.others)
		}
		for _, item := range relabelled {
			item.unsettled = wrong[downstream.KeyOf(item.Object)]
		}
	}
	relabelled, _ := h.relabel(ctx, g, slices.DeleteFunc(slices.Clone(items), func(item *Item) bool { return !asIs(item) }), false)
	for _, item := range relabelled {
		item.Outcome, item.Message, item.asIs = adopted, f.asIs[downstream.KeyOf(item.Object)], true
	}
}

// request fails unless Kyverno completes a generating request.
func (h handover) request(ctx context.Context, trigger api.ObjectRef) error {
	receipt, err := h.writer.Send(ctx, urwriter.Request{Policy: h.policy.Key()}, urwriter.Trigger(trigger), nil)
	if err == nil && receipt.State != urwriter.Completed {
		return fmt.Errorf("the UpdateRequest did not complete: %s", receipt.Message)
	}
	return err
}

// lookAgain fails an item whose handover has not lasted.
func (h handover) lookAgain(item *Item, o *downstream.Object) {
	var why string
	switch {
	case o == nil:
		why = fmt.Sprintf("it was %s, and then something deleted it: run `gpol-reaper backfill --policy %s`", item.Outcome, h.policy.Key())
	case o.DeletedAt != nil:
		why = fmt.Sprintf("it was %s, and then something deleted it; %s", item.Outcome, waitsFor(o))
	case o.Subject.Policy == "":
		why = "it is without the policy's labels again: find out what writes it, such as a GitOps controller, and then run this again"
	case h.ofNamesake(o) && h.policy.Synchronized:
		why = "Kyverno put its old labels back, since it has the object in its cache under the name that both policies have: " +
			"turn spec.evaluation.synchronize off in the new policy, run this again, and turn it on again"
	case !h.owns(o):
		why = h.undone("it is back as it was", o)
	case o.Adopted && !item.asIs:
		why = "it has its new labels, but Kyverno completed the request and has not rendered it, so run this again"
	case item.unsettled != "":
		why = fmt.Sprintf("it has its new labels, but %s: run `gpol-reaper repair --policy %s`", item.unsettled, h.policy.Key())
	default:
		return
	}
	if o != nil && !h.owns(o) {
		item.done = nil
	}
	item.Outcome, item.Message = failed, why
}
