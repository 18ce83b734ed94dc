package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// handover carries out an Adoption, one trigger at a time.
type handover struct {
	Adoption
	s      *snapshot.Snapshot
	policy policies.Policy
	reaper *reap.Reaper
	writer *urwriter.Writer
}

// each acts on the live state of the planned objects that the table lets it, and returns those for which that worked.
func (h handover) each(ctx context.Context, trigger api.ObjectRef, items []*Item, dryRun bool) (done []*Item, first error) {
	c := judge.Case{By: decide.Adopt, Named: len(h.Named) > 0}
	if h.Replace {
		c.By = decide.Replace
	}
	for _, item := range items {
		if r := rule(ctx, h.s, c, item.Object); r.Object == nil {
			item.Outcome, item.Message = failed, reap.ErrChanged.Error()
		} else if own := r.Object.Adopted && r.Object.Legacy == nil && r.Object.Subject.Policy == h.policy.Name; own && !h.Replace {
			done = append(done, item)
		} else if r.Action != decide.Delete {
			item.Outcome, item.Message = skipped, r.Message
		} else if err := h.act(ctx, r.Object, trigger, dryRun); err != nil {
			item.Outcome, item.Message, first = failed, err.Error(), cmp.Or(first, err)
		} else {
			done = append(done, item)
		}
	}
	return done, first
}

func (h handover) act(ctx context.Context, o *downstream.Object, trigger api.ObjectRef, dryRun bool) error {
	if !h.Replace {
		return h.reaper.Adopt(ctx, o, h.policy.Name, trigger, dryRun)
	} else if dryRun {
		return nil
	}
	return h.reaper.Delete(ctx, o)
}

func (h handover) carryOut(ctx context.Context, trigger api.ObjectRef, items []*Item) {
	// Someone may have thought about the question for a long time.
	if why := obstacle(ctx, h.s, h.policy, trigger, items, h.Replace); why != "" {
		end(items, skipped, why)
	} else if h.Replace {
		h.replace(ctx, trigger, items)
	} else if relabelled, _ := h.each(ctx, trigger, items, false); len(relabelled) > 0 {
		h.render(ctx, trigger, relabelled)
	}
}

// render has Kyverno take the objects over. They are ours to clean either way.
func (h handover) render(ctx context.Context, trigger api.ObjectRef, items []*Item) {
	why := "Kyverno before 1.19 never takes over an object that exists"
	if h.s.Kyverno().ScopesByTrigger() {
		why = obstacle(ctx, h.s, h.policy, trigger, items, true)
	}
	if why != "" {
		end(items, "adopted", "it is cleaned with its trigger, but not synchronized yet: "+why)
		return
	}
	switch receipt, err := h.writer.Send(ctx, urwriter.Request{Policy: h.policy.Key()}, urwriter.Trigger(trigger), nil); {
	case err != nil:
		end(items, failed, "it has its new labels, so run this again: "+err.Error())
	case receipt.State != urwriter.Completed:
		end(items, failed, "it has its new labels, but Kyverno has not rendered it, so run this again: "+receipt.Message)
	default:
		end(items, "adopted", "")
	}
}

func (h handover) replace(ctx context.Context, trigger api.ObjectRef, items []*Item) {
	// First without deleting: if Kyverno is down, or we may not ask it, nothing would bring the objects back.
	if receipt, err := h.writer.Send(ctx, urwriter.Request{Policy: h.policy.Key()}, urwriter.Trigger(trigger), nil); err != nil || receipt.State != urwriter.Completed {
		end(items, failed, fmt.Sprint("nothing was deleted, since Kyverno could not be asked to generate: ", cmp.Or(err, errors.New(receipt.Message))))
		return
	}
	if ctx.Err() != nil {
		return
	}
	// From the first delete on, Ctrl-C must not leave the trigger without its objects.
	ctx = context.WithoutCancel(ctx)
	if deleted, _ := h.each(ctx, trigger, items, false); len(deleted) > 0 {
		generate(ctx, h.s, h.writer, h.policy, trigger, deleted, "replaced")
	}
}
