package index

import (
	"context"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// namespaces is the one cache of whole objects: the webhook needs them and may make no call.
type namespaces struct {
	index  *Index
	health kube.Health
	listed map[string]bool

	// mu is taken after the Index's lock.
	mu     sync.RWMutex
	byName map[string]packedNamespace
}

// packedNamespace is in protobuf, which takes a quarter of the memory.
type packedNamespace []byte

// unpack returns nil for none.
func (p packedNamespace) unpack() *corev1.Namespace {
	namespace := &corev1.Namespace{}
	if p == nil || namespace.Unmarshal(p) != nil {
		return nil
	}
	return namespace
}

func (n *namespaces) run(ctx context.Context) {
	x := n.index
	kube.Stream[*corev1.Namespace, *corev1.NamespaceList]{
		Client: x.options.Reader.Namespaces, Sink: n, Health: &n.health, Once: x.options.Once,
		Log: x.logFor(corev1.SchemeGroupVersion.WithResource("namespaces")),
	}.Run(ctx)
}

func (n *namespaces) Begin() { n.listed = map[string]bool{} }

func (n *namespaces) End(context.Context) {
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(n.byName, func(name string, _ packedNamespace) bool { return !n.listed[name] })
	n.listed = nil
}

func (n *namespaces) Put(_ context.Context, namespace *corev1.Namespace) {
	after := *namespace
	after.ManagedFields = nil
	packed, _ := after.Marshal() // A Namespace always marshals.
	if n.listed != nil {
		n.listed[after.Name] = true
	}
	// One lock around both, or an evaluation could see the new namespace without the mark that witnesses it.
	n.index.mu.Lock()
	defer n.index.mu.Unlock()
	n.mu.Lock()
	before := n.byName[after.Name].unpack()
	n.byName[after.Name] = packed
	n.mu.Unlock()
	if before == nil || before.ResourceVersion != after.ResourceVersion {
		n.changed(before, &after)
	}
}

func (n *namespaces) Delete(_ context.Context, namespace *corev1.Namespace) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.byName, namespace.Name)
}

// changed has the triggers inside evaluated again, by the policies that read what changed.
// before is nil for a new one: its triggers, if they came first, were evaluated with a read of unknown age, or none.
func (n *namespaces) changed(before, after *corev1.Namespace) {
	convert := sync.OnceValues(func() (_, _ *unstructured.Unstructured) {
		// A typed Namespace always converts.
		a, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(before)
		b, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(after)
		return &unstructured.Unstructured{Object: a}, &unstructured.Unstructured{Object: b}
	})
	differs := func(p *cel.Policy) bool {
		a, b := convert()
		return p.NamespaceDigest(a) != p.NamespaceDigest(b)
	}
	var from string
	if before != nil && n.listed == nil {
		from = FromNamespace(before.ResourceVersion)
	}
	for _, ts := range n.index.triggers {
		if len(ts.byName[after.Name]) == 0 {
			continue
		}
		due := map[*queue][]*cel.Policy{}
		for _, p := range ts.policiesIn(after.Name) {
			if before == nil || differs(p.Policy) {
				due[p.queue] = append(due[p.queue], p.Policy)
			}
		}
		for q, policies := range due {
			q.markAll(ts.in(after.Name), after.Name, ts.newChange(relabelled, from, policies))
		}
	}
}

func (n *namespaces) packed(name string) packedNamespace {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.byName[name]
}

// Namespace returns a cached namespace, or nil.
func (x *Index) Namespace(name string) *corev1.Namespace { return x.namespaces.packed(name).unpack() }
