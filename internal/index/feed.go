package index

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

const retryWork = 2 * time.Second

// feed follows the triggers of one resource. Its goroutine alone evaluates and
// writes them, so it reads them without the lock.
type feed struct {
	index    *Index
	kind     kube.Kind
	resource schema.GroupVersionResource
	wake     kube.Signal

	// Only the feed's goroutine uses these.
	policies []*cel.Policy
	// epoch changes with policies, so that digests from before do not compare equal.
	epoch uint64
	pass  uint32
	// listing holds the lookups of a complete list while it lasts.
	listing cel.Cluster
	synced  bool

	// The Index's lock guards these.
	triggers map[string]map[string]*trigger
	assigned []*cel.Policy
	// covered are the policies that have seen every trigger.
	covered    map[*cel.Policy]bool
	relabelled map[string]*relabel
	stale      bool
	reassigned bool
	working    bool
	// err is why the last work is not done.
	err error
}

// relabel is a change of one namespace that some policies care about.
type relabel struct {
	from     string
	policies map[*cel.Policy]bool
}

func newFeed(x *Index, kind kube.Kind, resource schema.GroupVersionResource, policies []*cel.Policy) *feed {
	return &feed{
		index: x, kind: kind, resource: resource, wake: kube.NewSignal(), policies: policies, assigned: policies,
		triggers: map[string]map[string]*trigger{}, relabelled: map[string]*relabel{},
	}
}

func (f *feed) assign(policies []*cel.Policy) {
	if !slices.Equal(f.assigned, policies) {
		f.assigned, f.reassigned = policies, true
		f.wake.Raise()
	}
}

func (f *feed) busy() bool { return f.working || f.stale || f.reassigned || len(f.relabelled) > 0 }

func (f *feed) listOptions() metav1.ListOptions {
	// These can be a megabyte each, and a page is decoded whole.
	if f.resource.Group == "" && (f.resource.Resource == "secrets" || f.resource.Resource == "configmaps") {
		return metav1.ListOptions{Limit: 10}
	}
	return metav1.ListOptions{Limit: 250}
}

func (f *feed) run(ctx context.Context, health *kube.Health) {
	x := f.index
	kube.Stream[*unstructured.Unstructured, *unstructured.UnstructuredList]{
		Client: x.Reader.Dynamic.Resource(f.resource), Options: f.listOptions(),
		Sink: f, Health: health, Wake: f.wake, Work: f.work, Once: x.Once,
	}.Run(ctx)
	// No longer followed, which says nothing about whether they exist.
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, t := range f.all() {
		f.forget(t)
	}
}

func (f *feed) all() []*trigger {
	var all []*trigger
	for _, inNamespace := range f.triggers {
		all = slices.AppendSeq(all, maps.Values(inNamespace))
	}
	return all
}

func (f *feed) lookups() cel.Cluster { return f.index.Reader.Lookups(f.index.Catalog) }

func (f *feed) Begin() {
	f.pass++
	f.listing = f.lookups()
}

func (f *feed) End(context.Context) {
	f.listing = nil
	for _, t := range f.all() {
		if t.pass != f.pass {
			f.remove(t)
		}
	}
	if !f.synced {
		f.synced = true
		f.index.mu.Lock()
		defer f.index.mu.Unlock()
		f.cover()
	}
}

func (f *feed) cover() {
	f.covered = make(map[*cel.Policy]bool, len(f.policies))
	for _, p := range f.policies {
		f.covered[p] = true
	}
}

func (f *feed) Delete(_ context.Context, object *unstructured.Unstructured) {
	if t := f.triggers[object.GetNamespace()][object.GetName()]; t != nil {
		f.remove(t)
	}
}

// work judges triggers again after a change that is not their own. The watch
// stays open meanwhile, so no event is lost.
func (f *feed) work(ctx context.Context) {
	x := f.index
	x.mu.Lock()
	relabelled, stale := f.relabelled, f.stale
	f.relabelled, f.stale, f.reassigned, f.working = map[string]*relabel{}, false, false, true
	if !slices.Equal(f.policies, f.assigned) {
		f.policies = f.assigned
		f.epoch++
		f.dropRemovedPolicies()
	}
	due := map[*cel.Policy]bool{}
	for _, p := range f.policies {
		if !f.covered[p] || (stale && (len(p.Lookups()) > 0 || x.wanted.tallyOf(p).retry > 0)) {
			due[p] = true
		}
	}
	x.mu.Unlock()

	var err error
	for namespace, job := range relabelled {
		if len(f.triggers[namespace]) > 0 {
			if err = f.review(ctx, namespace, job.policies, job.from); err != nil {
				break
			}
		}
		delete(relabelled, namespace)
	}
	if err == nil && len(due) > 0 {
		err = f.review(ctx, metav1.NamespaceAll, due, "")
	}

	x.mu.Lock()
	defer x.mu.Unlock()
	if f.working, f.err = false, err; err == nil {
		f.cover()
		return
	}
	for namespace, job := range relabelled {
		if newer := f.relabelled[namespace]; newer != nil {
			maps.Copy(job.policies, newer.policies)
		}
		f.relabelled[namespace] = job
	}
	f.stale = f.stale || stale
	time.AfterFunc(retryWork, f.wake.Raise)
}

// dropRemovedPolicies keeps the entries of an edited policy: they protect what
// they want until the new revision has been evaluated.
func (f *feed) dropRemovedPolicies() {
	keys := map[string]bool{}
	for _, p := range f.policies {
		keys[p.Key()] = true
	}
	for _, t := range f.all() {
		f.index.wanted.replace(t, slices.DeleteFunc(slices.Clone(t.entries), func(e *Entry) bool { return !keys[e.Policy.Key()] }))
	}
}

// review lists the triggers and has the due policies judge them again. from
// names the change that was witnessed, if one was.
func (f *feed) review(ctx context.Context, namespace string, due map[*cel.Policy]bool, from string) error {
	lookups := f.lookups()
	client := f.index.Reader.Dynamic.Resource(f.resource).Namespace(namespace)
	_, err := kube.Each(ctx, client, f.listOptions(), func(object *unstructured.Unstructured) error {
		switch t := f.triggers[object.GetNamespace()][object.GetName()]; {
		case t == nil:
		case t.version == object.GetResourceVersion():
			f.evaluate(ctx, t, object, f.digest(object), lookups, func(i int, _ *Entry) (bool, string) { return due[f.policies[i]], from })
		default:
			// The list is ahead of the watch. The event that is on its way must not be skipped.
			t.digests = digests{}
			for _, e := range t.entries {
				if due[e.Policy] {
					e.due, e.dueFrom = true, from
				}
			}
		}
		return ctx.Err()
	})
	return err
}
