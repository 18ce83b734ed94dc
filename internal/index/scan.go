package index

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

const scanWorkers = 4

var errFound = errors.New("found one")

// Scan looks through every served kind for downstreams, to find those of kinds that no policy generates any more.
func (x *Index) Scan(ctx context.Context) {
	failed := x.scan(ctx, x.options.Catalog.Watchable())
	x.mu.Lock()
	defer x.mu.Unlock()
	x.unscanned = failed
}

// Rescan looks again through the kinds that the last scan failed on, unless that would only fail again.
func (x *Index) Rescan(ctx context.Context) {
	x.mu.RLock()
	failed := maps.Clone(x.unscanned)
	x.mu.RUnlock()
	x.scanAgain(ctx, slices.DeleteFunc(x.options.Catalog.Watchable(), func(kind kube.Kind) bool {
		err := failed[kind.GroupResource()]
		return err == nil || unlistable(err)
	}))
}

// scanAgain replaces what the last Scan said of some kinds.
func (x *Index) scanAgain(ctx context.Context, kinds []kube.Kind) {
	failed := x.scan(ctx, kinds)
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, kind := range kinds {
		delete(x.unscanned, kind.GroupResource())
	}
	if x.unscanned != nil {
		maps.Copy(x.unscanned, failed)
	}
}

// unlistable reports whether a list that failed would only fail again.
func unlistable(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)
}

// scan adds the kinds that have downstreams to the inventory, and returns those that it could not list.
func (x *Index) scan(ctx context.Context, kinds []kube.Kind) map[schema.GroupResource]error {
	var (
		group     errgroup.Group
		mu        sync.Mutex
		found     []schema.GroupKind
		unscanned = map[schema.GroupResource]error{}
	)
	group.SetLimit(scanWorkers)
	for _, kind := range kinds {
		x.mu.RLock()
		known := x.generated[kind.GroupKind]
		x.mu.RUnlock()
		if known {
			continue
		}
		group.Go(func() error {
			client := x.options.Reader.Metadata.Resource(kind.Preferred())
			_, err := kube.Each(ctx, client, metav1.ListOptions{LabelSelector: downstream.PolicyLabel}, func(m *metav1.PartialObjectMetadata) error {
				if o := downstream.Parse(kind.WithVersion(kind.Versions[0]), m, x.options.Managers); o.Tracked() || o.Legacy != nil {
					return errFound
				}
				return nil
			})
			mu.Lock()
			defer mu.Unlock()
			if errors.Is(err, errFound) {
				found = append(found, kind.GroupKind)
			} else if err != nil {
				unscanned[kind.GroupResource()] = err
			}
			return nil
		})
	}
	_ = group.Wait()
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, gk := range found {
		x.generated[gk] = true
		x.askPlan()
	}
	return unscanned
}

// Unseen returns the resources whose objects are unknown.
func (x *Index) Unseen() []report.Unseen {
	unseen := map[string]report.Unseen{}
	add := func(resource string, needed bool, err error) {
		unseen[resource] = report.Unseen{Resource: resource, Needed: needed, Error: err.Error()}
	}
	for group, err := range x.options.Catalog.Silent() {
		add("*."+group, slices.ContainsFunc(x.options.Policies.Set().All, func(p policies.Policy) bool { return policies.NamesGroup(p.Policy, group) }), err)
	}
	x.mu.RLock()
	for resource, err := range x.unscanned {
		// A kind that has got an inventory since then is covered by that.
		if kind, _ := x.options.Catalog.ByResource(resource); !x.generated[kind.GroupKind] {
			add(resource.String(), false, err)
		}
	}
	for resource, ts := range x.triggers {
		for q := range ts.busy {
			if q.err != nil {
				add(resource.GroupResource().String(), true, q.err)
			}
		}
	}
	x.mu.RUnlock()
	for resource, err := range x.clusterPolicyStreams.Failing() {
		// The Catalog is slow to believe that a kind is gone.
		if name := resource.GroupResource().String(); !apierrors.IsNotFound(err) {
			unseen[name] = report.Unseen{Resource: name, Error: err.Error(), Legacy: true}
		}
	}
	for _, group := range []*kube.Group[schema.GroupVersionResource]{x.triggerStreams, x.inventoryStreams} {
		for resource, err := range group.Failing() {
			add(resource.GroupResource().String(), true, err)
		}
	}
	if err := x.namespaces.health.Err(); err != nil {
		add("namespaces", true, err)
	}
	all := slices.AppendSeq([]report.Unseen{}, maps.Values(unseen))
	slices.SortFunc(all, func(a, b report.Unseen) int { return cmp.Compare(a.Resource, b.Resource) })
	return all
}
