package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
)

// Adoption says how to hand objects over.
type Adoption struct {
	Scope
	// Named, if there are any, are the only objects. An unlabelled one must be named.
	Named []cel.Key
	// Replace deletes each object and has it generated, instead of relabelling it.
	Replace     bool
	KyvernoUser string
}

// Adopt plans to hand a policy the objects that it wants, and that are not its own.
func Adopt(ctx context.Context, s *snapshot.Snapshot, a Adoption) (*Plan, error) {
	p, found, err := a.gaps(ctx, s)
	if err != nil {
		return nil, err
	}
	if err := s.BeforeDeleting(); a.Replace && err != nil {
		return nil, err
	}
	if a.Replace && len(found.Missing) > 0 {
		// Whatever kept Kyverno from generating that one may keep it from replacing the others.
		return nil, fmt.Errorf("%s is missing, and --replace deletes nothing until Kyverno has generated it: run `gpol-reaper backfill --policy %s`", found.Missing[0].Downstream, p.Key())
	}
	plan := &Plan{Items: []*Item{}, empty: fmt.Sprintf("Policy %s is not known to want any object that is not its own.", p.Key())}
	chosen := func(key cel.Key) bool { return len(a.Named) == 0 || slices.Contains(a.Named, key) }
	for _, f := range found.Unadopted {
		if key := downstream.KeyOf(f.Downstream); chosen(key) {
			plan.add(Item{Object: f.Downstream, Trigger: f.Trigger, Message: f.Message}, a.obstacle(ctx, s, f, key))
		}
	}
	// A run that was interrupted has relabelled some that Kyverno has not heard of.
	for _, o := range s.Index.Adopted(p.Name) {
		f := report.Finding{Downstream: o.Ref(), Trigger: downstream.RefOf(o.Subject.Trigger, o.TriggerVersion, o.TriggerUID)}
		if !a.Replace && chosen(o.Key) && a.has(f) && s.Kyverno().ScopesByTrigger() && (p.Namespace == "" || p.Namespace == o.Tenant()) {
			plan.add(Item{Object: f.Downstream, Trigger: f.Trigger, Message: "it has its new labels, and Kyverno has not rendered it"}, "")
		}
	}
	for _, key := range a.Named {
		if o := s.Index.Downstream(key); (o == nil || o.Subject.Policy != p.Name) && !slices.ContainsFunc(plan.Items, func(item *Item) bool { return downstream.KeyOf(item.Object) == key }) {
			return nil, fmt.Errorf("%s is not an unadopted object of policy %s: see `gpol-reaper audit`", key, p.Key())
		}
	}

	h := handover{a, s, p, reap.New(s.Reader.Dynamic, s.Catalog), a.writer(s)}
	var protected atomic.Bool
	plan.byTrigger(func(trigger api.ObjectRef, items []*Item) {
		if why := obstacle(ctx, s, p, trigger, items, a.Replace); why != "" {
			end(items, skipped, why)
		} else if _, err := h.each(ctx, trigger, items, true); errors.Is(err, reap.ErrLabelsProtected) {
			protected.Store(true)
		}
	})
	if protected.Load() {
		return nil, fmt.Errorf("%w, so nothing was changed: pass --as=%s if you may impersonate it, or --replace to delete each object and have it generated",
			reap.ErrLabelsProtected, a.KyvernoUser)
	}
	plan.Run = func(ctx context.Context) error {
		var (
			turn sync.Mutex
			lost bool
		)
		plan.byTrigger(func(trigger api.ObjectRef, items []*Item) {
			if !a.Replace {
				h.carryOut(ctx, trigger, items)
				return
			}
			// One at a time: what refuses to let Kyverno generate for one trigger may do so for all.
			turn.Lock()
			defer turn.Unlock()
			if lost {
				end(items, skipped, "another trigger's objects could not be replaced, so nothing more was deleted")
				return
			}
			h.carryOut(ctx, trigger, items)
			lost = slices.ContainsFunc(items, func(item *Item) bool { return item.Outcome == failed })
		})
		return ctx.Err()
	}
	return plan, nil
}

func (a Adoption) obstacle(ctx context.Context, s *snapshot.Snapshot, f report.Finding, key cel.Key) string {
	switch {
	case f.Action != report.Adopt, f.Reason == api.Unlabelled && len(a.Named) == 0:
		return f.Message
	case a.Replace && !s.Kyverno().ScopesByTrigger():
		return "before 1.19, Kyverno cannot safely be asked to generate it again: adopt it in place"
	case a.Replace && s.Finder().KyvernoMayNotCreate(ctx, key):
		return fmt.Sprintf("%s may not create a %s, so nothing would replace it", a.KyvernoUser, key.Kind)
	}
	return ""
}
