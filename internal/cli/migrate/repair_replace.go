package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// hearWithin is how long a watch, or a leader, has to show that it has heard of a write.
const hearWithin = 5 * time.Second

// within reports whether something came to be in time.
func within(ctx context.Context, limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); !done(); {
		if time.Now().After(deadline) || !kube.Sleep(ctx, 50*time.Millisecond) {
			return false
		}
	}
	return true
}

// whyNotWithoutGate says why a deleting request would not do, or returns "". Only such a request takes an object
// out of Kyverno's cache, and it removes all that the trigger has.
func (r *repairer) whyNotWithoutGate(c *judge.Comparison, replacing []*Item) string {
	const instead = ": run gpol-reaper in enforce mode, and then this again"
	if slices.ContainsFunc(replacing, func(item *Item) bool { return item.toReplace.Skipped }) {
		return "Kyverno remembers an object of this trigger for another trigger or policy" + instead
	}
	has := slices.DeleteFunc(slices.Clone(c.Keys), func(key cel.Key) bool { return slices.Contains(c.Missing, key) })
	for _, o := range r.s.Index.Downstreams(downstream.Subject{Policy: c.Policy.Name, Trigger: downstream.KeyOf(c.Trigger)}) {
		if !slices.Contains(c.Missing, o.Key) {
			has = append(has, o.Key)
		}
	}
	for _, key := range has {
		if !slices.Contains(keysOf(replacing), key) {
			return fmt.Sprintf("A request to delete it would also delete %s%s", key, instead)
		}
	}
	return ""
}

// replace ends at least one of the items that must be replaced.
func (r *repairer) replace(ctx context.Context, c *judge.Comparison, open []*Item) {
	r.slots <- struct{}{}
	defer func() { <-r.slots }()
	items, err := r.proven(ctx, c, open)
	if err != nil {
		end(having(open, toBeReplaced), failed, "nothing was deleted: "+err.Error())
		return
	}
	record, err := r.server.announce(ctx, c, items)
	if err != nil {
		end(items, failed, "nothing was deleted: "+err.Error())
		return
	}
	// From here on Ctrl-C must leave neither an object deleted nor the record open.
	lasting := context.WithoutCancel(ctx)
	missing := false
	if confirmed := r.confirmed(ctx, c.Trigger, items); len(confirmed) > 0 {
		missing = r.regenerate(lasting, c.Trigger, r.remove(lasting, c.Trigger, confirmed))
	}
	r.server.conclude(lasting, record, items, missing)
}

// proven has Kyverno generate before anything is deleted. It returns the items that Kyverno is then known to get as far as, and may write.
func (r *repairer) proven(ctx context.Context, c *judge.Comparison, open []*Item) ([]*Item, error) {
	if r.lost.Load() {
		return nil, errors.New("another trigger's object was deleted, and has not come back")
	}
	began, replacing := time.Now(), having(open, toBeReplaced)
	receipt, err := r.writer.Send(ctx, urwriter.Request{Policy: r.policy.Key()}, urwriter.Trigger(c.Trigger), nil)
	if err != nil {
		return nil, fmt.Errorf("asking Kyverno to generate: %w", err)
	} else if receipt.State != urwriter.Completed && receipt.State != urwriter.Failed {
		return nil, fmt.Errorf("the UpdateRequest did not complete: %s", cmp.Or(receipt.Message, string(receipt.State)))
	}
	for _, item := range open {
		item.asked = true
	}
	var first *Item
	if receipt.State == urwriter.Failed {
		first = r.failedOn(ctx, c, began, having(replacing, func(item *Item) bool { return !item.toReplace.Skipped }))
	}
	_, failedForThis := r.theirs.Failure(r.policy.Name, c.Trigger.UID)
	answered := receipt.State == urwriter.Completed || (receipt.Triggers > 1 && !failedForThis && r.theirs.Err() == nil)
	skips := having(replacing, func(item *Item) bool { return item.toReplace.Skipped })
	switch {
	case first == nil && answered && len(skips) > 0:
		return skips, nil
	case first == nil:
		return nil, errors.New("Kyverno's request did not fail on this object's immutable field alone, so nothing proves that it would generate a new one") //nolint:staticcheck // It begins with a name.
	case r.server.gates:
		return []*Item{first}, nil
	}
	// They all go at once, and Kyverno has stopped at the first.
	for _, item := range replacing {
		if o := item.toReplace.Object; item != first && r.replacement(ctx).doubt(ctx, c.Generation, o, judge.AsWritten(c.Generation, o.Key, c.Rendered[o.Key])) != "" {
			return nil, fmt.Errorf("a dry run does not prove that Kyverno can generate %s again", o.Key)
		}
	}
	return replacing, nil
}

// confirmed repeats the live reads right before the delete. It ends the items unless all is as it was proven.
func (r *repairer) confirmed(ctx context.Context, trigger api.ObjectRef, items []*Item) []*Item {
	proven := map[*Item]*judge.Compared{}
	for _, item := range items {
		proven[item] = item.toReplace
	}
	r.look(ctx, trigger, items)
	if slices.ContainsFunc(items, func(item *Item) bool { return !toBeReplaced(item) || item.toReplace.Rendered != proven[item].Rendered }) {
		end(having(items, isPlanned), skipped, "the trigger's objects changed just now, so nothing was deleted: run this again")
		return nil
	}
	return items
}

// remove returns the items that may be gone.
func (r *repairer) remove(ctx context.Context, trigger api.ObjectRef, items []*Item) (gone []*Item) {
	if !r.server.gates {
		// However that ends, the deletes below and the reads after them show what it did.
		_, _ = r.writer.Send(ctx, urwriter.Request{Policy: r.policy.Key(), Delete: true}, urwriter.Trigger(trigger), nil)
	}
	for _, item := range items {
		// A call that got no answer may have gone through.
		if err := r.reaper.Delete(ctx, item.toReplace.Object); r.server.gates && (reap.Refused(err) || errors.Is(err, reap.ErrNotPermitted)) {
			// A webhook is free to quote the object.
			if item.Outcome, item.Message = failed, item.toReplace.Summary+"; its deletion was refused"; !reap.Refused(err) || !policies.ReadsSecrets(r.policy.Policy) {
				item.Message += ": " + firstLine(err)
			}
		} else if gone = append(gone, item); err == nil {
			r.awaitGone(ctx, []*Item{item})
		}
	}
	return gone
}

// regenerate ends the items, and reports whether one may have been left deleted.
func (r *repairer) regenerate(ctx context.Context, trigger api.ObjectRef, items []*Item) (missing bool) {
	if len(items) == 0 {
		return false
	}
	wrong, err := r.untilRight(ctx, trigger, keysOf(items))
	for _, item := range items {
		o, _ := r.s.Judge.Read(ctx, downstream.KeyOf(item.Object))
		why, still := wrong[downstream.KeyOf(item.Object)]
		if wrong == nil || (!still && err != nil) {
			why, still = err.Error(), true
		}
		switch item.Outcome = failed; {
		case o == nil || o.DeletedAt != nil:
			missing = true
			item.Message = fmt.Sprintf("it was deleted, and is not known to be back, so run `gpol-reaper backfill --policy %s`: %v", r.policy.Key(), cmp.Or(err, errors.New(why)))
		case o.UID == item.Object.UID && still:
			item.Message = why + "; it could not be deleted, or changed just before: run this again"
		case still:
			item.Message = why + "; it was deleted, and came back like that: either Kyverno put the old one back past the gate, or a mutating webhook changes it"
		default:
			item.Object, item.Outcome, item.Message = o.Ref(), replaced, ""
		}
	}
	if missing {
		r.lost.Store(true)
	}
	return missing
}
