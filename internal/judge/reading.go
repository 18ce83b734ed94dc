package judge

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// reading is the source of one live ruling. It makes each read at most once.
type reading struct {
	*Judge
	ctx     context.Context
	lookups cel.Cluster
	renders bool

	named      map[types.NamespacedName]func() (*policies.Policy, error)
	namespaces map[string]func() (*corev1.Namespace, error)
	triggers   map[schema.GroupVersionResource]func() (*unstructured.Unstructured, error)
	evaluated  map[evaluationKey]evaluation
}

type evaluationKey struct {
	policy  *cel.Policy
	version string
}

type evaluation struct {
	decide.Candidate
	// read are the objects that went into the wanted set.
	read sets.Set[types.UID]
	// objects is nil unless the reading renders.
	objects map[cel.Key]*unstructured.Unstructured
}

func (j *Judge) reading(ctx context.Context) *reading {
	return &reading{
		Judge: j, ctx: ctx, lookups: j.Reader.Lookups(j.Catalog),
		named:      map[types.NamespacedName]func() (*policies.Policy, error){},
		namespaces: map[string]func() (*corev1.Namespace, error){},
		triggers:   map[schema.GroupVersionResource]func() (*unstructured.Unstructured, error){},
		evaluated:  map[evaluationKey]evaluation{},
	}
}

// start begins a read in the background, unless it has begun, and returns the function that waits for it.
func start[K comparable, V any](begun map[K]func() (V, error), key K, read func() (V, error)) func() (V, error) {
	if begun[key] == nil {
		wait := sync.OnceValues(read)
		begun[key] = wait
		go wait() //nolint:errcheck // Whoever needs the answer gets the error.
	}
	return begun[key]
}

// begin starts the reads that an object will need, which do not depend on each other.
func (r *reading) begin(o *downstream.Object) {
	r.startPolicies(o)
	r.beginTrigger(o.Subject.Trigger, o.TriggerVersion)
	r.startNamespace(o.Namespace)
}

func (r *reading) beginTrigger(trigger cel.Key, version string) {
	if kind, _ := r.Catalog.ByKind(trigger.GroupKind); r.unreadable(trigger) == "" && kind.Serves(version) {
		r.startTrigger(kind.At(version), trigger)
	}
}

func (r *reading) startPolicies(o *downstream.Object) (waits []func() (*policies.Policy, error)) {
	for _, namespace := range slices.Compact([]string{"", o.Tenant()}) {
		waits = append(waits, start(r.named, types.NamespacedName{Namespace: namespace, Name: o.Subject.Policy}, func() (*policies.Policy, error) {
			p, exists, err := r.Policies.Live(r.ctx, namespace, o.Subject.Policy)
			if !exists {
				return nil, err
			}
			return &p, nil
		}))
	}
	return waits
}

func (r *reading) startTrigger(resource schema.GroupVersionResource, key cel.Key) func() (*unstructured.Unstructured, error) {
	wait := start(r.triggers, resource, func() (*unstructured.Unstructured, error) {
		return r.Reader.Get(r.ctx, resource, key.Namespace, key.Name)
	})
	if resource.GroupResource() == corev1.Resource("namespaces") {
		start(r.namespaces, key.Name, func() (*corev1.Namespace, error) {
			object, err := wait()
			if object == nil {
				return nil, err
			}
			namespace := &corev1.Namespace{}
			return namespace, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, namespace)
		})
	}
	return wait
}

func (r *reading) startNamespace(name string) func() (*corev1.Namespace, error) {
	if name == "" {
		return func() (*corev1.Namespace, error) { return nil, nil }
	}
	return start(r.namespaces, name, func() (*corev1.Namespace, error) { return r.Reader.Namespace(r.ctx, name) })
}

// namespace returns nil for none, or for one that is gone.
func (r *reading) namespace(name string) (*corev1.Namespace, error) { return r.startNamespace(name)() }

func (r *reading) policies(o *downstream.Object) (found []policies.Policy, _ error) {
	for _, wait := range r.startPolicies(o) {
		if p, err := wait(); err != nil {
			return nil, fmt.Errorf("its policy could not be read: %w", err)
		} else if p != nil {
			found = append(found, *p)
		}
	}
	return found, nil
}

func (r *reading) terminating(name string) (bool, error) {
	namespace, err := r.namespace(name)
	return namespace != nil && namespace.DeletionTimestamp != nil, err
}

func (r *reading) evaluate(p *cel.Policy, o *downstream.Object) decide.Candidate {
	key := evaluationKey{p, o.TriggerVersion}
	e, known := r.evaluated[key]
	if !known {
		e = r.evaluateAs(p, o.Subject.Trigger, o.TriggerVersion, false)
		r.evaluated[key] = e
	}
	if o.SourceUID != "" && e.read != nil && !e.read.Has(o.SourceUID) {
		// Otherwise it is plain surplus.
		e.SourceGone = e.Wanted.Incomplete != "" || slices.Contains(e.Wanted.Keys, o.Key)
	}
	return e.Candidate
}

func (r *reading) evaluateAs(p *cel.Policy, trigger cel.Key, hint string, background bool) evaluation {
	if problem := r.unreadable(trigger); problem != "" {
		return evaluation{Candidate: absent(decide.Unreadable, problem)}
	}
	kind, _ := r.Catalog.ByKind(trigger.GroupKind)
	version, _ := policies.Version(p, kind, hint)
	input := cel.Trigger{Resource: kind.At(version), Background: background}
	var err error
	if input.Object, err = r.startTrigger(input.Resource, trigger)(); err == nil {
		input.Namespace, err = r.namespace(trigger.Namespace)
	}
	switch {
	case err != nil:
		return evaluation{Candidate: absent(decide.ReadFailed, err.Error())}
	case input.Object == nil:
		return evaluation{Candidate: absent(decide.Gone, "")}
	}
	e := evaluation{Candidate: decide.Candidate{
		Trigger: decide.Trigger{
			Ref: downstream.RefOf(trigger, version, input.Object.GetUID()), Presence: decide.Present,
			Terminating: input.Object.GetDeletionTimestamp() != nil, Cleanup: annotation.OfObject(input.Object.GetAnnotations()),
		},
		Verdict: p.Match(r.ctx, input, r.lookups),
	}}
	if !e.Verdict.Lapsed() && r.renders {
		e.objects, e.Wanted = p.Render(r.ctx, input, r.lookups)
	} else if !e.Verdict.Lapsed() {
		e.read = sets.New(input.Object.GetUID())
		e.Wanted = p.Wanted(r.ctx, input, sources{r.lookups, e.read})
	}
	return e
}
