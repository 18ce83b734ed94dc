package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// doubtFor is how long a kind is kept that discovery leaves out and that we may not list.
const doubtFor = 2 * time.Minute

// Definitions is the resource of CRDs.
var Definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// Kind is one served kind.
type Kind struct {
	schema.GroupKind
	Resource   string
	Namespaced bool
	// Versions are the served ones, the preferred first.
	Versions []string
	// Watchable is false for kinds that are only ever sent, such as reviews.
	Watchable bool
}

// At returns the resource in a version.
func (k Kind) At(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: k.Group, Version: version, Resource: k.Resource}
}

// Preferred returns the resource in its preferred version.
func (k Kind) Preferred() schema.GroupVersionResource { return k.At(k.Versions[0]) }

// Serves reports whether a version is served.
func (k Kind) Serves(version string) bool { return slices.Contains(k.Versions, version) }

// GroupResource returns the resource in no version.
func (k Kind) GroupResource() schema.GroupResource { return k.At("").GroupResource() }

// Catalog is the last answer of discovery.
type Catalog struct {
	client  discovery.DiscoveryInterface
	refresh sync.Mutex
	// missing says since when discovery has left out a kind that is not proven gone.
	missing map[schema.GroupKind]time.Time
	current atomic.Pointer[snapshot]
}

type snapshot struct {
	byKind     map[schema.GroupKind]Kind
	byResource map[schema.GroupResource]Kind
	// silent are the groups that did not answer.
	silent map[string]error
}

// EmptyCatalog is for work without a cluster. It cannot be refreshed.
func EmptyCatalog() *Catalog {
	c := &Catalog{}
	c.current.Store(&snapshot{})
	return c
}

// Discover asks the cluster for the first time.
func Discover(client discovery.DiscoveryInterface) (*Catalog, error) {
	c := EmptyCatalog()
	c.client = client
	// With no kind known yet, the only call is discovery's own, which takes no context.
	return c, c.Refresh(context.Background())
}

// Refresh asks again. A kind stays until it is known to be gone: an API server that
// has just started leaves out custom kinds, and they must not look empty.
func (c *Catalog) Refresh(ctx context.Context) error {
	c.refresh.Lock()
	defer c.refresh.Unlock()
	groups, lists, err := c.client.ServerGroupsAndResources()
	next := &snapshot{map[schema.GroupKind]Kind{}, map[schema.GroupResource]Kind{}, map[string]error{}}
	var partial *discovery.ErrGroupDiscoveryFailed
	if errors.As(err, &partial) {
		for version, err := range partial.Groups {
			next.silent[version.Group] = err
		}
	} else if err != nil {
		return fmt.Errorf("asking the API server for its kinds: %w", err)
	}
	served := map[string][]metav1.APIResource{}
	for _, list := range lists {
		served[list.GroupVersion] = list.APIResources
	}
	for _, group := range groups {
		for _, version := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			for _, resource := range served[version.GroupVersion] {
				next.add(group.Name, version.Version, resource)
			}
		}
	}
	missing := map[schema.GroupKind]time.Time{}
	for gk, kind := range c.current.Load().byKind {
		if _, listed := next.byKind[gk]; listed {
			continue
		}
		since := cmp.Or(c.missing[gk], time.Now())
		if next.silent[gk.Group] != nil || (time.Since(since) < doubtFor && !c.gone(ctx, kind)) {
			next.byKind[gk], next.byResource[kind.GroupResource()], missing[gk] = kind, kind, since
		}
	}
	c.missing = missing
	c.current.Store(next)
	return nil
}

// gone asks the resource itself, which answers 404 only once the API server knows all of its kinds.
func (c *Catalog) gone(ctx context.Context, kind Kind) bool {
	err := c.client.RESTClient().Get().AbsPath("/apis", kind.Group, kind.Versions[0], kind.Resource).Param("limit", "1").Do(ctx).Error()
	return apierrors.IsNotFound(err)
}

func (s *snapshot) add(group, version string, r metav1.APIResource) {
	if strings.Contains(r.Name, "/") {
		return
	}
	kind, known := s.byResource[schema.GroupResource{Group: group, Resource: r.Name}]
	if !known {
		kind = Kind{
			GroupKind: schema.GroupKind{Group: group, Kind: r.Kind}, Resource: r.Name, Namespaced: r.Namespaced,
			Watchable: slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "watch"),
		}
	}
	if !kind.Serves(version) {
		kind.Versions = append(kind.Versions, version)
	}
	s.byKind[kind.GroupKind], s.byResource[kind.GroupResource()] = kind, kind
}

// ByKind finds a kind.
func (c *Catalog) ByKind(gk schema.GroupKind) (Kind, bool) {
	kind, ok := c.current.Load().byKind[gk]
	return kind, ok
}

// ByResource finds the kind of a resource.
func (c *Catalog) ByResource(gr schema.GroupResource) (Kind, bool) {
	kind, ok := c.current.Load().byResource[gr]
	return kind, ok
}

// Watchable returns the kinds that can be listed and watched, in a fixed order.
func (c *Catalog) Watchable() []Kind {
	all := slices.SortedFunc(maps.Values(c.current.Load().byResource), func(a, b Kind) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource))
	})
	return slices.DeleteFunc(all, func(k Kind) bool { return !k.Watchable })
}

// Silent returns the groups whose kinds are unknown, because they did not answer.
func (c *Catalog) Silent() map[string]error { return c.current.Load().silent }
