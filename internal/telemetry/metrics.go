package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics are the counters and histograms. Gauges are computed when scraped: see State.
type Metrics struct {
	Admission      prometheus.Histogram
	DroppedReviews prometheus.Counter
	Transitions    *prometheus.CounterVec
	UpdateRequests *prometheus.CounterVec
	Cleanups       *prometheus.CounterVec
	ChangeToGone   prometheus.Histogram
	Repairs        *prometheus.CounterVec
	DriftRepairs   *prometheus.CounterVec
	GateReviews    *prometheus.CounterVec
	GateRefusals   *prometheus.CounterVec
	GateDuration   prometheus.Histogram
}

// NewMetrics registers the metrics.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	with := promauto.With(registry)
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return &Metrics{
		Admission: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "gpol_reaper_admission_duration_seconds",
			Help:    "Time spent on one admission review.",
			Buckets: []float64{25e-6, 50e-6, 100e-6, 150e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 10e-3, 50e-3, 0.25, 1},
		}),
		DroppedReviews: with.NewCounter(prometheus.CounterOpts{
			Name: "gpol_reaper_reviews_dropped_total",
			Help: "Nominations dropped because the queue was full. The watch still finds them.",
		}),
		Transitions: counters("gpol_reaper_transitions_total",
			"Triggers seen to stop wanting downstreams, by source: webhook or watch.", "policy", "source"),
		UpdateRequests: counters("gpol_reaper_update_requests_total",
			"UpdateRequests written, by type (delete or generate) and final state.", "policy", "type", "state"),
		Cleanups: counters("gpol_reaper_cleanups_total",
			"Cleanups that reached an outcome: Done, Held, Withdrawn or Failed.", "policy", "reason", "outcome"),
		ChangeToGone: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "gpol_reaper_change_to_gone_seconds",
			Help:    "Time from noticing a change to seeing a downstream gone.",
			Buckets: prometheus.ExponentialBuckets(0.025, 2, 15),
		}),
		GateReviews: counters("gpol_reaper_gate_reviews_total",
			"Requests of Kyverno's at the gate, by result: allowed, refused, failed-open or failed-closed.", "operation", "result"),
		GateRefusals: counters("gpol_reaper_gate_refusals_total",
			"Deletions and recreations that the gate refused Kyverno.", "policy", "operation", "reason"),
		GateDuration: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "gpol_reaper_gate_duration_seconds",
			Help:    "Time for which Kyverno waited at the gate.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 13),
		}),
		Repairs: counters("gpol_reaper_repairs_total",
			"Repairs of lost or missing objects that reached an outcome: Done, Withdrawn or Failed.", "policy", "outcome"),
		DriftRepairs: counters("gpol_reaper_drift_repairs_total",
			"Drifted objects that reached an outcome: Repaired, Replaced, InSync, Held or Failed.", "policy", "outcome"),
	}
}
