package telemetry

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/tools/record"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

func TestDriftIsAnnouncedOnceAndInItsOwnWords(t *testing.T) {
	type state struct {
		phase   api.Phase
		outcome api.Outcome
		reason  api.Reason
	}
	pending := state{api.Pending, api.OutcomePending, api.Drifted}
	held := state{api.Held, api.OutcomeHeld, api.ProtectedKind}
	for name, c := range map[string]struct {
		states          []state
		events, counted []string
	}{
		"undone once": {
			[]state{pending, {api.Pending, api.OutcomeRestored, api.Repaired}, pending, {api.Done, api.OutcomeRestored, api.Repaired}, {api.Done, api.OutcomeRestored, api.Repaired}},
			[]string{"Normal DriftRepaired Repaired"}, []string{"Repaired 1"},
		},
		"approved": {
			[]state{held, held, pending, {api.Done, api.OutcomeRestored, api.Replaced}},
			[]string{"Warning DriftHeld Holding the repair of", "Normal DriftReplaced Replaced"}, []string{"Held 1", "Replaced 1"},
		},
		"failing":   {[]state{{api.Failed, api.OutcomeFailed, api.ChangedBack}}, []string{"Warning DriftRepairFailed Could not repair"}, []string{"Failed 1"}},
		"by itself": {[]state{pending, {api.Done, api.OutcomeRestored, api.InSync}}, nil, []string{"InSync 1"}},
	} {
		registry, recorder := prometheus.NewRegistry(), record.NewFakeRecorder(10)
		a := &Announcer{Log: slog.New(slog.DiscardHandler), Metrics: NewMetrics(registry), Events: recorder, Catalog: kube.EmptyCatalog()}
		before := &api.Cleanup{Spec: api.CleanupSpec{Reason: api.DownstreamDrifted, Trigger: api.ObjectRef{APIVersion: "v1", Kind: "Namespace", Name: "red"}}}
		for _, s := range c.states {
			after := before.DeepCopy()
			after.Status = api.CleanupStatus{Phase: s.phase, Downstreams: []api.DownstreamStatus{{
				ObjectRef: api.ObjectRef{APIVersion: "v1", Kind: "ConfigMap", Namespace: "red", Name: "c"}, Outcome: s.outcome, Reason: s.reason, Message: "for operators",
			}}}
			a.Change(before, after)
			before = after
		}
		close(recorder.Events)
		var events, counted []string
		for event := range recorder.Events {
			start, _, _ := strings.Cut(event, " ConfigMap red/c")
			if events = append(events, start); strings.Contains(event, "for operators") {
				t.Errorf("%s: a tenant is told %q", name, event)
			}
		}
		families, err := registry.Gather()
		if err != nil {
			t.Fatal(err)
		}
		for _, family := range families {
			for _, m := range family.GetMetric() {
				if n := m.GetCounter().GetValue(); n > 0 && family.GetName() != "gpol_reaper_drift_repairs_total" {
					t.Errorf("%s: %s counts drift", name, family.GetName())
				} else if n > 0 {
					counted = append(counted, fmt.Sprint(m.GetLabel()[0].GetValue(), " ", n))
				}
			}
		}
		if diff := cmp.Diff(c.events, events) + cmp.Diff(c.counted, counted); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
