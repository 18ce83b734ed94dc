package policies

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
)

// Group is the API group of Kyverno's CEL policies.
const Group = "policies.kyverno.io"

// The kinds that a Store follows.
var (
	ClusterKind    = schema.GroupKind{Group: Group, Kind: "GeneratingPolicy"}
	NamespacedKind = schema.GroupKind{Group: Group, Kind: cel.NamespacedKind}
	ExceptionKind  = schema.GroupKind{Group: Group, Kind: "PolicyException"}
)

type objectKey struct{ kind, namespace, name string }

func keyOf(o *unstructured.Unstructured) objectKey {
	return objectKey{o.GetKind(), o.GetNamespace(), o.GetName()}
}

type revision struct {
	id string
	// object is the one that it was compiled from, and annotated by.
	object *unstructured.Unstructured
	Policy
	excepted bool
}

// Store follows policies and exceptions, and compiles each revision once.
type Store struct {
	onlyDrafts bool
	drift      annotation.Drift
	reader     *kube.Reader
	log        *slog.Logger
	catalog    *kube.Catalog
	changed    func()
	drafts     map[objectKey]*unstructured.Unstructured
	streams    *kube.Group[schema.GroupVersionResource]
	set        atomic.Pointer[Set]

	mu         sync.Mutex
	policies   map[objectKey]*unstructured.Unstructured
	exceptions map[objectKey]*unstructured.Unstructured
	honoured   kyverno.Exceptions
	compiled   map[objectKey]revision
}

// Drafts take the place of the cluster's policies of the same name or, with Only, of all.
type Drafts struct {
	Objects []*unstructured.Unstructured
	Only    bool
	// Drift, if set, takes the place of every policy's annotation.
	Drift annotation.Drift
}

// NewStore returns an empty Store that calls changed after each new Set.
func NewStore(reader *kube.Reader, catalog *kube.Catalog, log *slog.Logger, changed func(), drafts Drafts) *Store {
	s := &Store{
		reader: reader, catalog: catalog, log: log, changed: changed, onlyDrafts: drafts.Only, drift: drafts.Drift,
		streams:    kube.NewGroup[schema.GroupVersionResource](),
		drafts:     map[objectKey]*unstructured.Unstructured{},
		policies:   map[objectKey]*unstructured.Unstructured{},
		exceptions: map[objectKey]*unstructured.Unstructured{},
		compiled:   map[objectKey]revision{},
	}
	for _, draft := range drafts.Objects {
		s.drafts[keyOf(draft)] = draft
	}
	s.set.Store(NewSet(nil))
	return s
}

// Set returns the current policies.
func (s *Store) Set() *Set { return s.set.Load() }

// Err is nil while the Set is up to date.
func (s *Store) Err() error {
	if s.streams.Len() == 0 {
		return fmt.Errorf("%s: %w", Group, kube.ErrSyncing)
	}
	for resource, err := range s.streams.Failing() {
		return fmt.Errorf("%s: %w", resource.GroupResource(), err)
	}
	return nil
}

// Follow watches the versions that are served now. Call it again when those change, and Wait at the end.
func (s *Store) Follow(ctx context.Context, once bool) {
	served := map[schema.GroupVersionResource]string{}
	for _, gk := range []schema.GroupKind{ClusterKind, NamespacedKind, ExceptionKind} {
		if kind, ok := s.catalog.ByKind(gk); ok {
			served[kind.Preferred()] = gk.Kind
		} else {
			// Kyverno is too old for it, or was uninstalled.
			(&sink{store: s, kind: gk.Kind}).End(ctx)
		}
	}
	s.streams.Keep(ctx, slices.Collect(maps.Keys(served)), func(ctx context.Context, resource schema.GroupVersionResource, health *kube.Health) {
		kube.Stream[*unstructured.Unstructured, *unstructured.UnstructuredList]{
			Client: s.reader.Dynamic.Resource(resource), Sink: &sink{store: s, kind: served[resource]}, Health: health, Once: once,
			Log: s.log.With("resource", resource.GroupResource().String()),
		}.Run(ctx)
	})
}

// Honour leaves out the exceptions that Kyverno ignores. Until it is called, all count.
func (s *Store) Honour(exceptions kyverno.Exceptions) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.honoured != exceptions {
		s.honoured = exceptions
		s.publish()
	}
}

// Wait returns when the watches have stopped.
func (s *Store) Wait() { s.streams.Wait() }

// Live reads one policy from the API server. It returns false if there is none.
func (s *Store) Live(ctx context.Context, namespace, name string) (Policy, bool, error) {
	gk := ClusterKind
	if namespace != "" {
		gk = NamespacedKind
	}
	object := s.drafts[objectKey{gk.Kind, namespace, name}]
	if kind, served := s.catalog.ByKind(gk); object == nil && served && !s.onlyDrafts {
		var err error
		// Usually no tenant has a policy of that name, and one read says so for all of them.
		exists := namespace == "" || slices.ContainsFunc(s.Set().Named(name), func(p Policy) bool { return p.Namespace != "" })
		if !exists {
			exists, err = s.reader.AnyNamed(ctx, kind.Preferred(), name)
		}
		if exists {
			object, err = s.reader.GetShared(ctx, kind.Preferred(), namespace, name)
		}
		if err != nil {
			return Policy{}, false, err
		}
	}
	if object == nil {
		return Policy{}, false, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.compile(keyOf(object), object, s.exceptionsByPolicy()).Policy, true, nil
}

// exceptionsByPolicy is keyed by kind and name: an exception that counts applies to a policy of any namespace.
func (s *Store) exceptionsByPolicy() map[objectKey][]*unstructured.Unstructured {
	byPolicy := map[objectKey][]*unstructured.Unstructured{}
	for _, exception := range s.exceptions {
		if !s.honoured.Honours(exception.GetNamespace()) {
			continue
		}
		for _, key := range exceptedPolicies(exception) {
			byPolicy[key] = append(byPolicy[key], exception)
		}
	}
	return byPolicy
}

func exceptedPolicies(exception *unstructured.Unstructured) []objectKey {
	var keys []objectKey
	refs, _, _ := unstructured.NestedSlice(exception.Object, "spec", "policyRefs")
	for _, ref := range refs {
		fields, _ := ref.(map[string]any)
		kind, _ := fields["kind"].(string)
		name, _ := fields["name"].(string)
		if kind == ClusterKind.Kind || kind == NamespacedKind.Kind {
			keys = append(keys, objectKey{kind: kind, name: name})
		}
	}
	return keys
}

func revisionID(o *unstructured.Unstructured) string {
	return fmt.Sprint(o.GetUID(), "@", o.GetGeneration())
}

func (s *Store) compile(key objectKey, object *unstructured.Unstructured, byPolicy map[objectKey][]*unstructured.Unstructured) revision {
	known, exceptions := s.compiled[key], byPolicy[objectKey{kind: key.kind, name: key.name}]
	if known.object == object && !known.excepted && len(exceptions) == 0 {
		return known
	}
	slices.SortFunc(exceptions, func(a, b *unstructured.Unstructured) int { return strings.Compare(revisionID(a), revisionID(b)) })
	id := revisionID(object)
	for _, exception := range exceptions {
		id += "," + revisionID(exception)
	}
	compiled := known.Policy.Policy
	if known.id != id {
		compiled = cel.Compile(object, exceptions...)
	}
	stored := Stored(compiled, object)
	if s.drift != "" {
		stored.Drift = s.drift
	}
	return revision{id, object, stored, len(exceptions) > 0}
}

// publish must be called with the lock held.
func (s *Store) publish() {
	if s.onlyDrafts {
		clear(s.policies)
	}
	maps.Copy(s.policies, s.drafts)
	byPolicy, changed := s.exceptionsByPolicy(), false
	for key, object := range s.policies {
		next := s.compile(key, object, byPolicy)
		changed = changed || next.Policy != s.compiled[key].Policy
		s.compiled[key] = next
	}
	if !changed && len(s.compiled) == len(s.policies) {
		return
	}
	maps.DeleteFunc(s.compiled, func(key objectKey, _ revision) bool { return s.policies[key] == nil })
	all := make([]Policy, 0, len(s.compiled))
	for _, r := range s.compiled {
		all = append(all, r.Policy)
	}
	s.set.Store(NewSet(all))
	s.changed()
}
