// Package server wires up and runs gpol-reaper serve.
package server

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/gpol-reaper/gpol-reaper/certs"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/approvals"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/cleanup"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/gate"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/keep"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/leader"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/nominate"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/repair"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/sweep"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/work"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/engine"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
	"github.com/gpol-reaper/gpol-reaper/internal/telemetry"
	"github.com/gpol-reaper/gpol-reaper/internal/version"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

type server struct {
	Options
	*engine.Engine
	log      *slog.Logger
	registry *prometheus.Registry
	metrics  *telemetry.Metrics
	certs    certs.Source

	Judge     *judge.Judge
	records   *records.Store
	announcer *telemetry.Announcer
	requests  *urwriter.Writer
	reaper    *reap.Reaper
	nominator *nominate.Nominator
	cleaner   *cleanup.Controller
	repairer  *repair.Controller
	sweeper   *sweep.Sweeper
	gate      *gate.Gate
	history   *gate.History
	theirs    *kyverno.Requests
	unmarked  work.Queue[string]
	keeper    *keep.Keeper
	approvals *approvals.Recorder
	lease     *leader.Observer
	// loops run on every replica.
	loops    []func(context.Context)
	identity string

	reregister, reinspect    kube.Signal
	leading, ready, draining atomic.Bool
	registered, recordsGate  atomic.Bool
	allDue, loaded           atomic.Bool
	missing                  atomic.Pointer[map[string][]report.Permission]
}

// Run serves until ctx ends, and then shuts down gracefully.
func Run(ctx context.Context, config *rest.Config, o Options, log *slog.Logger) error {
	listeners, err := listen(o)
	if err != nil {
		return err
	}
	defer listeners.close()

	defer tuneCollector()()
	config = rest.CopyConfig(config)
	config.QPS, config.UserAgent = -1, "gpol-reaper/"+version.String()
	s := &server{Options: o, log: log, registry: prometheus.NewRegistry(), reregister: kube.NewSignal(), reinspect: kube.NewSignal()}
	s.Engine, err = engine.New(config, engine.Options{Settings: o.Settings, Managers: o.Managers, Kyverno: o.kyverno(), Log: log, PoliciesChanged: func() {
		s.reregister.Raise()
		s.reinspect.Raise()
	}})
	if err != nil {
		return err
	}
	client, err := records.NewClient(config, o.Namespace)
	if err != nil {
		return err
	}
	if err := s.preflight(ctx, client); err != nil {
		return err
	}
	if s.certs, err = s.certificate(ctx); err != nil {
		return err
	}

	s.metrics = telemetry.NewMetrics(s.registry)
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		telemetry.State{Status: s.Status, Cleanups: s.Cleanups, Leading: s.leading.Load})
	s.announcer = &telemetry.Announcer{Log: log, Metrics: s.metrics, Catalog: s.Catalog}
	if !o.Observe {
		// The defaults would fold a mass cleanup's Events on one policy into a few.
		events := record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{BurstSize: 1000, QPS: 10, MaxEvents: 1000, LRUCacheSize: 256}))
		defer events.Shutdown()
		events.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: s.Kube.CoreV1().Events("")})
		s.announcer.Events = events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "gpol-reaper"})
	}
	// No two live processes share a host and a port, and one that restarts gets its own Lease back at once.
	host, _ := os.Hostname()
	s.identity = host + "_" + listeners.webhook.Addr().String()
	s.wire(client)
	s.checkDefinition(ctx)

	// The watches outlast ctx: the webhook needs them while it drains.
	var running sync.WaitGroup
	defer running.Wait()
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	for _, run := range append(s.loops, s.keepRegistered, s.keepInspecting) {
		running.Go(func() { run(background) })
	}
	running.Go(func() {
		if err := s.certs.Run(background, s.reregister.Raise); err != nil && background.Err() == nil {
			log.Error("the certificate is no longer kept fresh", "error", err)
		}
	})
	// Leadership ends first, so that another replica takes over during the drain.
	campaign, resign := context.WithCancel(ctx)
	defer resign()
	running.Go(func() { s.campaign(campaign) })

	log.Info("serving", "version", version.String(), "mode", s.mode(), "namespace", o.Namespace,
		"webhook", listeners.webhook.Addr().String(), "http", listeners.http.Addr().String(), "dashboard", "http://"+listeners.dashboard.Addr().String())
	return s.serve(ctx, listeners)
}

func (s *server) certificate(ctx context.Context) (certs.Source, error) {
	if s.CertDir == "" {
		return certs.SelfSigned(ctx, s.Kube.CoreV1().Secrets(s.Namespace), s.CertSecret, s.hosts(), s.log)
	}
	source, err := certs.FromDir(s.CertDir)
	if err != nil {
		return nil, fmt.Errorf("--cert-dir must hold tls.crt and tls.key, or be left out to self-sign: %w", err)
	}
	return source, nil
}

func (s *server) mode() string {
	if s.Observe {
		return "observe"
	}
	return "enforce"
}

// Cleanups is the dashboard's and the metrics' view of the records.
func (s *server) Cleanups() []*api.Cleanup { return s.records.All() }
