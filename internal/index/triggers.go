package index

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// trigger is all that stays in memory of an object that is watched.
type trigger struct {
	of              *triggers
	namespace, name string
	uid             types.UID
	version         string
	// entries leaves out the policies that it does not match.
	entries []*Entry
	digests digests
	// created is in Unix time.
	created              int64
	list                 uint32
	terminating, deleted bool
	// pace is that of its last turn.
	pace    pace
	cleanup annotation.Cleanup
}

func (t *trigger) key() cel.Key {
	return cel.Key{GroupKind: t.of.kind.GroupKind, Namespace: t.namespace, Name: t.name}
}

func (t *trigger) ref() v1alpha1.ObjectRef {
	return downstream.RefOf(t.key(), t.of.resource.Version, t.uid)
}

// home is the namespace whose policies apply to the trigger.
func (t *trigger) home() string {
	if t.of.areNamespaces() {
		return t.name
	}
	return t.namespace
}

// entry returns that of any revision of the policy, or nil.
func (t *trigger) entry(p *cel.Policy) *Entry {
	for _, e := range t.entries {
		if e.Policy.Name == p.Name && e.Policy.Namespace == p.Namespace {
			return e
		}
	}
	return nil
}

// digests condense what the policies read of a trigger, dealt into groups: a change then
// costs only the policies of one group, and a trigger far less than a digest for each.
type digests [8]uint64

// triggers follows one resource. Its watch only notes what changed; queues do the evaluating.
type triggers struct {
	index    *Index
	kind     kube.Kind
	resource schema.GroupVersionResource
	running  sync.WaitGroup
	// ordered keeps a trigger's announcements in order. It is taken before the Index's lock.
	ordered sync.Mutex

	// The Index's lock guards the rest.
	ctx      context.Context
	byName   map[string]map[string]*trigger
	count    int
	assigned map[*cel.Policy]*assignment
	// byScope has the cluster policies under "", and each tenant's under its namespace.
	byScope map[string][]*assignment
	// local is the queue of the policies that make no lookup. Each of the others has its own.
	local *queue
	busy  map[*queue]struct{}
	room  *sync.Cond
	lists uint32
	// listing holds the lookups of a complete list while it lasts.
	listing *pass
}

func newTriggers(x *Index, kind kube.Kind, resource schema.GroupVersionResource) *triggers {
	ts := &triggers{
		index: x, kind: kind, resource: resource,
		byName: map[string]map[string]*trigger{}, busy: map[*queue]struct{}{}, room: sync.NewCond(&x.mu),
	}
	ts.local = newQueue(ts, nil, 1)
	return ts
}

func (ts *triggers) areNamespaces() bool {
	return ts.kind.GroupKind == schema.GroupKind{Kind: "Namespace"}
}

// in yields the triggers that a policy of that namespace can match: all of them for "".
func (ts *triggers) in(namespace string) iter.Seq[*trigger] {
	return func(yield func(*trigger) bool) {
		switch {
		case namespace == "":
			for _, inNamespace := range ts.byName {
				for _, t := range inNamespace {
					if !yield(t) {
						return
					}
				}
			}
		case !ts.areNamespaces():
			maps.Values(ts.byName[namespace])(yield)
		case ts.byName[""][namespace] != nil:
			yield(ts.byName[""][namespace])
		}
	}
}

// policiesIn returns the cluster policies, and those of one namespace.
func (ts *triggers) policiesIn(namespace string) []*assignment {
	if namespace == "" || len(ts.byScope[namespace]) == 0 {
		return ts.byScope[""]
	}
	return slices.Concat(ts.byScope[""], ts.byScope[namespace])
}

func (ts *triggers) client(namespace string) (kube.Objects, metav1.ListOptions) {
	return ts.index.wholeObjects(ts.kind, ts.resource.Version, namespace)
}

func (x *Index) wholeObjects(kind kube.Kind, version, namespace string) (kube.Objects, metav1.ListOptions) {
	var options metav1.ListOptions
	if kind.Group == "" && (kind.Resource == "secrets" || kind.Resource == "configmaps") {
		// These can be a megabyte each, and the API server holds a page whole.
		options.Limit = 125
	}
	return x.options.Reader.Objects(kind, version, namespace), options
}

func (ts *triggers) run(ctx context.Context, health *kube.Health) {
	x := ts.index
	x.mu.Lock()
	ts.ctx = ctx
	x.mu.Unlock()
	context.AfterFunc(ctx, func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		ts.room.Broadcast()
	})
	client, options := ts.client(metav1.NamespaceAll)
	kube.Stream[*unstructured.Unstructured, *unstructured.UnstructuredList]{
		Client: client, Options: options, Sink: ts, Health: health, Once: x.options.Once, Log: x.logFor(ts.resource),
	}.Run(ctx)
	// No longer followed, which says nothing about whether they exist.
	x.mu.Lock()
	for t := range ts.in("") {
		ts.forget(t)
	}
	x.mu.Unlock()
	ts.running.Wait()
}

// spawn must be called with the lock held.
func (ts *triggers) spawn(run func(context.Context)) {
	if ctx := ts.ctx; ctx.Err() == nil {
		ts.running.Go(func() { run(ctx) })
	}
}
