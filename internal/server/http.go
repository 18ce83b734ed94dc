package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/dashboard"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/version"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

const drainTimeout = 5 * time.Second

type listeners struct{ webhook, http, dashboard net.Listener }

// listen binds before anything else starts, so that a taken port changes nothing in the cluster.
func listen(o Options) (*listeners, error) {
	l := &listeners{}
	for _, address := range []struct {
		flag, value string
		listener    *net.Listener
	}{
		{"--webhook-addr", o.WebhookAddr, &l.webhook}, {"--http-addr", o.HTTPAddr, &l.http}, {"--dashboard-addr", o.DashboardAddr, &l.dashboard},
	} {
		var err error
		if address.value == "" {
			err = errors.New("it is empty")
		} else {
			*address.listener, err = net.Listen("tcp", address.value)
		}
		if err != nil {
			l.close()
			return nil, fmt.Errorf("%s must be a free host:port, such as 127.0.0.1:9000: %w", address.flag, err)
		}
	}
	return l, nil
}

func (l *listeners) close() {
	for _, listener := range []net.Listener{l.webhook, l.http, l.dashboard} {
		if listener != nil {
			_ = listener.Close() // Shutdown has usually closed it.
		}
	}
}

// serve returns when ctx has ended and the requests in flight are answered, or when a listener fails.
func (s *server) serve(ctx context.Context, l *listeners) error {
	newServer := func(handler http.Handler) *http.Server {
		return &http.Server{
			Handler: handler, ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
			ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
		}
	}
	admission := newServer(webhook.NewHandler(webhook.Options{
		Policies:  func(resource schema.GroupResource) []*cel.Policy { return s.Policies.Set().For(resource) },
		Namespace: s.Index.Namespace, Nominate: s.nominator.Nominate, Stays: s.stays, Gate: s.gate.Review, Author: s.author, Log: s.log,
		Observe: func(took time.Duration) { s.metrics.Admission.Observe(took.Seconds()) },
	}))
	admission.TLSConfig = &tls.Config{GetCertificate: s.certs.GetCertificate, MinVersion: tls.VersionTLS12}
	pages := newServer(dashboard.New(dashboard.Options{
		Source: s, Namespace: s.Namespace, RuleFlags: s.Flags(s.Managers), Addr: l.dashboard.Addr(), TrustProxy: s.DashboardTrustProxy,
		Kube: s.Kube, Version: version.String(), Log: s.log,
	}))
	probes := newServer(s.probes())

	failed := make(chan error, 3)
	go func() { failed <- admission.ServeTLS(l.webhook, "", "") }()
	go func() { failed <- pages.Serve(l.dashboard) }()
	go func() { failed <- probes.Serve(l.http) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
		s.log.Info("shutting down")
		s.draining.Store(true)
		time.Sleep(s.ShutdownDelay)
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if admission.Shutdown(drain) != nil {
		s.log.Warn("some admission reviews were cut off")
	}
	return errors.Join(err, admission.Close(), pages.Close(), probes.Close())
}

func (s *server) probes() http.Handler {
	router := chi.NewRouter()
	router.Handle("/metrics", promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{}))
	router.Get("/healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	router.Get("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if why := s.notReady(); why != "" {
			http.Error(w, why, http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	return router
}

// notReady stays empty once it has been, until the shutdown: a replica that has
// lost the API server can still answer admission.
func (s *server) notReady() string {
	switch {
	case s.draining.Load():
		return "shutting down"
	case s.ready.Load():
		return ""
	case s.Policies.Err() != nil:
		return "the policies are not compiled yet"
	case !s.registered.Load():
		return "the webhook is not registered yet"
	case !s.Index.Watching(), errors.Is(s.records.Err(), kube.ErrSyncing), errors.Is(s.theirs.Err(), kube.ErrSyncing):
		// A transition before the watch has begun could not be witnessed.
		return "the watches have not begun yet"
	}
	s.ready.Store(true)
	return ""
}
