package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
)

// forecast says what Kyverno can do with a trigger's objects once they have their new labels.
type forecast struct {
	// asIs has those that keep their contents, with what to tell the person.
	asIs map[cel.Key]string
	// others is what to tell about the rest, if anything.
	others string
}

const notYet = "it keeps its contents, and is not synchronized yet; gpol-reaper cleans it with its trigger. "

// foresee changes nothing.
func (h handover) foresee(ctx context.Context, g *decide.Generation, items []*Item) (forecast, error) {
	keys, f := keysOf(items), forecast{asIs: map[cel.Key]string{}}
	all := func(why string) (forecast, error) {
		for _, key := range keys {
			f.asIs[key] = cmp.Or(f.asIs[key], why)
		}
		return f, nil
	}
	switch updates := g.Kyverno.ScopesByTrigger(); {
	case !g.Policy.Synchronized && updates:
		return all("it keeps its contents, since the policy is not synchronized; Kyverno itself still renders it again when its trigger is updated")
	case !g.Policy.Synchronized:
		return all("it keeps its contents, since the policy is not synchronized")
	case !updates:
		return all(notYet + "Kyverno before 1.19 never takes over an object that exists")
	}
	if why := decide.Obstacle(g, "", keys); why != "" {
		return all(notYet + "Kyverno cannot be asked: " + why)
	}
	rendered, err := h.render(ctx, g)
	if err != nil {
		return f, fmt.Errorf("what the policy renders is not known: %w", err)
	}
	var blocked string
	for _, key := range g.Keys {
		// If a read or a dry run gets no answer, the request will show what Kyverno can do.
		o, _ := h.s.Judge.Read(ctx, key)
		// Kyverno updates an object that has the policy's name and the trigger's UID, and skips any other.
		labelled := o != nil && o.Subject.Policy == g.Policy.Name && o.TriggerUID == g.Trigger.UID
		if o == nil || rendered[key] == nil || (!labelled && !slices.Contains(keys, key)) {
			continue
		}
		if _, _, err := h.reaper.TryUpdate(ctx, o, rendered[key], g.Policy.ServerSideApply); reap.Refused(err) {
			f.asIs[key] = "it keeps its contents, and is not synchronized; gpol-reaper cleans it with its trigger. Kyverno's update would be refused: " + firstLine(err)
			f.others = fmt.Sprintf("Kyverno has rendered it, but later changes of the policy or the trigger may not reach it: each of its updates will fail on %s", key)
		} else if slices.Contains(g.Random, key) {
			f.asIs[key] = notYet + "The policy renders a value that cannot be repeated, such as a password, and Kyverno makes a new one when it next updates the object"
		} else if o.CleanupByUser {
			f.asIs[key] = notYet + fmt.Sprintf("Kyverno's next update strips its annotation %s, so use `gpol-reaper keep` if no server is running to record it", annotation.Key)
		}
		if f.asIs[key] != "" && labelled {
			blocked = fmt.Sprintf("Kyverno cannot be asked without also updating %s", key)
		}
	}
	if blocked != "" {
		return all(notYet + blocked)
	}
	return f, nil
}

// render returns the objects that Kyverno would write for an UpdateRequest of ours.
func (h handover) render(ctx context.Context, g *decide.Generation) (map[cel.Key]*unstructured.Unstructured, error) {
	gvk := g.Trigger.GroupVersionKind()
	kind, _ := h.s.Catalog.ByKind(gvk.GroupKind())
	input := cel.Trigger{Resource: kind.At(gvk.Version), Background: true}
	var err error
	if input.Object, err = h.s.Reader.Get(ctx, input.Resource, g.Trigger.Namespace, g.Trigger.Name); err == nil && g.Trigger.Namespace != "" {
		input.Namespace, err = h.s.Reader.Namespace(ctx, g.Trigger.Namespace)
	}
	if err != nil || input.Object == nil {
		return nil, fmt.Errorf("its trigger could not be read: %w", cmp.Or(err, reap.ErrGone))
	}
	objects, set := g.Policy.Render(ctx, input, h.s.Reader.Lookups(h.s.Catalog))
	if set.Incomplete != "" {
		return nil, errors.New(set.Detail)
	}
	for key, object := range objects {
		objects[key] = judge.AsWritten(g, key, object)
	}
	return objects, nil
}

// firstLine leaves out the diff with which the API server follows some refusals.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
