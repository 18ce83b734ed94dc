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
	"github.com/gpol-reaper/gpol-reaper/internal/cli/takeover"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/legacy"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

// Adoption says how to hand objects over.
type Adoption struct {
	Scope
	// Named, if there are any, are the only objects. An unlabelled one must be named.
	Named []cel.Key
	// From, if set, is the ClusterPolicy or Policy that is first made to leave its objects behind.
	From string
	// Replace deletes each object and has it generated, instead of relabelling it.
	Replace bool
	// Backup, if set, is a new file that first gets every object.
	Backup      string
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
	advisor := s.Advisor()
	for _, f := range found.Unadopted {
		if key := downstream.KeyOf(f.Downstream); chosen(key) {
			f = a.withFrom(s, f)
			item := plan.add(Item{Object: f.Downstream, Trigger: f.Trigger, Message: f.Message}, a.obstacle(s, f))
			if f.Reason == api.Unlabelled && len(a.Named) == 0 || f.Action != report.Adopt {
				item.advise(advisor, remedies.Unadopted, f)
			}
		}
	}
	if len(a.Named) == 0 {
		plan.addUnevaluated(advisor, found)
	}
	// A run that was interrupted has relabelled some that Kyverno has not heard of.
	relabelled := map[cel.Key]bool{}
	for _, o := range s.Index.Adopted(p.Name) {
		f := report.Finding{Downstream: o.Ref(), Trigger: downstream.RefOf(o.Subject.Trigger, o.TriggerVersion, o.TriggerUID)}
		if !a.Replace && chosen(o.Key) && a.has(f) && s.Kyverno().ScopesByTrigger() && (p.Namespace == "" || p.Namespace == o.Tenant()) {
			plan.add(Item{Object: f.Downstream, Trigger: f.Trigger, Message: "it has its new labels, and Kyverno has not rendered it"}, "")
			relabelled[o.Key] = true
		}
	}
	for _, key := range a.Named {
		if o := s.Index.Downstream(key); (o == nil || o.Subject.Policy != p.Name) && !slices.ContainsFunc(plan.Items, func(item *Item) bool { return downstream.KeyOf(item.Object) == key }) {
			return nil, fmt.Errorf("%s is not an unadopted object of policy %s: see `gpol-reaper audit`", key, p.Key())
		}
	}

	h := handover{Adoption: a, ruler: &ruler{s: s, leaving: api.ParsePolicyRef(a.From)}, policy: p, reaper: reap.New(s.Reader.Dynamic, s.Catalog), writer: a.writer(s)}
	if a.Replace {
		h.replacement(ctx).prepare(ctx, plan)
	} else if err := h.prepare(ctx, plan, relabelled); err != nil {
		return nil, err
	}
	plan.recordAs(s, api.AdoptCommand, generatingPolicy(a.ref()), "someone ran `gpol-reaper adopt`")
	if a.From != "" {
		return plan, h.succeed(ctx, plan)
	}
	return plan, nil
}

// withFrom lets an object be adopted whose ClusterPolicy still exists, if --from names that. Otherwise it says to pass the flag.
func (a Adoption) withFrom(s *snapshot.Snapshot, f report.Finding) report.Finding {
	switch o := s.Index.Labelled(downstream.KeyOf(f.Downstream)); {
	case f.Reason != api.ClusterPolicyExists || o == nil || o.Legacy == nil:
	case o.Legacy.String() == a.From:
		f.Action, f.Message = report.Adopt, legacy.Object(*o.Legacy).String()+" generated it"
	case f.Particulars.ClusterPolicy.Name != "":
		f.Message += ": pass --from " + o.Legacy.String()
	}
	return f
}

// prepare finds by dry runs what would be refused, and what would keep its contents. It gives the plan its Run.
func (h handover) prepare(ctx context.Context, plan *Plan, relabelled map[cel.Key]bool) error {
	var protected atomic.Bool
	comparer := takeover.NewComparer(ctx, h.s)
	plan.byTrigger(func(trigger api.ObjectRef, items []*Item) {
		g := confirm(ctx, h.s, h.policy, trigger, items, false)
		if g == nil {
			return
		}
		items, err := h.relabel(ctx, g, items, true)
		if errors.Is(err, reap.ErrLabelsProtected) {
			protected.Store(true)
			return
		}
		f, err := h.foresee(ctx, g, items)
		if err != nil {
			end(items, failed, err.Error())
		}
		differences := comparer.Compare(ctx, policies.Ref(h.policy.Policy), trigger, keysOf(items))
		for _, item := range items {
			key := downstream.KeyOf(item.Object)
			if d := differences[key]; d.Summary != "" {
				item.Message, item.Fields, item.difference = item.Message+"; "+d.Summary, d.Fields, d.Summary
			}
			if why := f.asIs[key]; why != "" {
				item.Message, item.asIs = item.Message+"; "+why, true
			}
			if d := differences[key].Drift; d != nil && d.Immutable && h.policy.Synchronized {
				item.Message += ". It then counts as drifted, and a repair replaces it with what the policy renders"
			}
		}
	})
	if protected.Load() {
		return fmt.Errorf("%w, so nothing was changed: pass --as=%s if you may impersonate it, or --replace to delete each object and have it generated. "+
			"Kyverno 1.20 can also switch it off, with the chart value features.protectGenerationLabels.enabled=false",
			reap.ErrLabelsProtected, h.KyvernoUser)
	}
	// Nothing is left to do for one that has its labels and is not to be rendered.
	plan.Items = slices.DeleteFunc(plan.Items, func(item *Item) bool {
		return relabelled[downstream.KeyOf(item.Object)] && (item.asIs || item.Message == notWanted)
	})
	plan.warnOfAccess()
	plan.Run = func(ctx context.Context) (err error) {
		if h.saved, err = backUp(ctx, h.s, h.Backup, plan.Items); err != nil {
			return fmt.Errorf("nothing was changed: %w", err)
		}
		if err := plan.From.release(ctx); err != nil {
			return err
		}
		plan.byTrigger(func(trigger api.ObjectRef, items []*Item) {
			if g := confirm(ctx, h.s, h.policy, trigger, items, false); g != nil {
				h.adopt(ctx, g, items)
			}
		})
		return plan.readBack(ctx, h.s, adopted, h.lookAgain)
	}
	return nil
}

// warnOfAccess gives the warning of audit -f, for whoever reviews only with adopt.
func (p *Plan) warnOfAccess() {
	var changes []takeover.Change
	for _, item := range having(p.Items, isPlanned) {
		changes = append(changes, takeover.Change{Object: item.Object, Fields: item.Fields, Summary: item.difference})
	}
	if warning := takeover.AccessWarning(changes); warning != "" {
		p.Notes = append(p.Notes, warning)
	}
}

// prepare skips what Kyverno is not proven to generate again, and gives the plan its Run.
func (r replacement) prepare(ctx context.Context, plan *Plan) {
	plan.byTrigger(func(trigger api.ObjectRef, items []*Item) {
		if g := confirm(ctx, r.s, r.policy, trigger, items, true); g != nil {
			r.proven(ctx, g, items, func(*Item, *downstream.Object) error { return nil })
		}
	})
	plan.Run = func(ctx context.Context) (err error) {
		if r.saved, err = backUp(ctx, r.s, r.Backup, plan.Items); err != nil {
			return fmt.Errorf("nothing was deleted: %w", err)
		}
		if err := plan.From.release(ctx); err != nil {
			return err
		}
		var (
			turn sync.Mutex
			lost bool
		)
		plan.byTrigger(func(trigger api.ObjectRef, items []*Item) {
			// One at a time: what refuses to let Kyverno generate for one trigger may do so for all.
			turn.Lock()
			defer turn.Unlock()
			if lost {
				end(items, skipped, "another trigger's objects could not be replaced, so nothing more was deleted")
			} else if g := confirm(ctx, r.s, r.policy, trigger, items, true); g != nil {
				r.replace(ctx, g, items)
				lost = slices.ContainsFunc(items, func(item *Item) bool { return item.Outcome == failed })
			}
		})
		return plan.readBack(ctx, r.s, replaced, r.lookAgain)
	}
}

func (a Adoption) obstacle(s *snapshot.Snapshot, f report.Finding) string {
	switch {
	case f.Action != report.Adopt, f.Reason == api.Unlabelled && len(a.Named) == 0:
		return f.Message
	case a.Replace && !s.Kyverno().ScopesByTrigger():
		return "before 1.19, Kyverno cannot safely be asked to generate it again: adopt it in place"
	}
	return ""
}
