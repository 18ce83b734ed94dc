package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/legacy"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

// Pruning says what to delete of what a deleted policy left.
type Pruning struct {
	Scope
	// Named, if there are any, are the only objects.
	Named []cel.Key
	// Kinds are the protected kinds to delete too.
	Kinds []schema.GroupKind
	// Backup, if set, is a new file that first gets every object.
	Backup string
}

// Prune plans to delete what a policy of either kind left, and that no policy wants.
func Prune(ctx context.Context, s *snapshot.Snapshot, pr Pruning) (*Plan, error) {
	remaining, err := legacy.List(ctx, s.Reader, s.Catalog)
	if err = cmp.Or(err, s.BeforeDeleting()); err != nil {
		return nil, err
	}
	objects, err := pr.objects(s, remaining)
	if err != nil {
		return nil, err
	}
	p := pruner{pr, &ruler{s: s}, remaining, reap.New(s.Reader.Dynamic, s.Catalog)}
	plan := &Plan{Items: []*Item{}, empty: fmt.Sprintf("Policy %s has left nothing in namespace %s.", pr.Policy, pr.Namespace)}
	if unseen := s.Index.Unseen(); len(unseen) > 0 {
		plan.Notes = append(plan.Notes, fmt.Sprintf("%s could not be searched, so the policy may have left more: `gpol-reaper audit` names them.", display.Count(len(unseen), "resource", "resources")))
	}
	advisor := s.Advisor()
	for _, o := range objects {
		if r := p.decide(ctx, o.Ref()); p.left(r) && pr.has(r.Finding()) && r.Reason != api.NamespaceTerminating {
			if item := plan.add(Item{Object: o.Ref(), Message: r.Message}, ""); r.Action != decide.Delete {
				item.Outcome = skipped
				item.advise(advisor, remedies.Leftover, r.Finding())
			}
		}
	}
	plan.Run = func(ctx context.Context) error {
		saved, err := backUp(ctx, s, pr.Backup, plan.Items)
		if err != nil {
			return fmt.Errorf("nothing was deleted: %w", err)
		}
		plan.each(ctx, planned, func(item *Item) { p.remove(ctx, item, saved) })
		return plan.readBack(ctx, s, deleted, p.lookAgain)
	}
	gone := generatingPolicy(pr.ref())
	if objects[0].Legacy != nil {
		gone = legacy.Object(pr.ref())
	}
	plan.recordAs(s, api.PruneCommand, gone, "someone ran `gpol-reaper prune` for what this deleted policy left")
	return plan, nil
}

// objects returns all that have the labels of the policy, which must be gone.
func (pr Pruning) objects(s *snapshot.Snapshot, remaining legacy.Policies) (objects []*downstream.Object, _ error) {
	ref := pr.ref()
	_, legacyExists := remaining[ref]
	for _, o := range s.Index.Legacy() {
		if *o.Legacy == ref && !legacyExists && !s.Policies.Set().LooksAfter(o) {
			objects = append(objects, o)
		}
	}
	for _, subject := range s.Index.Unwanted() {
		for _, o := range s.Index.Downstreams(subject) {
			if subject.Policy == ref.Name && o.Legacy == nil && !s.Policies.Set().LooksAfter(o) && (ref.Namespace == "" || ref.Namespace == o.Tenant()) {
				objects = append(objects, o)
			}
		}
	}
	switch _, exists := s.Policies.Set().Get(ref.Namespace, ref.Name); {
	case len(objects) == 0 && (exists || legacyExists):
		return nil, fmt.Errorf("policy %s still exists, and prune is for what a deleted one left: delete it first", pr.Policy)
	case len(objects) == 0:
		return nil, fmt.Errorf("no object has the labels of a policy %q: `gpol-reaper audit` names the policies that left something", pr.Policy)
	}
	for _, key := range pr.Named {
		if !slices.ContainsFunc(objects, func(o *downstream.Object) bool { return o.Key == key }) {
			return nil, fmt.Errorf("%s is not among what policy %s left: see `gpol-reaper audit`", key, pr.Policy)
		}
	}
	objects = slices.DeleteFunc(objects, func(o *downstream.Object) bool { return len(pr.Named) > 0 && !slices.Contains(pr.Named, o.Key) })
	slices.SortFunc(objects, func(a, b *downstream.Object) int { return cmp.Compare(a.String(), b.String()) })
	return objects, nil
}

// pruner carries out a Pruning.
type pruner struct {
	Pruning
	*ruler
	legacy legacy.Policies
	reaper *reap.Reaper
}

func (p pruner) decide(ctx context.Context, ref api.ObjectRef) judge.Ruling {
	return p.rule(ctx, judge.Case{By: decide.Prune, Add: func(f *decide.Facts) {
		f.Named, f.Sharers = judge.Settings{HoldKinds: p.Kinds}.Protects(f.Object.GroupKind), p.legacy.Sharers(f.Object.Key)
	}}, ref)
}

// left is false if someone else has removed the object, begun to, or relabelled it.
func (p pruner) left(r judge.Ruling) bool {
	return r.ReadError != "" || (r.Object != nil && r.Object.Subject.Policy == p.ref().Name && r.Object.DeletedAt == nil)
}

func (p pruner) remove(ctx context.Context, item *Item, saved backup) {
	// As the server does, since a lookup may have made another trigger want it.
	r := p.s.Judge.Recheck(ctx, judge.Ruling.Deletes, func() []judge.Ruling { return []judge.Ruling{p.decide(ctx, item.Object)} })[0]
	switch {
	case !p.left(r):
		item.Outcome, item.Message = "gone", "someone else removed or relabelled it"
	case r.Action != decide.Delete:
		item.stop(refusal(r.Message))
	case saved.outdated(r.Object):
		item.stop(errOutdated)
	default:
		item.Outcome = deleted
		if err := p.reaper.Delete(ctx, r.Object); errors.Is(err, reap.ErrGone) {
			item.Outcome, item.Message = "gone", "someone else removed it"
		} else if err != nil {
			item.stop(err)
		} else {
			item.done = &deed{api.OutcomePruned, time.Now(), r.Message}
		}
	}
}

// lookAgain fails an item whose deletion has not lasted.
func (p pruner) lookAgain(item *Item, o *downstream.Object) {
	switch {
	case o == nil:
	case o.UID == item.Object.UID:
		item.Message = waitsFor(o)
		item.done.why += "; " + item.Message
	case o.Subject.Policy == p.ref().Name:
		item.Outcome, item.Message, item.done = failed, p.undone("it was deleted, and is back", o), nil
	default:
		item.Message = "another object has taken its name since"
	}
}
