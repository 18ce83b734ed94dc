package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
)

// leavingTime is twice the default grace period of a Pod, whose name is taken until it has left.
const leavingTime = time.Minute

// replacement is a handover that deletes each object, and has Kyverno generate it.
type replacement struct {
	handover
	// trial makes the dry runs. Unless it does so under Kyverno's account, rights is set.
	trial  *reap.Reaper
	rights *rights
}

func (h handover) replacement(ctx context.Context) replacement {
	if client := h.s.AsKyverno(ctx); client != nil {
		return replacement{handover: h, trial: reap.New(client, h.s.Catalog)}
	}
	return replacement{h, h.reaper, &rights{s: h.s}}
}

// proven does something with each object for which it is proven that Kyverno can generate it again.
func (r replacement) proven(ctx context.Context, g *decide.Generation, items []*Item, do func(*Item, *downstream.Object) error) []*Item {
	rendered, err := r.render(ctx, g)
	if err != nil {
		end(items, skipped, "it is not known what would replace it: "+err.Error())
		return nil
	}
	done, _ := r.each(ctx, g, items, func(item *Item, o *downstream.Object) error {
		if why := r.doubt(ctx, g, o, rendered[o.Key]); why != "" {
			return refusal(why)
		}
		return do(item, o)
	})
	return done
}

// doubt says why the object might not come back, or returns "".
func (r replacement) doubt(ctx context.Context, g *decide.Generation, o *downstream.Object, rendered *unstructured.Unstructured) string {
	switch {
	case rendered == nil:
		return notWanted
	case len(o.Finalizers) > 0:
		return "its finalizers could keep its name taken, so that Kyverno generates nothing: " + strings.Join(o.Finalizers, ", ")
	}
	labels := rendered.GetLabels()
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if problems := validation.IsValidLabelValue(labels[key]); len(problems) > 0 {
			return fmt.Sprintf("Kyverno could not generate it, because the value of its label %s is not valid: %s", key, problems[0])
		}
	}
	switch err := r.trial.TryCreate(ctx, o, rendered); {
	case errors.Is(err, reap.ErrNotPermitted) && r.rights == nil:
		return r.mayNotCreate(o)
	case errors.Is(err, reap.ErrNotPermitted):
		return fmt.Sprintf("the dry run that proves that it can be generated needs the right to create a %s, or to impersonate %s", o.Kind, r.KyvernoUser)
	case err != nil:
		return "a dry run of what would replace it failed: " + firstLine(err)
	}
	if r.rights != nil {
		if may, err := r.rights.mayGenerate(ctx, rendered, g.Policy.ServerSideApply); err != nil {
			return fmt.Sprintf("it is not known whether %s may create it: %v", r.KyvernoUser, err)
		} else if !may {
			return r.mayNotCreate(o)
		}
	}
	if !g.Policy.Synchronized {
		before, after, err := r.trial.TryUpdate(ctx, o, rendered, false)
		if err != nil || !reflect.DeepEqual(portable(before), portable(after)) {
			return "the policy is not synchronized, and would not render it as it is now: adopt it in place, or delete it and run backfill"
		}
	}
	return ""
}

func (r replacement) mayNotCreate(o *downstream.Object) string {
	return fmt.Sprintf("%s may not create this %s, so nothing would replace it", r.KyvernoUser, o.Kind)
}

func (r replacement) replace(ctx context.Context, g *decide.Generation, items []*Item) {
	// First without deleting: if Kyverno is down, or we may not ask it, nothing would bring the objects back.
	if err := r.request(ctx, g.Trigger); err != nil {
		end(items, failed, "nothing was deleted, since Kyverno could not be asked to generate: "+err.Error())
		return
	}
	if ctx.Err() != nil {
		return
	}
	// From the first delete on, Ctrl-C must not leave the trigger without its objects.
	ctx = context.WithoutCancel(ctx)
	gone := r.proven(ctx, g, items, func(item *Item, o *downstream.Object) error {
		err := r.reaper.Delete(ctx, o)
		if err == nil {
			item.done = &deed{api.OutcomeReplaced, time.Now(), fmt.Sprintf("%s; it was deleted, to be generated for %s", whose(o), g.Trigger)}
		}
		return err
	})
	if len(gone) == 0 {
		return
	}
	// If one outlasts this, generate says so.
	r.awaitGone(ctx, gone)
	generate(ctx, r.s, r.writer, r.policy, g.Trigger, gone, replaced)
	for _, item := range gone {
		if item.Outcome == failed {
			item.done.why += ", and did not come back"
			item.Message = fmt.Sprintf("it was deleted, so run `gpol-reaper backfill --policy %s`: %s", r.policy.Key(), item.Message)
		}
	}
}

// awaitGone gives deleted objects the time to free their names.
func (h handover) awaitGone(ctx context.Context, gone []*Item) {
	_ = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, leavingTime, true, func(ctx context.Context) (bool, error) {
		return !slices.ContainsFunc(gone, func(item *Item) bool {
			o, _ := h.s.Judge.Read(ctx, downstream.KeyOf(item.Object))
			return o != nil && o.UID == item.Object.UID
		}), nil
	})
}
