package judge

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

const parallelReads = 4

// Live rules from fresh reads, on the subject's downstreams in the inventory and on
// the listed ones. An object that does not exist gets no ruling.
//
// The downstreams are read first. If the trigger comes to want one after that,
// either the later read shows it, or Kyverno's write breaks the delete's precondition.
func (j *Judge) Live(ctx context.Context, c Case, listed ...v1alpha1.ObjectRef) []Ruling {
	known := j.Index.Downstreams(c.Subject)
	for _, ref := range listed {
		key := downstream.KeyOf(ref)
		if !slices.ContainsFunc(known, func(o *downstream.Object) bool { return o.Key == key }) {
			known = append(known, &downstream.Object{Key: key, Version: ref.GroupVersionKind().Version, UID: ref.UID, Subject: c.Subject})
		}
	}
	var (
		group   errgroup.Group
		mu      sync.Mutex
		objects []*downstream.Object
		rulings []Ruling
	)
	group.SetLimit(parallelReads)
	for _, o := range known {
		group.Go(func() error {
			fresh, err := j.Read(ctx, o.Key)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err != nil:
				rulings = append(rulings, Ruling{Object: o, Decision: decide.Decide(decide.Facts{Object: o, ReadError: err.Error()})})
			case fresh == nil:
			case fresh.Subject != c.Subject:
				// It has changed hands, and is another case's to judge.
				fresh.Origin = downstream.Foreign
				r := Ruling{Object: fresh, Decision: decide.Decide(decide.Facts{Object: fresh})}
				r.Message = "its labels no longer name this policy and trigger"
				rulings = append(rulings, r)
			default:
				objects = append(objects, fresh)
			}
			return nil
		})
	}
	_ = group.Wait()
	if len(objects) == 0 {
		return rulings
	}
	return append(rulings, j.rule(c, j.distinct(objects), j.reading(ctx))...)
}

// One is Live for an object whose metadata the caller has.
func (j *Judge) One(ctx context.Context, c Case, o *downstream.Object) Ruling {
	return j.rule(c, []*downstream.Object{o}, j.reading(ctx))[0]
}

// Read returns an object's metadata, or nil if it does not exist.
func (j *Judge) Read(ctx context.Context, key cel.Key) (*downstream.Object, error) {
	kind, served := j.Index.Catalog.ByKind(key.GroupKind)
	if !served {
		return nil, j.Index.Catalog.Silent()[key.Group]
	}
	m, err := j.Index.Reader.GetMetadata(ctx, kind.Preferred(), key.Namespace, key.Name)
	if m == nil || err != nil {
		return nil, err
	}
	return j.Index.Parse(kind.WithVersion(kind.Versions[0]), m), nil
}

// reading makes each read at most once.
type reading struct {
	*Judge
	ctx        context.Context
	lookups    cel.Cluster
	policies   map[[2]string][]policies.Policy
	namespaces map[string]*corev1.Namespace
	views      map[viewKey]view
}

type viewKey struct {
	policy  *cel.Policy
	version string
}

func (j *Judge) reading(ctx context.Context) *reading {
	return &reading{
		j, ctx, j.Index.Reader.Lookups(j.Index.Catalog),
		map[[2]string][]policies.Policy{}, map[string]*corev1.Namespace{}, map[viewKey]view{},
	}
}

func (r *reading) candidates(name, tenant string) ([]policies.Policy, error) {
	if known, ok := r.policies[[2]string{name, tenant}]; ok {
		return known, nil
	}
	var found []policies.Policy
	for _, namespace := range slices.Compact([]string{"", tenant}) {
		p, exists, err := r.Index.Policies.Live(r.ctx, namespace, name)
		if err != nil {
			return nil, fmt.Errorf("its policy could not be read: %w", err)
		}
		if exists {
			found = append(found, p)
		}
	}
	r.policies[[2]string{name, tenant}] = found
	return found, nil
}

// namespace returns nil for none, or for one that is gone.
func (r *reading) namespace(name string) (*corev1.Namespace, error) {
	if known, ok := r.namespaces[name]; ok || name == "" {
		return known, nil
	}
	ctx, cancel := context.WithTimeout(r.ctx, kube.Timeout)
	defer cancel()
	namespace, err := r.Index.Namespaces.Get(ctx, name, metav1.GetOptions{})
	switch {
	case kube.Gone(err, name):
		namespace = nil
	case err != nil:
		return nil, fmt.Errorf("namespace %s could not be read: %w", name, err)
	}
	r.namespaces[name] = namespace
	return namespace, nil
}

func (r *reading) terminating(name string) (bool, error) {
	namespace, err := r.namespace(name)
	return namespace != nil && namespace.DeletionTimestamp != nil, err
}

func (r *reading) view(p *cel.Policy, o *downstream.Object) view {
	key := viewKey{p, o.TriggerVersion}
	if _, known := r.views[key]; !known {
		r.views[key] = r.evaluate(p, o.Subject.Trigger, o.TriggerVersion)
	}
	return r.views[key]
}

func (r *reading) evaluate(p *cel.Policy, trigger cel.Key, hint string) view {
	if problem := r.unreadable(trigger); problem != "" {
		return view{trigger: decide.Trigger{Presence: decide.Unreadable, Problem: problem}}
	}
	kind, _ := r.Index.Catalog.ByKind(trigger.GroupKind)
	version, _ := policies.Version(p, kind, hint)
	input := cel.Trigger{Resource: kind.At(version)}
	var err error
	if input.Object, err = r.Index.Reader.Get(r.ctx, input.Resource, trigger.Namespace, trigger.Name); err == nil {
		input.Namespace, err = r.namespace(trigger.Namespace)
	}
	switch {
	case err != nil:
		return view{trigger: decide.Trigger{Presence: decide.ReadFailed, Problem: err.Error()}}
	case input.Object == nil:
		return view{trigger: decide.Trigger{Presence: decide.Gone}}
	}
	v := view{
		trigger: decide.Trigger{
			Presence: decide.Present, Terminating: input.Object.GetDeletionTimestamp() != nil,
			Cleanup: annotation.OfObject(input.Object.GetAnnotations()),
		},
		ref:     downstream.RefOf(trigger, version, input.Object.GetUID()),
		verdict: p.Match(r.ctx, input, r.lookups),
	}
	if !v.verdict.Lapsed() {
		v.read = sets.New(input.Object.GetUID())
		v.wanted = p.Wanted(r.ctx, input, sources{r.lookups, v.read})
	}
	return v
}

// Desire is what a trigger wants now.
type Desire struct {
	Policy  *cel.Policy
	Trigger v1alpha1.ObjectRef
	Verdict cel.Verdict
	// Wanted leaves out the objects of terminating namespaces.
	Wanted cel.Set
}

// Desire reads what a trigger wants under a synchronized policy. It returns nil
// if the policy or the trigger is gone or going, or they do not match.
func (j *Judge) Desire(ctx context.Context, policy v1alpha1.PolicyRef, trigger v1alpha1.ObjectRef) (*Desire, error) {
	p, exists, err := j.Index.Policies.Live(ctx, policy.Namespace, policy.Name)
	if err != nil || !exists || !p.Synchronized {
		return nil, err
	}
	r := j.reading(ctx)
	v := r.evaluate(p.Policy, downstream.KeyOf(trigger), trigger.GroupVersionKind().Version)
	if v.trigger.Presence == decide.ReadFailed {
		return nil, fmt.Errorf("the trigger could not be read: %s", v.trigger.Problem)
	}
	leaving, err := r.terminating(trigger.Namespace)
	if err != nil || leaving || v.trigger.Presence != decide.Present || v.trigger.Terminating || !v.verdict.MightMatch() {
		return nil, err
	}
	desire := &Desire{p.Policy, v.ref, v.verdict, cel.Set{Incomplete: v.wanted.Incomplete, Detail: v.wanted.Detail}}
	for _, key := range v.wanted.Keys {
		namespace, err := r.namespace(key.Namespace)
		if err != nil {
			return nil, err
		}
		if key.Namespace == "" || (namespace != nil && namespace.DeletionTimestamp == nil) {
			desire.Wanted.Keys = append(desire.Wanted.Keys, key)
		}
	}
	return desire, nil
}
