// Package index keeps the two indexes, fed by watches and holding keys and digests only:
// what the triggers want, and which downstreams exist.
package index

import (
	"context"
	"errors"
	"hash/maphash"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/legacy"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Options are what an Index needs.
type Options struct {
	Reader   *kube.Reader
	Catalog  *kube.Catalog
	Policies *policies.Store
	// Managers are Kyverno's field managers.
	Managers []string
	// Drift is the server's setting. Unless it or some policy calls for contents, the inventory reads metadata alone.
	Drift annotation.Drift
	// Once lists without watching.
	Once  bool
	Clock clock.PassiveClock
	Log   *slog.Logger
}

// Index is both indexes, and the namespaces that they depend on.
type Index struct {
	options   Options
	listeners []Listener
	replan    kube.Signal
	search    kube.Signal
	changes   atomic.Uint64

	namespaces           *namespaces
	triggerStreams       *kube.Group[schema.GroupVersionResource]
	inventoryStreams     *kube.Group[schema.GroupVersionResource]
	lookupStreams        *kube.Group[schema.GroupVersionResource]
	clusterPolicyStreams *kube.Group[schema.GroupVersionResource]
	// contents is closed, for good, once contents are compared.
	contents chan struct{}
	// fetches bound the lists under way for each cause, so that no cause waits for another.
	fetches [causes]chan struct{}

	mu sync.RWMutex
	// planned is the Set from which plan, and the running streams, were made.
	planned *policies.Set
	// asked and served count the requests for a new plan.
	asked, served int
	plan          map[*cel.Policy][]*triggers
	triggers      map[schema.GroupVersionResource]*triggers
	// broken are the policies that do not compile, each with its last revision that did, or nil.
	broken      map[*cel.Policy]*cel.Policy
	wanted      wanted
	inventory   inventory
	differences map[cel.Key]Difference
	lookups     lookups
	// legacy are the objects of ClusterPolicies and Policies.
	legacy map[schema.GroupKind]map[types.NamespacedName]*downstream.Object
	// generated are the kinds to keep an inventory of.
	generated map[schema.GroupKind]bool
	// unscanned are the resources that the last scan could not list.
	unscanned map[schema.GroupResource]error
	// clusterPolicies has the Policies too. unsearched are the kinds in which one of them may have left objects.
	clusterPolicies legacy.Policies
	unsearched      sets.Set[schema.GroupKind]
	searching       bool
}

// New returns an empty Index.
func New(options Options) *Index {
	x := &Index{
		options: options, replan: kube.NewSignal(), search: kube.NewSignal(),
		triggerStreams:       kube.NewGroup[schema.GroupVersionResource](),
		inventoryStreams:     kube.NewGroup[schema.GroupVersionResource](),
		lookupStreams:        kube.NewGroup[schema.GroupVersionResource](),
		clusterPolicyStreams: kube.NewGroup[schema.GroupVersionResource](),
		clusterPolicies:      legacy.Policies{}, unsearched: sets.New[schema.GroupKind](),
		contents: make(chan struct{}), differences: map[cel.Key]Difference{},
		lookups: lookups{byQuestion: map[question][]*lookup{}, resources: map[schema.GroupResource]int{}},
		wanted:  newWanted(), inventory: newInventory(), generated: map[schema.GroupKind]bool{},
		legacy: map[schema.GroupKind]map[types.NamespacedName]*downstream.Object{},
	}
	if options.Drift != annotation.DriftOff {
		close(x.contents)
	}
	x.namespaces = &namespaces{index: x, byName: map[string]packedNamespace{}}
	for i := range x.fetches {
		x.fetches[i] = make(chan struct{}, fetchesAtOnce)
	}
	return x
}

// Run keeps the indexes up to date until ctx ends.
func (x *Index) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	defer x.triggerStreams.Wait()
	defer x.inventoryStreams.Wait()
	defer x.lookupStreams.Wait()
	defer x.clusterPolicyStreams.Wait()
	running.Go(func() { x.namespaces.run(ctx) })
	running.Go(func() { x.keepSearching(ctx) })
	// Starting on half of the policies or namespaces would only mean listing twice.
	_ = poll(ctx, func() bool { return !syncing(x.namespaces.health.Err()) && !syncing(x.options.Policies.Err()) })
	for ok := ctx.Err() == nil; ok; ok = x.replan.Wait(ctx, time.Hour) {
		x.follow(ctx)
	}
}

func (x *Index) comparesContents() bool {
	select {
	case <-x.contents:
		return true
	default:
		return false
	}
}

func (x *Index) logFor(resource schema.GroupVersionResource) *slog.Logger {
	return x.options.Log.With("resource", resource.GroupResource().String())
}

func syncing(err error) bool { return errors.Is(err, kube.ErrSyncing) }

func poll(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) { return done(), nil })
}

// The indexes are keyed by hashes, which take a fraction of the memory. Whoever reads one checks what it finds.
var seed = maphash.MakeSeed()

func hash[K comparable](key K) uint64 { return maphash.Comparable(seed, key) }

// unlink takes a value out of a map of lists.
func unlink[K, V comparable](lists map[K][]V, key K, value V) {
	if lists[key] = slices.DeleteFunc(lists[key], func(other V) bool { return other == value }); len(lists[key]) == 0 {
		delete(lists, key)
	}
}
