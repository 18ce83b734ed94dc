package index

import (
	"context"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// namespaces is the one cache of whole objects: the webhook needs them and may make no call.
type namespaces struct {
	health  kube.Health
	changed func(before, after *corev1.Namespace)
	listed  map[string]bool

	mu     sync.RWMutex
	byName map[string]*corev1.Namespace
}

func newNamespaces(changed func(before, after *corev1.Namespace)) *namespaces {
	return &namespaces{changed: changed, byName: map[string]*corev1.Namespace{}}
}

func (n *namespaces) run(ctx context.Context, client corev1client.NamespaceInterface, once bool) {
	kube.Stream[*corev1.Namespace, *corev1.NamespaceList]{Client: client, Sink: n, Health: &n.health, Once: once}.Run(ctx)
}

func (n *namespaces) Begin() { n.listed = map[string]bool{} }

func (n *namespaces) End(context.Context) {
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(n.byName, func(name string, _ *corev1.Namespace) bool { return !n.listed[name] })
	n.listed = nil
}

func (n *namespaces) Put(_ context.Context, namespace *corev1.Namespace) {
	after := *namespace // Lets go of the page that it came in.
	after.ManagedFields = nil
	if n.listed != nil {
		n.listed[after.Name] = true
	}
	n.mu.Lock()
	before := n.byName[after.Name]
	n.byName[after.Name] = &after
	n.mu.Unlock()
	if before != nil && before.ResourceVersion != after.ResourceVersion {
		n.changed(before, &after)
	}
}

func (n *namespaces) Delete(_ context.Context, namespace *corev1.Namespace) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.byName, namespace.Name)
}

// Namespace returns a cached namespace, or nil. Callers must not modify it.
func (x *Index) Namespace(name string) *corev1.Namespace {
	x.namespaces.mu.RLock()
	defer x.namespaces.mu.RUnlock()
	return x.namespaces.byName[name]
}

// namespaceOf also finds a namespace that is newer than the cache.
func (x *Index) namespaceOf(ctx context.Context, name string) *corev1.Namespace {
	if cached := x.Namespace(name); cached != nil || name == "" {
		return cached
	}
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	namespace, err := x.Namespaces.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return namespace
}

// namespaceChanged has the triggers inside judged again, by the policies that read what changed.
func (x *Index) namespaceChanged(before, after *corev1.Namespace) {
	convert := sync.OnceValues(func() (_, _ *unstructured.Unstructured) {
		// A typed Namespace always converts.
		a, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(before)
		b, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(after)
		return &unstructured.Unstructured{Object: a}, &unstructured.Unstructured{Object: b}
	})
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, f := range x.feeds {
		if !f.kind.Namespaced {
			continue
		}
		for _, p := range f.assigned {
			if a, b := convert(); p.NamespaceDigest(a) == p.NamespaceDigest(b) {
				continue
			}
			job := f.relabelled[after.Name]
			if job == nil {
				job = &relabel{from: "namespace " + before.ResourceVersion, policies: map[*cel.Policy]bool{}}
				f.relabelled[after.Name] = job
			}
			job.policies[p] = true
			f.wake.Raise()
		}
	}
}
