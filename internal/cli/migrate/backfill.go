package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// Backfill plans to have Kyverno generate what a policy lacks: for every trigger, or for those of the named objects.
func Backfill(ctx context.Context, s *snapshot.Snapshot, scope Scope, named ...cel.Key) (*Plan, error) {
	p, found, err := scope.gaps(ctx, s)
	if err == nil && len(named) > 0 {
		found, err = forTriggersOf(s, found, named)
	}
	if err != nil {
		return nil, err
	}
	plan := &Plan{Items: []*Item{}, empty: fmt.Sprintf("Nothing is known to be missing under policy %s.", p.Key())}
	advisor := s.Advisor()
	for _, f := range found.Missing {
		var obstacle string
		if f.Action == report.None {
			obstacle = f.Message
		}
		plan.add(Item{Object: f.Downstream, Trigger: f.Trigger, Message: f.Message}, obstacle).advise(advisor, remedies.Missing, f)
	}
	plan.addUnevaluated(advisor, found)
	plan.byTrigger(func(trigger api.ObjectRef, items []*Item) {
		confirm(ctx, s, p, trigger, items, true)
	})
	plan.Run = func(ctx context.Context) error {
		writer := scope.writer(s)
		plan.byTrigger(func(trigger api.ObjectRef, items []*Item) { generate(ctx, s, writer, p, trigger, items, "generated") })
		return ctx.Err()
	}
	return plan, nil
}

// forTriggersOf keeps the named objects' siblings too, since Kyverno generates all of a trigger's objects or none.
func forTriggersOf(s *snapshot.Snapshot, found report.Gaps, named []cel.Key) (report.Gaps, error) {
	triggers := sets.New[api.ObjectRef]()
	for _, key := range named {
		if i := slices.IndexFunc(found.Missing, func(f report.Finding) bool { return downstream.KeyOf(f.Downstream) == key }); i >= 0 {
			triggers.Insert(found.Missing[i].Trigger)
		} else if s.Index.Labelled(key) == nil {
			return found, fmt.Errorf("%s is not known to be missing under this policy: see `gpol-reaper audit`", key)
		}
	}
	return found.Without(func(f report.Finding) bool { return !triggers.Has(f.Trigger) }), nil
}

const notWanted = "its trigger is no longer known to want it"

// confirm reads live that the trigger wants the objects and, if asking, that Kyverno can be asked for them.
// Otherwise it skips the items, and returns nil.
func confirm(ctx context.Context, s *snapshot.Snapshot, p policies.Policy, trigger api.ObjectRef, items []*Item, asking bool) *decide.Generation {
	var why string
	switch g, err := s.Judge.Generation(ctx, policies.Ref(p.Policy), trigger); {
	case err != nil:
		why = err.Error()
	case g == nil || g.Trigger.UID != trigger.UID || g.Admitted.Verdict.Result != cel.Match || !sets.New(g.Keys...).HasAll(keysOf(items)...):
		why = notWanted
	default:
		if why = decide.Obstacle(g, "", keysOf(items)); why == "" || !asking {
			return g
		}
	}
	end(items, skipped, why)
	return nil
}

// generate sends a request, and looks whether the objects exist: Kyverno completes one either way.
func generate(ctx context.Context, s *snapshot.Snapshot, writer *urwriter.Writer, p policies.Policy, trigger api.ObjectRef, items []*Item, done string) {
	receipt, err := writer.Send(ctx, urwriter.Request{Policy: p.Key()}, urwriter.Trigger(trigger), nil)
	for _, item := range items {
		switch o, readErr := s.Judge.Read(ctx, downstream.KeyOf(item.Object)); {
		case o != nil && o.UID != item.Object.UID:
			item.Object, item.Outcome, item.Message = o.Ref(), done, ""
		case cmp.Or(err, readErr) != nil:
			item.Outcome, item.Message = failed, cmp.Or(err, readErr).Error()
		default:
			item.Outcome, item.Message = failed, "Kyverno did not generate it: "+cmp.Or(receipt.Message, "its background controller's log may say why")
		}
	}
}
