package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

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
	legacy, err := readLegacyRules(ctx, s)
	if err = cmp.Or(err, s.BeforeDeleting()); err != nil {
		return nil, err
	}
	objects, err := pr.objects(s, legacy)
	if err != nil {
		return nil, err
	}
	// left is false if someone else has removed the object, begun to, or relabelled it.
	decided := func(ctx context.Context, ref api.ObjectRef) (r judge.Ruling, left bool) {
		key := downstream.KeyOf(ref)
		r = rule(ctx, s, judge.Case{By: decide.Prune, Named: judge.Settings{HoldKinds: pr.Kinds}.Protects(key.GroupKind)}, ref, legacy.claims(key)...)
		return r, r.ReadError != "" || (r.Object != nil && r.Object.Subject.Policy == pr.ref().Name && r.Object.DeletedAt == nil)
	}
	plan := &Plan{Items: []*Item{}, empty: fmt.Sprintf("Policy %s has left nothing in namespace %s.", pr.Policy, pr.Namespace)}
	if unseen := s.Index.Unseen(); len(unseen) > 0 {
		plan.Notes = append(plan.Notes, fmt.Sprintf("%s could not be searched, so the policy may have left more: `gpol-reaper audit` names them.", display.Count(len(unseen), "resource", "resources")))
	}
	for _, o := range objects {
		if r, left := decided(ctx, o.Ref()); left && pr.has(r.Finding()) && r.Reason != api.NamespaceTerminating {
			if item := plan.add(Item{Object: o.Ref(), Message: r.Message}, ""); r.Action != decide.Delete {
				item.Outcome = skipped
			}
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
			if item.Outcome != planned || ctx.Err() != nil {
				continue
			} else if r, left := decided(ctx, item.Object); !left {
				item.Outcome, item.Message = "gone", "someone else removed or relabelled it"
			} else if r.Action != decide.Delete {
				item.Outcome, item.Message = skipped, r.Message
			} else if saved != nil && saved[r.Object.UID] != r.Object.ResourceVersion {
				item.Outcome, item.Message = skipped, "it changed after it was written to the backup"
			} else if err := reaper.Delete(ctx, r.Object); errors.Is(err, reap.ErrGone) {
				item.Outcome, item.Message = "gone", "someone else removed it"
			} else if item.Outcome = "deleted"; err != nil {
				item.Outcome, item.Message = failed, err.Error()
			}
		}
		return ctx.Err()
	}
	return plan, nil
}

// objects returns all that have the labels of the policy, which must be gone.
func (pr Pruning) objects(s *snapshot.Snapshot, legacy legacyRules) (objects []*downstream.Object, _ error) {
	ref := pr.ref()
	_, legacyExists := legacy[ref]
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

// rule reads an object and its old policy live, and asks the table in package decide. The ruling has no object if that is gone.
func rule(ctx context.Context, s *snapshot.Snapshot, c judge.Case, ref api.ObjectRef, claims ...decide.Claim) (r judge.Ruling) {
	o, err := s.Judge.Read(ctx, downstream.KeyOf(ref))
	if err != nil {
		r.Object = &downstream.Object{Key: downstream.KeyOf(ref)}
	} else if o == nil || o.UID != ref.UID {
		return r
	} else if r = s.Judge.Confirm(ctx, c, o)[0]; o.Legacy != nil {
		r.LegacyExists, err = s.Finder().LegacyExists(ctx, *o.Legacy)
	}
	if err = cmp.Or(err, askOwnTrigger(ctx, s, &r.Facts)); err != nil {
		r.ReadError = err.Error()
	}
	r.Claims = append(r.Claims, claims...)
	r.Decision = decide.Decide(r.Facts)
	return r
}

// askOwnTrigger reads the object's own trigger live. The indexes are as old as the run, and that
// trigger is the likeliest to have come to want the object under another policy since.
func askOwnTrigger(ctx context.Context, s *snapshot.Snapshot, f *decide.Facts) error {
	o, trigger := f.Object, f.Object.Subject.Trigger
	trigger.Name = cmp.Or(trigger.Name, s.Index.NameOf(trigger, o.TriggerUID))
	kind, _ := s.Catalog.ByKind(trigger.GroupKind)
	for _, p := range s.Policies.Set().For(kind.GroupResource()) {
		if f.By != decide.Prune || trigger.Name == "" || !policies.MayGenerate(p, o.Key, s.Catalog) {
			continue
		}
		if g, err := s.Judge.Generation(ctx, policies.Ref(p), downstream.RefOf(trigger, o.TriggerVersion, o.TriggerUID)); err != nil {
			return err
		} else if g != nil && slices.Contains(g.Keys, o.Key) {
			f.Claims = append(f.Claims, decide.Claim{Policy: policies.Ref(p), Trigger: trigger, Named: true, Matched: true})
		}
	}
	return nil
}
