package reports

import (
	"context"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// stored is a report of our name, as the watch last saw it. It never changes.
type stored struct {
	policyReport
	ours bool
}

// mirror holds the reports of our name in one API, by namespace.
type mirror struct {
	mu      sync.Mutex
	reports map[string]*stored
	listed  map[string]bool
}

func (m *mirror) snapshot() map[string]*stored {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.reports)
}

// Begin implements kube.Sink.
func (m *mirror) Begin() { m.listed = map[string]bool{} }

// End implements kube.Sink.
func (m *mirror) End(context.Context) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.reports, func(namespace string, _ *stored) bool { return !m.listed[namespace] })
	m.listed = nil
}

// Put implements kube.Sink.
func (m *mirror) Put(_ context.Context, o *unstructured.Unstructured) {
	if o.GetName() != Name {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.reports[o.GetNamespace()]
	s := &stored{ours: ours(o) || (before != nil && before.ours && before.UID == o.GetUID())}
	// What does not convert differs from what we want, and so is written again.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &s.policyReport)
	s.ManagedFields = nil
	m.reports[o.GetNamespace()] = s
	if m.listed != nil {
		m.listed[o.GetNamespace()] = true
	}
}

// Delete implements kube.Sink.
func (m *mirror) Delete(_ context.Context, o *unstructured.Unstructured) {
	if o.GetName() != Name {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.reports, o.GetNamespace())
}

// patient is a client for a Stream, which would repeat a refused call every few
// seconds. Reports can wait, and the permission may never come.
type patient struct {
	dynamic.ResourceInterface
	refusal  error
	refusals int
	until    time.Time
}

// Page gives the whole list as one page, which leaves it to the client how to decode it.
func (p *patient) Page(ctx context.Context, opts metav1.ListOptions, visit func(*unstructured.Unstructured) error) (metav1.ListInterface, error) {
	list := &metav1.ListMeta{}
	return list, p.try(func() (err error) {
		list.ResourceVersion, err = kube.Each(ctx, p.ResourceInterface, opts, visit)
		return err
	})
}

func (p *patient) Watch(ctx context.Context, opts metav1.ListOptions) (w watch.Interface, err error) {
	if err = p.try(func() error {
		w, err = p.ResourceInterface.Watch(ctx, opts)
		return err
	}); err == nil {
		p.refusals = 0
	}
	return w, err
}

func (p *patient) try(call func() error) error {
	if time.Now().Before(p.until) {
		return p.refusal
	}
	err := call()
	if apierrors.IsForbidden(err) {
		p.refusal, p.until = err, time.Now().Add(backoff(p.refusals))
		p.refusals++
	}
	return err
}
