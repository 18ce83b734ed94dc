package telemetry

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
)

func TestNamesFollowPrometheusConventions(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	m := NewMetrics(registry)
	registry.MustRegister(stateOf(&report.Status{Policies: []report.Policy{{Name: "p"}}}, true))
	m.Transitions.WithLabelValues("p", "watch").Inc()
	m.UpdateRequests.WithLabelValues("p", "delete", "Completed").Inc()
	m.Cleanups.WithLabelValues("p", "MatchLost", "Done").Inc()
	m.Repairs.WithLabelValues("p", "Done").Inc()
	if problems, err := testutil.GatherAndLint(registry); err != nil || len(problems) > 0 {
		t.Errorf("error %v, problems %v", err, problems)
	}
}

func TestAdmissionTimeResolves50Microseconds(t *testing.T) {
	registry := prometheus.NewRegistry()
	m := NewMetrics(registry)
	for _, seconds := range []float64{40e-6, 90e-6, 140e-6} {
		m.Admission.Observe(seconds)
	}
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	steps := map[uint64]bool{}
	for _, family := range families {
		if family.GetName() == "gpol_reaper_admission_duration_seconds" {
			for _, bucket := range family.GetMetric()[0].GetHistogram().GetBucket() {
				steps[bucket.GetCumulativeCount()] = true
			}
		}
	}
	if !steps[1] || !steps[2] || !steps[3] {
		t.Errorf("reviews that are 50 µs apart share a bucket; the cumulative counts are %v", steps)
	}
}
