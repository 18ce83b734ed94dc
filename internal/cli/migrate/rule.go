package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// ruler gathers the facts that the server never needs, about an object whose policy is gone. Only the table in package decide rules on them.
type ruler struct {
	s *snapshot.Snapshot
	// names has a function for each kind and namespace, which lists it once and returns the names by UID.
	names sync.Map
	// leaving is the policy of adopt --from. It gives up its objects before any is touched, so it counts as gone.
	leaving api.PolicyRef
}

// rule reads the object, its old policy and its trigger live. The ruling has no object if that is gone.
func (u *ruler) rule(ctx context.Context, c judge.Case, ref api.ObjectRef) (r judge.Ruling) {
	o, err := u.s.Judge.Read(ctx, downstream.KeyOf(ref))
	switch {
	case err != nil:
		r.Object = &downstream.Object{Key: downstream.KeyOf(ref)}
	case o == nil || o.UID != ref.UID:
		return r
	default:
		r = u.s.Judge.Confirm(ctx, c, o)[0]
		if o.Legacy != nil && *o.Legacy != u.leaving {
			r.LegacyExists, err = u.s.Finder().LegacyExists(ctx, *o.Legacy)
		}
		if err == nil && c.By != decide.Adopt {
			err = u.askTrigger(ctx, &r.Facts)
		}
	}
	if err != nil {
		r.ReadError = err.Error()
	}
	r.Decision = decide.Decide(r.Facts)
	return r
}

// askTrigger reads the annotation of the trigger on the object's labels. For prune it also evaluates that trigger: the indexes
// are as old as the run, and it is the likeliest to have come to want the object under another policy since.
func (u *ruler) askTrigger(ctx context.Context, f *decide.Facts) error {
	trigger, err := u.triggerOf(ctx, f.Object)
	if err != nil {
		return fmt.Errorf("its trigger could not be read, and may ask to keep it: %w", err)
	} else if trigger == nil {
		return nil
	}
	f.TriggerCleanup = trigger.Cleanup
	kind, _ := u.s.Catalog.ByKind(trigger.GroupKind)
	for _, p := range u.s.Policies.Set().For(kind.GroupResource()) {
		if f.By != decide.Prune || !policies.MayGenerate(p, f.Object.Key, u.s.Catalog) {
			continue
		}
		if g, err := u.s.Judge.Generation(ctx, policies.Ref(p), trigger.Ref()); err != nil {
			return err
		} else if g != nil && slices.Contains(g.Keys, f.Object.Key) {
			f.Sharers = append(f.Sharers, decide.Sharer{Policy: policies.Ref(p), Trigger: trigger.Key, Named: true, Matched: true})
		}
	}
	return nil
}

// triggerOf returns the trigger's metadata, or nil if there is none. A ClusterPolicy's labels have only its UID.
func (u *ruler) triggerOf(ctx context.Context, o *downstream.Object) (*downstream.Object, error) {
	key := o.Subject.Trigger
	kind, served := u.s.Catalog.ByKind(key.GroupKind)
	switch {
	case key.Kind == "":
		return nil, nil
	case !served:
		return nil, u.s.Catalog.Silent()[key.Group]
	case !kind.Watchable, kind.Namespaced && key.Namespace == "":
		return nil, nil
	case !kind.Namespaced:
		key.Namespace = ""
	}
	if key.Name = cmp.Or(key.Name, u.s.Index.NameOf(key, o.TriggerUID)); key.Name == "" {
		names, err := u.list(ctx, kind, key.Namespace)
		if key.Name = names[o.TriggerUID]; err != nil || key.Name == "" {
			return nil, err
		}
	}
	return u.s.Judge.Read(ctx, key)
}

func (u *ruler) list(ctx context.Context, kind kube.Kind, namespace string) (map[types.UID]string, error) {
	list, _ := u.names.LoadOrStore(cel.Key{GroupKind: kind.GroupKind, Namespace: namespace}, sync.OnceValues(func() (map[types.UID]string, error) {
		names := map[types.UID]string{}
		_, err := kube.Each(ctx, u.s.Reader.Metadata.Resource(kind.Preferred()).Namespace(namespace), metav1.ListOptions{}, func(m *metav1.PartialObjectMetadata) error {
			names[m.UID] = m.Name
			return nil
		})
		return names, err
	}))
	return list.(func() (map[types.UID]string, error))()
}
