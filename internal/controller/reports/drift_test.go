package reports

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func TestDriftIsOneResultThatOutlastsADoubt(t *testing.T) {
	run(t, func(r *rig) {
		drift := func(action string, reason api.Reason) func() {
			return func() {
				f := finding("a", "c", action, reason)
				f.Fields, f.Message = []string{"data.mode"}, "for operators"
				r.sweep.Drifted = []report.Finding{f}
			}
		}
		r.writes(soon, drift("repair", api.Drifted))
		ids := map[string]bool{}
		for i, step := range []struct {
			change     func()
			call, want string
		}{
			{drift("hold", api.RandomValue), "create", "drifted fail medium data.mode"},
			{drift("report", api.ChangedBack), "update", "drifted fail high data.mode"},
		} {
			r.writes(soon, step.change, step.call+" policyreports a")
			got := r.report(wg, "a").Results[0]
			ids[got.Properties["resultID"]] = true
			if line := fmt.Sprint(got.Rule, " ", got.Result, " ", got.Severity, " ", got.Properties["fields"]); line != step.want ||
				len(ids) != 1 || strings.Contains(got.Message, "orphan") || strings.Contains(got.Message, "for operators") {
				r.Errorf("step %d: %+v", i, got)
			}
		}
		r.writes(time.Minute, func() {
			r.sweep.Drifted, r.sweep.Undecided = nil, []report.Finding{finding("a", "c", "keep", api.ReadFailed)}
		})
		r.writes(soon, func() { r.sweep.Undecided = nil }, "delete policyreports a")
	})
}

func TestWhichFieldsATenantLearns(t *testing.T) {
	long := "data." + strings.Repeat("k", 200)
	for name, c := range map[string]struct {
		kind, namespace string
		fields          []string
		want            string
	}{
		"its own":           {"ConfigMap", "a", []string{"data.a", `data["b.c"]`}, `data.a, data["b.c"]`},
		"a Secret":          {"Secret", "a", []string{"data.a", `data["b.c"]`, "type"}, "data, type"},
		"cluster-scoped":    {"PersistentVolume", "", []string{"spec.other"}, ""},
		"another namespace": {"ConfigMap", "b", []string{"data.other"}, ""},
		"many and long":     {"ConfigMap", "a", []string{long, "b", "c", "d", "e", "other"}, long[:maxFieldLength] + ", b, c, d, e, and more"},
	} {
		got := resultOf("a", drifted, report.Finding{
			Trigger:    api.ObjectRef{APIVersion: "v1", Kind: "Namespace", Name: "a"},
			Downstream: api.ObjectRef{APIVersion: "v1", Kind: c.kind, Namespace: c.namespace, Name: "x"},
			Action:     "report", Reason: api.ReportOnly, Fields: c.fields,
		})
		if got.Properties["fields"] != c.want || !strings.Contains(got.Message, c.want) || strings.Contains(got.Message, "other") {
			t.Errorf("%s: got %+v, want the fields %q", name, got, c.want)
		}
	}
}
