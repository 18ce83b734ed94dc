// Package controllertest runs the controllers that witness, guard and delete, on a cluster in memory and a fake
// clock. It has no sweep and no repair, so neither can cover for a mistake of theirs.
package controllertest

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/clock"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/cleanup"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/gate"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/keep"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/nominate"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/engine"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
	"github.com/gpol-reaper/gpol-reaper/internal/telemetry"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// Rig is one replica that leads, and a cluster with the namespace "a". Nobody answers its UpdateRequests, so it
// deletes an orphan itself after a second.
type Rig struct {
	*testing.T
	Cluster *kubetest.Server

	// Version is Kyverno's. It and the next two may be changed before Start.
	Version   string
	Refuses   gate.Refuses
	Retention records.Retention

	// These are set by Start.
	Records   *records.Store
	Keeper    *keep.Keeper
	Nominator *nominate.Nominator
	Gate      *gate.Gate
	Stop      func()

	// KeeperAhead is added to the Keeper's clock, in nanoseconds. A day on the bubble's clock takes seconds.
	KeeperAhead atomic.Int64
}

type clockAhead struct{ by *atomic.Int64 }

func (c clockAhead) Now() time.Time                  { return time.Now().Add(time.Duration(c.by.Load())) }
func (c clockAhead) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// Run runs a test inside a synctest bubble.
func Run(t *testing.T, test func(r *Rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &Rig{
			T: t, Cluster: kubetest.New(), Version: "1.19.1", Retention: records.Retention{MaxAge: 24 * time.Hour, MaxCount: 1000},
			Refuses: gate.Refuses{Recreation: true, Deletion: true, Protected: true, Unlabelled: true},
		}
		r.Cluster.Apply(kubetest.Plain("Namespace", "a"))
		test(r)
	})
}

// Pass lets time go by, and returns when nothing more happens at that moment.
func Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Start applies policies, and starts a replica that remembers nothing.
func (r *Rig) Start(policies ...kubetest.Policy) {
	for _, p := range policies {
		r.Cluster.Apply(p.Object())
	}
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	for _, run := range r.wire() {
		running.Go(func() { run(ctx) })
	}
	r.Stop = func() { cancel(); running.Wait() }
	r.Cleanup(r.Stop)
	Pass(2 * time.Second)
}

// Restart is Stop, then Start.
func (r *Rig) Restart() {
	r.Stop()
	r.Start()
}

func (r *Rig) wire() []func(context.Context) {
	now, log := clock.RealClock{}, slog.New(slog.NewTextHandler(r.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	e, err := engine.New(r.Cluster.Config(), engine.Options{
		Settings: judge.Settings{HoldKinds: []schema.GroupKind{{Kind: "PersistentVolumeClaim"}}}, Managers: downstream.Managers(), Log: log,
		Kyverno: kyverno.Options{Namespace: "kyverno", Overrides: kyverno.Overrides{Version: version.MustParseSemantic(r.Version), Account: "background"}},
	})
	if err != nil {
		r.Fatal(err)
	}
	client, err := records.NewClient(r.Cluster.Config(), "reaper")
	if err != nil {
		r.Fatal(err)
	}
	store := records.NewStore(client, func(_, _ *api.Cleanup) {}, now, log)
	metrics, theirs := telemetry.NewMetrics(prometheus.NewRegistry()), kyverno.NewRequests(now, func(string) {})
	keeper := &keep.Keeper{Index: e.Index, Records: store, Clock: clockAhead{&r.KeeperAhead}, Log: log}
	keeper.Listen()
	j := e.NewJudge(keeper.Standing)
	r.Records, r.Keeper = store, keeper
	r.Nominator = &nominate.Nominator{Requests: theirs.For, Judge: j, Index: e.Index, Records: store, Metrics: metrics, Clock: now, Log: log}
	r.Nominator.Listen()
	r.Gate = &gate.Gate{
		Refuses: func() gate.Refuses { return r.Refuses }, Judge: j, Index: e.Index, Policies: e.Policies, Records: store, Requests: theirs,
		Metrics: metrics, Kyverno: e.Kyverno, Clock: now,
		History: &gate.History{Judge: j, Index: e.Index, Records: store, Requests: theirs, Refused: func(*api.Cleanup, api.GateReview) {}, Clock: now, Log: log},
	}
	r.Gate.Listen()
	cleaner := &cleanup.Controller{
		Judge: j, Index: e.Index, Catalog: e.Catalog, Policies: e.Policies, Records: store, Reaper: reap.New(e.Reader.Dynamic, e.Catalog),
		Requests: urwriter.New(e.Reader.Dynamic, urwriter.Options{Namespace: "kyverno", Timeout: time.Second}),
		Kyverno:  e.Kyverno, Theirs: theirs, Recheck: time.Minute, GatesDeletion: func() bool { return r.Refuses.Deletion },
	}
	cleaner.Listen()
	return []func(context.Context){
		e.Run, store.Run, keeper.Run, r.Nominator.Run, r.Gate.History.Run,
		func(ctx context.Context) {
			theirs.Run(ctx, e.Reader.Dynamic.Resource(kyverno.UpdateRequests).Namespace("kyverno"), log)
		},
		func(ctx context.Context) {
			if kube.Sleep(ctx, time.Second) {
				cleaner.Run(ctx)
			}
		},
		func(ctx context.Context) {
			for completed := sets.New[types.UID](); kube.Sleep(ctx, time.Second); {
				// What fails is tried again.
				_, _ = store.Expire(ctx, r.Retention, keeper.Ended), store.Complete(ctx, completed)
			}
		},
	}
}
