package telemetry

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func stateOf(status *report.Status, leading bool, cleanups ...*v1alpha1.Cleanup) State {
	return State{
		Status:   func() report.Status { return *status },
		Cleanups: func() []*v1alpha1.Cleanup { return cleanups },
		Leading:  func() bool { return leading },
	}
}

// scrape returns each gauge under its short name and its label values, in the order of the labels' names.
func scrape(t *testing.T, s State) map[string]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(s)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			key := strings.TrimPrefix(family.GetName(), "gpol_reaper_")
			for _, label := range m.GetLabel() {
				key += " " + label.GetValue()
			}
			got[key] = m.GetGauge().GetValue()
		}
	}
	return got
}

func TestGaugesCountByPolicyAndNameNoObject(t *testing.T) {
	p, namespaced := v1alpha1.PolicyRef{Name: "p"}, v1alpha1.PolicyRef{Namespace: "team", Name: "p"}
	object := v1alpha1.ObjectRef{Kind: "Secret", Namespace: "private", Name: "private"}
	finding := func(policy v1alpha1.PolicyRef, action string, reason v1alpha1.Reason) report.Finding {
		return report.Finding{Policy: policy, Trigger: object, Downstream: object, Action: action, Reason: reason}
	}
	cleanup := func(phase v1alpha1.Phase, reason v1alpha1.Reason) *v1alpha1.Cleanup {
		return &v1alpha1.Cleanup{Spec: v1alpha1.CleanupSpec{Policy: p, Trigger: object}, Status: v1alpha1.CleanupStatus{Phase: phase, Reason: reason}}
	}
	status := report.Status{
		Policies: []report.Policy{
			{Name: "p", MissingPermissions: []report.Permission{{Group: "apps", Resource: "deployments", Verbs: []string{"list", "delete", "list"}}}},
			{Namespace: "team", Name: "p", Errors: []string{"one", "two"}, Synchronized: true, Drift: "off", Unwatched: []report.Unwatched{{Resource: "secrets"}}},
		},
		Sweep: report.Sweep{
			FinishedAt: time.UnixMilli(1_700_000_000_500), Seconds: 0.25, Downstreams: 7,
			Orphans: []report.Finding{
				finding(p, "delete", v1alpha1.Surplus), finding(p, "delete", v1alpha1.TriggerGone), finding(namespaced, "keep", v1alpha1.CleanupOff),
			},
			Drifted:   []report.Finding{finding(p, "report", v1alpha1.ReportOnly), finding(p, "report", v1alpha1.ReportOnly), finding(p, "hold", v1alpha1.RandomValue)},
			Undecided: []report.Finding{finding(p, "keep", v1alpha1.VerdictUnknown)},
			Gaps:      report.Gaps{Missing: []report.Finding{finding(p, report.None, v1alpha1.SourceMissing)}},
			Unseen:    []report.Unseen{{Needed: true}, {}},
		},
		Health: report.Health{Connected: true, Leader: "other", AsOf: time.Unix(1_700_000_002, 0)},
	}
	got := scrape(t, stateOf(&status, true,
		cleanup(v1alpha1.Held, v1alpha1.OverBudget), cleanup(v1alpha1.Held, v1alpha1.OverBudget),
		cleanup(v1alpha1.Failed, v1alpha1.DeleteRefused), cleanup(v1alpha1.Done, ""), cleanup(v1alpha1.Pending, "")))
	want := map[string]float64{
		"orphans delete p":                              2,
		"drifted p ReportOnly":                          2,
		"drifted p RandomValue":                         1,
		"contents_uncompared team/p":                    1,
		"unwatched_lookups team/p secrets":              1,
		"orphans keep team/p":                           1,
		"undecided_downstreams p VerdictUnknown":        1,
		"cleanups_held p OverBudget":                    2,
		"cleanups_failed p DeleteRefused":               1,
		"policy_errors p":                               0,
		"policy_errors team/p":                          2,
		"missing_permissions apps p deployments delete": 1,
		"missing_permissions apps p deployments list":   1,
		"last_sweep_timestamp_seconds":                  1_700_000_000.5,
		"last_sweep_duration_seconds":                   0.25,
		"cleanups_stalled p ":                           1,
		"downstreams":                                   7,
		"leader":                                        1,
		"missing p SourceMissing":                       1,
		"connected":                                     1,
		"synced":                                        0,
		"has_leader":                                    1,
		"findings_timestamp_seconds":                    1_700_000_002,
		"unseen_resources":                              1,
	}
	notCurrent(want)
	for _, list := range []string{"orphans", "drifted", "missing", "unadopted", "leftovers"} {
		want["unchecked "+list+" Unlisted"] = 1
	}
	for _, series := range []string{"orphans Undecided", "drifted Undecided", "drifted Uncompared", "leftovers Unsearched"} {
		want["unchecked "+series] = 1
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestGaugesForgetWhatIsOver(t *testing.T) {
	status := report.Status{Policies: []report.Policy{{Name: "p"}}, Sweep: report.Sweep{Orphans: []report.Finding{{Action: "hold"}}}}
	state := stateOf(&status, false)
	scrape(t, state)
	status = report.Status{}
	want := map[string]float64{
		"last_sweep_timestamp_seconds": 0, "last_sweep_duration_seconds": 0, "downstreams": 0, "leader": 0,
		"connected": 0, "synced": 0, "has_leader": 0, "findings_timestamp_seconds": 0, "unseen_resources": 0,
	}
	notCurrent(want)
	if diff := cmp.Diff(want, scrape(t, state)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func notCurrent(want map[string]float64) {
	for _, list := range []string{"orphans", "drifted", "missing", "unadopted", "leftovers"} {
		want["unchecked "+list+" NotCurrent"] = 1
	}
}
