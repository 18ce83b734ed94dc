package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/engine"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/telemetry"
)

const (
	accounts, configMaps, requests = "serviceaccounts", "configmaps", "updaterequests"

	sweepEvery = 30 * time.Second
	// lookup is true while the Secret a/switch is not labelled state=off.
	lookup = "resource.Get('v1', 'secrets', 'a', 'switch').metadata.?labels[?'state'].orValue('on') == 'on'"
)

// rig is one replica's controllers, wired as Run wires them, on a cluster in memory and a fake clock.
// Nobody answers an UpdateRequest unless the test says so.
type rig struct {
	*testing.T
	cluster *kubetest.Server
	// transport is how the replica reaches it.
	transport http.RoundTripper
	options   Options
	server    *server
	stop      func()
}

// TestMain spares the garbage collector: these tests keep little and allocate much.
func TestMain(m *testing.M) {
	debug.SetGCPercent(400)
	m.Run()
}

func inBubble(t *testing.T, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, cluster: kubetest.New(), options: Options{
			Namespace: "reaper", KyvernoNamespace: "kyverno", Gate: "all", Managers: downstream.Managers(),
			KyvernoOverrides: kyverno.Overrides{Version: version.MustParseSemantic("1.19.1"), Account: "background"},
			Retention:        records.Retention{MaxAge: 24 * time.Hour, MaxCount: 1000}, SweepInterval: sweepEvery, UpdateRequestTimeout: 5 * time.Second,
		}}
		r.transport = r.cluster
		r.cluster.Apply(kubetest.Plain("Namespace", "a"))
		r.cluster.Apply(kubetest.Plain("Secret", "a/switch"))
		r.cluster.Apply(kubetest.Parse(`{kind: CustomResourceDefinition, metadata: {name: cleanups.gpol-reaper.io},
  spec: {versions: [{schema: {openAPIV3Schema: {properties: {spec: {properties: {gate: {}}}, status: {lostHold: {}}}}}}]}}`))
		test(r)
	})
}

func (r *rig) start(policies ...kubetest.Policy) {
	r.follow(policies...)
	ctx, cancel := context.WithCancel(r.Context())
	var leading sync.WaitGroup
	leading.Go(func() { r.server.lead(ctx) })
	stop := r.stop
	r.stop = func() { cancel(); leading.Wait(); stop() }
	r.Cleanup(r.stop)
	pass(time.Second)
}

// follow starts a replica that does not lead.
func (r *rig) follow(policies ...kubetest.Policy) {
	for _, p := range policies {
		r.cluster.Apply(p.Object())
	}
	o, log := r.options, slog.New(slog.NewTextHandler(r.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	s := &server{Options: o, identity: "rig", log: log, metrics: telemetry.NewMetrics(prometheus.NewRegistry()), reregister: kube.NewSignal(), reinspect: kube.NewSignal()}
	config := r.cluster.Config()
	config.Transport = r.transport
	client, err := records.NewClient(config, o.Namespace)
	if err == nil {
		s.Engine, err = engine.New(config, engine.Options{Settings: o.Settings, Managers: o.Managers, Kyverno: o.kyverno(), Log: log})
	}
	if err != nil {
		r.Fatal(err)
	}
	s.announcer = &telemetry.Announcer{Log: log, Metrics: s.metrics, Catalog: s.Catalog}
	s.wire(client)
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	for _, run := range s.loops {
		running.Go(func() { run(ctx) })
	}
	r.server, r.stop = s, func() { cancel(); running.Wait() }
	r.Cleanup(r.stop)
	pass(time.Second)
}

// pass lets time go by, and returns when nothing more happens at that moment.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// generated makes the trigger a/<name> with some labels, and its downstream a/p-<name>.
func (r *rig) generated(name string, labels ...string) *kubetest.Object {
	trigger := r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/"+name, labels...))
	return r.cluster.Apply(kubetest.Downstream("a/p-"+name, "p", trigger))
}

// orphans makes some whose triggers do not match.
func (r *rig) orphans(n int) {
	for i := range n {
		r.generated(fmt.Sprint("orphan", i))
	}
}

func (r *rig) revoke(name string) { r.cluster.Label(accounts, "a/"+name, "p") }

// kyverno completes each UpdateRequest that is Pending, after doing what the test wants for each of its triggers.
func (r *rig) kyverno(do func(trigger string, deletes bool)) {
	r.cluster.React(r.Context(), requests, func(_, request *kubetest.Object) {
		if kubetest.State(request) != "Pending" {
			return
		}
		entries, _, _ := unstructured.NestedSlice(request.Object, "spec", "ruleContext")
		for _, entry := range entries {
			name, _, _ := unstructured.NestedString(entry.(map[string]any), "trigger", "name")
			do(name, entry.(map[string]any)["deleteDownstream"] == true)
		}
		r.cluster.End("kyverno/"+request.GetName(), "Completed")
	})
}

func (r *rig) obediently(trigger string, deletes bool) {
	if deletes {
		r.cluster.Delete(configMaps, "a/p-"+trigger)
	} else {
		r.cluster.Apply(kubetest.Downstream("a/p-"+trigger, "p", r.cluster.Get(accounts, "a/"+trigger)))
	}
}

func (r *rig) approve() {
	for _, c := range r.server.records.All() {
		if err := r.server.records.Amend(r.Context(), c.Name, func(c *api.Cleanup) {
			for _, e := range c.Status.Downstreams {
				c.Spec.Approved = append(c.Spec.Approved, e.UID)
			}
		}); err != nil {
			r.Fatal(err)
		}
	}
}

// wantRecords takes each record as "<evidence> <phase> <reason>".
func (r *rig) wantRecords(want ...string) {
	r.Helper()
	var got, messages []string
	for _, c := range r.server.records.All() {
		got, messages = append(got, fmt.Sprint(c.Spec.Evidence, " ", c.Status.Phase, " ", c.Status.Reason)), append(messages, c.Status.Message)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.Fatalf("the records are %q, want %q; they say %q", got, want, messages)
	}
}

func times(n int, record string) []string { return slices.Repeat([]string{record}, n) }

func (r *rig) wantCount(resource string, want int) {
	r.Helper()
	if got := r.cluster.Keys(resource); len(got) != want {
		r.Fatalf("there are the %s %q, want %d", resource, got, want)
	}
}
