package index

import (
	"context"
	"maps"
	"math"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/legacy"
)

// searchRest is how many times its own length a search waits for the next. Tenants can write Policies.
const searchRest = 10

// clusterPolicies follows ClusterPolicies, or Policies. When one changes or goes, its kinds are
// searched: it may have generated a kind that no GeneratingPolicy uses, and that so has no inventory.
type clusterPolicies struct {
	index *Index
	// known are this stream's, and unlisted those of them that a complete list has not brought yet.
	known, unlisted sets.Set[api.PolicyRef]
}

func (x *Index) runClusterPolicies(ctx context.Context, resource schema.GroupVersionResource, health *kube.Health) {
	s := &clusterPolicies{index: x, known: sets.New[api.PolicyRef]()}
	kube.Stream[*unstructured.Unstructured, *unstructured.UnstructuredList]{
		Client: x.options.Reader.Dynamic.Resource(resource), Sink: s, Health: health, Log: x.logFor(resource),
	}.Run(ctx)
	// The kind is no longer served.
	s.Begin()
	s.End(ctx)
}

func (s *clusterPolicies) Begin() { s.unlisted = s.known.Clone() }

func (s *clusterPolicies) End(context.Context) {
	for ref := range s.unlisted {
		s.set(ref, nil)
	}
	s.unlisted = nil
}

func (s *clusterPolicies) Put(_ context.Context, object *unstructured.Unstructured) {
	// The CRD's schema has checked the few fields that this reads.
	p, _ := legacy.Parse(object)
	s.set(legacy.Ref(object), &p)
}

func (s *clusterPolicies) Delete(_ context.Context, object *unstructured.Unstructured) {
	s.set(legacy.Ref(object), nil)
}

func (s *clusterPolicies) set(ref api.PolicyRef, after *legacy.Policy) {
	x := s.index
	x.mu.Lock()
	defer x.mu.Unlock()
	before, existed := x.clusterPolicies[ref]
	if s.unlisted.Delete(ref); existed && after != nil && reflect.DeepEqual(before, *after) {
		return
	}
	if after == nil {
		s.known.Delete(ref)
		delete(x.clusterPolicies, ref)
	} else {
		s.known.Insert(ref)
		x.clusterPolicies[ref] = *after
	}
	x.changes.Add(1)
	for _, kind := range x.options.Catalog.Watchable() {
		if !x.generated[kind.GroupKind] && before.MayGenerateKind(kind.Kind) {
			x.unsearched.Insert(kind.GroupKind)
			x.search.Raise()
		}
	}
}

// keepSearching scans the kinds that are due, and counts them as searched once their inventory has begun.
func (x *Index) keepSearching(ctx context.Context) {
	for x.search.Wait(ctx, math.MaxInt64) {
		x.mu.Lock()
		due := x.unsearched
		x.unsearched, x.searching = sets.New[schema.GroupKind](), true
		x.mu.Unlock()
		began := x.options.Clock.Now()
		x.scanAgain(ctx, slices.DeleteFunc(x.options.Catalog.Watchable(), func(kind kube.Kind) bool { return !due.Has(kind.GroupKind) }))
		took := x.options.Clock.Since(began)
		_ = poll(ctx, x.Watching)
		x.mu.Lock()
		x.searching = false
		x.mu.Unlock()
		kube.Sleep(ctx, searchRest*took)
	}
}

// Searching reports whether objects that a ClusterPolicy or Policy has left may not be in the inventory yet.
func (x *Index) Searching() bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.searching || len(x.unsearched) > 0
}

// ClusterPolicies returns the ClusterPolicies and Policies. They are not known where they
// cannot be watched, nor to an Index that reads only once.
func (x *Index) ClusterPolicies() (_ legacy.Policies, known bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return maps.Clone(x.clusterPolicies), x.followsClusterPolicies()
}

// HasClusterPolicy is ClusterPolicies for one.
func (x *Index) HasClusterPolicy(ref api.PolicyRef) (exists, known bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	_, exists = x.clusterPolicies[ref]
	return exists, x.followsClusterPolicies()
}

func (x *Index) followsClusterPolicies() bool {
	return x.clusterPolicyStreams.Len() > 0 && len(x.clusterPolicyStreams.Failing()) == 0
}
