// Package index keeps the two indexes, fed by watches and holding keys only:
// what the triggers want, and which downstreams exist.
package index

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Existing is the From of a trigger's deletion.
const Existing = "existing"

// Transition is a change that a watch saw take downstreams away from a trigger.
type Transition struct {
	Policy  *cel.Policy
	Trigger v1alpha1.ObjectRef
	// From is the state that was left. Every replica, and the admission review, spell it the same.
	From    string
	Cause   v1alpha1.Cause
	Verdict cel.Verdict
	// Dropped is what the trigger wanted before and does not now.
	Dropped []cel.Key
}

// Listener hears of changes, on the goroutine of the watch. Any field may be nil.
type Listener struct {
	Lost func(Transition)
	// Wants reports a new evaluation of a trigger that matches, or might.
	Wants func(downstream.Subject, cel.Set)
	// Downstream reports a change in the inventory. One of the two may be nil.
	Downstream func(before, after *downstream.Object)
	// Planned reports that the kinds that are followed may have changed.
	Planned func()
}

// Options are what an Index needs.
type Options struct {
	Reader     kube.Reader
	Namespaces corev1client.NamespaceInterface
	Catalog    *kube.Catalog
	Policies   *policies.Store
	// Managers are Kyverno's field managers.
	Managers []string
	// Once lists without watching.
	Once bool
}

// Index is both indexes, and the namespaces that they depend on.
type Index struct {
	Options
	listeners []Listener
	replan    kube.Signal

	namespaces       *namespaces
	triggerStreams   *kube.Group[schema.GroupVersionResource]
	inventoryStreams *kube.Group[schema.GroupVersionResource]

	mu sync.RWMutex
	// planned is the Set from which plan, and the running streams, were made.
	planned *policies.Set
	// asked and served count the requests for a new plan.
	asked, served int
	plan          map[*cel.Policy][]*feed
	feeds         map[schema.GroupVersionResource]*feed
	wanted        wanted
	inventory     inventory
	// generated are the kinds to keep an inventory of.
	generated map[schema.GroupKind]bool
	// unscanned are the resources that the last scan could not list.
	unscanned map[schema.GroupResource]error
}

// New returns an empty Index.
func New(options Options) *Index {
	x := &Index{
		Options: options, replan: kube.NewSignal(),
		triggerStreams:   kube.NewGroup[schema.GroupVersionResource](),
		inventoryStreams: kube.NewGroup[schema.GroupVersionResource](),
		feeds:            map[schema.GroupVersionResource]*feed{},
		wanted:           newWanted(), inventory: newInventory(),
		generated: map[schema.GroupKind]bool{},
	}
	x.namespaces = newNamespaces(x.namespaceChanged)
	return x
}

// Listen must be called before Run.
func (x *Index) Listen(l Listener) { x.listeners = append(x.listeners, l) }

// Replan says that the policies or the served kinds have changed.
func (x *Index) Replan() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.askPlan()
}

func (x *Index) askPlan() {
	x.asked++
	x.replan.Raise()
}

// Run keeps the indexes up to date until ctx ends.
func (x *Index) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	defer x.triggerStreams.Wait()
	defer x.inventoryStreams.Wait()
	running.Go(func() { x.namespaces.run(ctx, x.Namespaces, x.Once) })
	// Starting on half of the policies or namespaces would only mean listing twice.
	_ = poll(ctx, func() bool { return !syncing(x.namespaces.health.Err()) && !syncing(x.Policies.Err()) })
	for ok := ctx.Err() == nil; ok; ok = x.replan.Wait(ctx, time.Hour) {
		x.follow(ctx)
	}
}

func syncing(err error) bool { return errors.Is(err, kube.ErrSyncing) }

func poll(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) { return done(), nil })
}

// follow starts and stops the watches that the policies call for.
func (x *Index) follow(ctx context.Context) {
	x.mu.RLock()
	asked := x.asked
	x.mu.RUnlock()
	set := x.Policies.Set()
	byResource := map[schema.GroupVersionResource][]*cel.Policy{}
	for _, kind := range x.Catalog.Watchable() {
		for _, p := range set.For(kind.GroupResource()) {
			if version, covered := policies.Version(p, kind, ""); covered && p.Err == nil {
				byResource[kind.At(version)] = append(byResource[kind.At(version)], p)
			}
		}
	}

	x.mu.Lock()
	x.plan = map[*cel.Policy][]*feed{}
	for _, p := range set.All {
		x.plan[p.Policy] = nil
		for _, output := range p.Outputs() {
			if kind, served := policies.OutputKind(output, x.Catalog); served {
				x.generated[kind.GroupKind] = true
			}
		}
	}
	feeds := map[schema.GroupVersionResource]*feed{}
	for resource, assigned := range byResource {
		f := x.feeds[resource]
		if f == nil {
			kind, _ := x.Catalog.ByResource(resource.GroupResource())
			f = newFeed(x, kind, resource, assigned)
		}
		f.assign(assigned)
		feeds[resource] = f
		for _, p := range assigned {
			x.plan[p] = append(x.plan[p], f)
		}
	}
	x.feeds = feeds
	var generated []schema.GroupVersionResource
	for gk := range x.generated {
		if kind, served := x.Catalog.ByKind(gk); served && kind.Watchable {
			generated = append(generated, kind.Preferred())
		}
	}
	x.mu.Unlock()

	x.inventoryStreams.Keep(ctx, generated, x.runInventory)
	x.triggerStreams.Keep(ctx, slices.Collect(maps.Keys(feeds)), func(ctx context.Context, r schema.GroupVersionResource, health *kube.Health) {
		feeds[r].run(ctx, health)
	})
	x.mu.Lock()
	x.planned, x.served = set, asked
	x.mu.Unlock()
	x.announcePlan()
}

// Refresh evaluates again what no watch announces: policies with lookups, and evaluations that failed.
func (x *Index) Refresh() {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, f := range x.feeds {
		f.stale = true
		f.wake.Raise()
	}
}

// Settle returns when every watch is up to date or has failed.
func (x *Index) Settle(ctx context.Context) error { return poll(ctx, x.Settled) }

// Settled reports whether Settle would return at once.
func (x *Index) Settled() bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if x.planned != x.Policies.Set() || x.served != x.asked {
		return false
	}
	for resource, f := range x.feeds {
		if err := x.triggerStreams.Err(resource); syncing(err) || (err == nil && f.err == nil && f.busy()) {
			return false
		}
	}
	return !slices.ContainsFunc(slices.Collect(maps.Values(x.inventoryStreams.Failing())), syncing)
}
