package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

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

// each acts on the live state of the planned objects, and returns those for which that worked.
func (h handover) each(ctx context.Context, items []*Item, act func(*downstream.Object) error) (done []*Item, first error) {
	for _, item := range items {
		o, err := h.s.Judge.Read(ctx, downstream.KeyOf(item.Object))
		if err == nil && (o == nil || o.UID != item.Object.UID) {
			err = reap.ErrChanged
		}
		if err == nil {
			err = h.free(ctx, o)
		}
		if err == nil {
			err = act(o)
		}
		if err != nil {
			item.Outcome, item.Message, first = failed, err.Error(), cmp.Or(first, err)
		} else {
			done = append(done, item)
		}
	}
	return done, first
}

// free fails if the object has come to be another policy's, or may not be replaced.
func (h handover) free(ctx context.Context, o *downstream.Object) error {
	if h.Replace {
		if r := h.s.Judge.Confirm(ctx, judge.Case{Subject: o.Subject, By: decide.Replace, Named: len(h.Named) > 0}, o)[0]; r.Action != decide.Delete {
			return errors.New(r.Message)
		}
	}
	if o.Legacy != nil {
		if back, err := h.s.Finder().LegacyExists(ctx, *o.Legacy); err != nil || back {
			return cmp.Or(err, fmt.Errorf("the ClusterPolicy or Policy %s exists", o.Legacy))
		}
	}
	for _, namespace := range slices.Compact([]string{"", o.Tenant()}) {
		if o.Origin == downstream.Foreign || o.Subject.Policy == h.policy.Name {
			break
		}
		if p, back, err := h.s.Policies.Live(ctx, namespace, o.Subject.Policy); err != nil {
			return err
		} else if back {
			return fmt.Errorf("policy %s exists", p.Key())
		}
	}
	return nil
}

func (h handover) relabel(ctx context.Context, trigger api.ObjectRef, dryRun bool) func(*downstream.Object) error {
	return func(o *downstream.Object) error {
		if o.Adopted && o.Legacy == nil && o.Subject.Policy == h.policy.Name {
			return nil
		}
		return h.reaper.Adopt(ctx, o, h.policy.Name, trigger, dryRun)
	}
}

// rehearse changes nothing, and finds what would be refused.
func (h handover) rehearse(ctx context.Context, trigger api.ObjectRef, items []*Item) (err error) {
	if why := obstacle(ctx, h.s, h.policy, trigger, items, h.Replace); why != "" {
		end(items, skipped, why)
	} else if !h.Replace {
		_, err = h.each(ctx, items, h.relabel(ctx, trigger, true))
	} else {
		_, err = h.each(ctx, items, func(*downstream.Object) error { return nil })
	}
	return err
}

func (h handover) carryOut(ctx context.Context, trigger api.ObjectRef, items []*Item) {
	// Someone may have thought about the question for a long time.
	if why := obstacle(ctx, h.s, h.policy, trigger, items, h.Replace); why != "" {
		end(items, skipped, why)
	} else if h.Replace {
		h.replace(ctx, trigger, items)
	} else if relabelled, _ := h.each(ctx, items, h.relabel(ctx, trigger, false)); len(relabelled) > 0 {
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
	if deleted, _ := h.each(ctx, items, func(o *downstream.Object) error { return h.reaper.Delete(ctx, o) }); len(deleted) > 0 {
		generate(ctx, h.s, h.writer, h.policy, trigger, deleted, "replaced")
	}
}
