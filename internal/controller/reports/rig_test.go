package reports

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// soon is long enough for a finding to settle and be written.
const soon = 4 * interval

var wg, open = APIs[0], APIs[1]

// rig runs a Writer on a fake clock. What it reads is changed through set.
type rig struct {
	*testing.T
	client *fake.FakeDynamicClient
	stop   func()

	mu       sync.Mutex
	log      bytes.Buffer
	sweep    report.Sweep
	stale    bool
	served   []API
	inactive []string
	cleanups []*api.Cleanup
	refuse   func(clienttesting.Action) error
}

func run(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, served: []API{wg}, sweep: report.Sweep{FinishedAt: time.Now()}, refuse: func(clienttesting.Action) error { return nil }}
		r.client = fake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), map[schema.GroupVersionResource]string{wg.Resource: "PolicyReportList", open.Resource: "ReportList"})
		r.client.PrependReactor("*", "*", func(a clienttesting.Action) (bool, runtime.Object, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			err := r.refuse(a)
			return err != nil, nil, err
		})
		// Unlike the API server, the fake would never end a watch.
		r.client.PrependWatchReactor("*", func(a clienttesting.Action) (bool, watch.Interface, error) {
			w, err := r.client.Tracker().Watch(a.GetResource(), "")
			time.AfterFunc(5*time.Minute, w.Stop)
			return true, w, err
		})
		r.start((*Writer).Run)
		defer func() { r.stop() }()
		test(r)
	})
}

func locked[T any](r *rig, read func() T) T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return read()
}

func (r *rig) start(work func(*Writer, context.Context)) {
	w := &Writer{
		Client: r.client, Catalog: r, Log: slog.New(slog.NewTextHandler(r, nil)),
		Findings: func() (report.Sweep, bool) {
			r.mu.Lock()
			defer r.mu.Unlock()
			return r.sweep, !r.stale
		},
		Cleanups: func() []*api.Cleanup { return locked(r, func() []*api.Cleanup { return r.cleanups }) },
		Active:   func(name string) bool { return locked(r, func() bool { return !slices.Contains(r.inactive, name) }) },
	}
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() { work(w, ctx) })
	r.stop = func() { cancel(); running.Wait() }
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) ByKind(gk schema.GroupKind) (kube.Kind, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	kind := kube.Kind{GroupKind: gk, Resource: strings.ToLower(gk.Kind) + "s"}
	for _, a := range r.served {
		if a.Kind == gk.Kind {
			kind.Versions = []string{a.Resource.Version}
		}
	}
	return kind, true
}

// set makes a change, lets time pass, and returns the calls of that time, watches left out.
func (r *rig) set(wait time.Duration, change func()) (calls []string) {
	r.client.ClearActions()
	r.mu.Lock()
	change()
	r.mu.Unlock()
	time.Sleep(wait)
	synctest.Wait()
	for _, a := range r.client.Actions() {
		if a.GetVerb() != "watch" {
			calls = append(calls, strings.TrimSpace(a.GetVerb()+" "+a.GetResource().Resource+" "+a.GetNamespace()))
		}
	}
	return calls
}

// writes is set, and checks the calls other than lists.
func (r *rig) writes(wait time.Duration, change func(), want ...string) {
	r.Helper()
	if got := slices.DeleteFunc(r.set(wait, change), func(call string) bool { return strings.HasPrefix(call, "list") }); !slices.Equal(got, want) {
		r.Fatalf("calls: got %q, want %q", got, want)
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) object(a API, namespace string) *unstructured.Unstructured {
	r.Helper()
	o, err := r.client.Tracker().Get(a.Resource, namespace, Name, metav1.GetOptions{})
	r.must(err)
	return o.(*unstructured.Unstructured)
}

func (r *rig) report(a API, namespace string) (found policyReport) {
	r.Helper()
	r.must(runtime.DefaultUnstructuredConverter.FromUnstructured(r.object(a, namespace).Object, &found))
	return found
}

func (r *rig) warnings() int {
	return locked(r, func() int { return strings.Count(r.log.String(), "WARN") })
}

func nothing() {}

func finding(namespace, name, action string, reason api.Reason) report.Finding {
	return report.Finding{
		Policy: api.PolicyRef{Name: "p"}, Trigger: api.ObjectRef{APIVersion: "v1", Kind: "Namespace", Name: namespace},
		Downstream: api.ObjectRef{APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, Name: name, UID: "uid"}, Action: action, Reason: reason,
	}
}

func holds(namespaces ...string) (all []report.Finding) {
	for _, namespace := range namespaces {
		all = append(all, finding(namespace, "c", "hold", api.ConfirmRequired))
	}
	return all
}
