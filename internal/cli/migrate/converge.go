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
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

const (
	// maxRequests is enough for a Kyverno that undoes half of its updates, and too few to fight another controller.
	maxRequests = 8
	// Kyverno usually undoes an update before firstLook. An object that is still right after settleTime stays so.
	firstLook, settleTime = 200 * time.Millisecond, 2 * time.Second
)

// errKyvernoFailed is a request that Kyverno has failed. Its own message is never shown, since it can quote a Secret.
var errKyvernoFailed = errors.New("the UpdateRequest failed, and the log of Kyverno's background controller says why")

// untilRight asks Kyverno to generate until the objects say what the policy renders, and stay so: Kyverno
// may undo its own update. It returns what is wrong with the others, and an error if asking did not work.
func (h handover) untilRight(ctx context.Context, trigger api.ObjectRef, keys []cel.Key) (wrong map[cel.Key]string, _ error) {
	for sent := 1; ; sent++ {
		receipt, err := h.writer.Send(ctx, urwriter.Request{Policy: h.policy.Key()}, urwriter.Trigger(trigger), nil)
		if err != nil {
			return nil, err
		}
		// A request that is shared can fail, or be taken back, for another trigger's sake.
		again := receipt.State == urwriter.Completed || receipt.State == urwriter.Cancelled || receipt.Triggers > 1
		again = again && receipt.State != urwriter.TimedOut && sent < maxRequests
		for _, pause := range []time.Duration{firstLook, settleTime} {
			kube.Sleep(ctx, pause)
			c, err := h.contents(ctx, trigger)
			if err != nil {
				return nil, err
			}
			edited := c.Policy.Generation != h.policy.Generation && len(c.Missing) == 0
			again, wrong = again && !edited, wrongOf(c, keys)
			// After the last request, an object only counts as right once it has stayed so.
			if h.addReverted(ctx, keys, wrong); len(wrong) == len(keys) || (len(wrong) > 0 && again) {
				break
			}
		}
		switch {
		case len(wrong) == 0:
			return wrong, nil
		case again:
		case receipt.State == urwriter.Failed:
			return wrong, errKyvernoFailed
		case receipt.State != urwriter.Completed:
			return wrong, fmt.Errorf("the UpdateRequest did not complete: %s", cmp.Or(receipt.Message, string(receipt.State)))
		default:
			return wrong, nil
		}
	}
}

// addReverted finds the objects that have a ClusterPolicy's labels again. A policy that keeps the old name has them in
// Kyverno's cache from its creation, so Kyverno's undoing of an update shows even where the contents are the same.
func (h handover) addReverted(ctx context.Context, keys []cel.Key, wrong map[cel.Key]string) {
	for _, key := range keys {
		if wrong[key] != "" || !h.ofNamesake(h.s.Index.Labelled(key)) {
			continue
		}
		if o, _ := h.s.Judge.Read(ctx, key); h.ofNamesake(o) {
			wrong[key] = "Kyverno put its old labels back"
		}
	}
}

// ofNamesake reports whether an object has the labels of a ClusterPolicy with the policy's name. o may be nil.
func (h handover) ofNamesake(o *downstream.Object) bool {
	return o != nil && o.Legacy != nil && o.Legacy.Name == h.policy.Name && !h.owns(o)
}

// contents compares a trigger's objects by live reads. It fails if the trigger has left.
func (h handover) contents(ctx context.Context, trigger api.ObjectRef) (*judge.Comparison, error) {
	c, err := h.s.Judge.Contents(ctx, policies.Ref(h.policy.Policy), trigger)
	if err = cmp.Or(ctx.Err(), err); err == nil && (c == nil || c.Trigger.UID != trigger.UID) {
		err = refusal(notWanted)
	}
	return c, err
}

func wrongOf(c *judge.Comparison, keys []cel.Key) map[cel.Key]string {
	wrong, differing := map[cel.Key]string{}, slices.Concat(c.Drifted, c.Others)
	for _, key := range keys {
		switch i := slices.IndexFunc(differing, func(o judge.Compared) bool { return o.Object.Key == key }); {
		case i >= 0:
			wrong[key] = differing[i].Summary
			if others := differing[i].Managers; len(others) > 0 {
				wrong[key] += fmt.Sprintf(", which %q wrote", others)
			}
		case c.Doubt(key) != "":
			wrong[key] = "its contents could not be compared: " + c.Doubt(key)
		case !slices.Contains(c.Keys, key):
			wrong[key] = notWanted
		case slices.Contains(c.Missing, key):
			wrong[key] = "it does not exist"
		case slices.Contains(c.Terminating, key):
			wrong[key] = "it is being deleted"
		}
	}
	return wrong
}
