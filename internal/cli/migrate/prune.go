package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
)

// Pruning says what to delete of what a deleted policy left.
type Pruning struct {
	Scope
	// Kinds are the protected kinds to delete too.
	Kinds []schema.GroupKind
	// Backup, if set, is a new file that first gets every object.
	Backup string
}

// Prune plans to delete what a policy of either kind left, and that no policy wants.
func Prune(ctx context.Context, s *snapshot.Snapshot, pr Pruning) (*Plan, error) {
	objects, err := pr.objects(ctx, s)
	if err = cmp.Or(err, s.BeforeDeleting()); err != nil {
		return nil, err
	}
	legacy, err := readLegacyRules(ctx, s)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Items: []*Item{}, empty: fmt.Sprintf("Policy %s has left nothing in namespace %s.", pr.Policy, pr.Namespace)}
	if unseen := s.Index.Unseen(); len(unseen) > 0 {
		plan.Notes = append(plan.Notes, fmt.Sprintf("%s could not be searched, so the policy may have left more: `gpol-reaper audit` names them.", display.Count(len(unseen), "resource", "resources")))
	}
	for _, o := range objects {
		if r, exists := pr.rule(ctx, s, o.Key, o.UID); exists && pr.has(r.Finding()) && r.Reason != api.NamespaceTerminating {
			plan.add(Item{Object: o.Ref(), Message: r.Message}, cmp.Or(obstacleOf(r), legacy.obstacle(o.Key)))
		}
	}
	plan.Run = func(ctx context.Context) error {
		var saved map[types.UID]string
		if pr.Backup != "" {
			if saved, err = backUp(ctx, s, pr.Backup, plan.Items); err != nil {
				return fmt.Errorf("nothing was deleted: %w", err)
			}
		}
		reaper := reap.New(s.Reader.Dynamic, s.Catalog)
		for _, item := range plan.Items {
			if item.Outcome == planned && ctx.Err() == nil {
				pr.remove(ctx, s, reaper, item, saved)
			}
		}
		return ctx.Err()
	}
	return plan, nil
}

func obstacleOf(r judge.Ruling) string {
	if r.Action == decide.Delete {
		return ""
	}
	return r.Message
}

// objects returns all that have the labels of the policy, which must be gone.
func (pr Pruning) objects(ctx context.Context, s *snapshot.Snapshot) (objects []*downstream.Object, _ error) {
	ref := pr.ref()
	legacyExists, err := s.Finder().LegacyExists(ctx, ref)
	if err != nil {
		return nil, fmt.Errorf("finding out whether a ClusterPolicy or Policy %s exists: %w", pr.Policy, err)
	}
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
	slices.SortFunc(objects, func(a, b *downstream.Object) int { return cmp.Compare(a.String(), b.String()) })
	return objects, nil
}

// rule reads the object and its policy live.
func (pr Pruning) rule(ctx context.Context, s *snapshot.Snapshot, key cel.Key, uid types.UID) (_ judge.Ruling, exists bool) {
	o, err := s.Judge.Read(ctx, key)
	if err == nil && (o == nil || o.UID != uid || o.Subject.Policy != pr.ref().Name || o.DeletedAt != nil) {
		return judge.Ruling{}, false
	}
	if err == nil && o.Legacy != nil {
		var back bool
		if back, err = s.Finder().LegacyExists(ctx, *o.Legacy); back {
			err = fmt.Errorf("the ClusterPolicy or Policy %s exists", o.Legacy)
		}
	}
	if err != nil {
		facts := decide.Facts{Object: &downstream.Object{Key: key}, ReadError: err.Error()}
		return judge.Ruling{Decision: decide.Decide(facts), Facts: facts}, true
	}
	named := judge.Settings{HoldKinds: pr.Kinds}.Protects(key.GroupKind)
	return s.Judge.Confirm(ctx, judge.Case{Subject: o.Subject, By: decide.Prune, Named: named}, o)[0], true
}

func (pr Pruning) remove(ctx context.Context, s *snapshot.Snapshot, reaper *reap.Reaper, item *Item, saved map[types.UID]string) {
	r, exists := pr.rule(ctx, s, downstream.KeyOf(item.Object), item.Object.UID)
	switch {
	case !exists:
		item.Outcome, item.Message = "gone", "someone else removed or relabelled it"
	case r.Action != decide.Delete:
		item.Outcome, item.Message = skipped, r.Message
	case saved != nil && saved[r.Object.UID] != r.Object.ResourceVersion:
		item.Outcome, item.Message = skipped, "it changed after it was written to the backup"
	default:
		item.Outcome = "deleted"
		if why := wantedNow(ctx, s, r.Object); why != "" {
			item.Outcome, item.Message = skipped, why
		} else if err := reaper.Delete(ctx, r.Object); errors.Is(err, reap.ErrGone) {
			item.Outcome, item.Message = "gone", "someone else removed it"
		} else if err != nil {
			item.Outcome, item.Message = failed, err.Error()
		}
	}
}

// wantedNow reads the object's own trigger live. The indexes are as old as the run, and that
// trigger is the likeliest to have come to want the object under another policy since.
func wantedNow(ctx context.Context, s *snapshot.Snapshot, o *downstream.Object) string {
	trigger := o.Subject.Trigger
	trigger.Name = cmp.Or(trigger.Name, s.Index.NameOf(trigger, o.TriggerUID))
	kind, _ := s.Catalog.ByKind(trigger.GroupKind)
	for _, p := range s.Policies.Set().For(kind.GroupResource()) {
		if trigger.Name == "" || !policies.MayGenerate(p, o.Key, s.Catalog) {
			continue
		}
		switch g, err := s.Judge.Generation(ctx, policies.Ref(p), downstream.RefOf(trigger, o.TriggerVersion, o.TriggerUID)); {
		case err != nil:
			return err.Error()
		case g != nil && slices.Contains(g.Keys, o.Key):
			return fmt.Sprintf("%s, under policy %s, has come to want it", trigger, p.Key())
		}
	}
	return ""
}
