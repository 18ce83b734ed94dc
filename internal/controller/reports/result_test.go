package reports

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

func TestResultsAndSummary(t *testing.T) {
	run(t, func(r *rig) {
		r.writes(soon, func() {
			r.sweep.Orphans = append(holds("a"), finding("a", "kept", "keep", api.CleanupOff), finding("a", "stuck", "delete", api.TriggerGone))
			r.sweep.Missing = []report.Finding{finding("a", "m", report.Backfill, api.OlderThanPolicy)}
			r.sweep.Unadopted = []report.Finding{finding("a", "u", report.Adopt, api.Unlabelled)}
			r.cleanups = []*api.Cleanup{{Status: api.CleanupStatus{Downstreams: []api.DownstreamStatus{
				{ObjectRef: r.sweep.Orphans[2].Downstream, Outcome: api.OutcomeFailed, Reason: api.DeleteRefused},
			}}}}
		}, "create policyreports a")
		got := r.report(wg, "a")
		var lines []string
		for _, result := range got.Results {
			reason := api.Reason(result.Properties["reason"])
			lines = append(lines, fmt.Sprint(result.Resources[0].Name, " ", result.Rule, " ", result.Result, " ", result.Severity, " ", reason))
			if result.Source != Name || result.Policy != "p" || result.Timestamp.Seconds == 0 ||
				!strings.Contains(result.Message, remedies.Gloss(reason)+" To do: ") || !strings.Contains(result.Message, "the cluster's administrators") {
				r.Errorf("incomplete: %+v", result)
			}
		}
		const want = "stuck orphan fail high DeleteRefused; m missing fail medium OlderThanPolicy; c held fail medium ConfirmRequired; " +
			"u unadopted warn low Unlabelled; kept orphan skip info CleanupOff"
		if got := strings.Join(lines, "; "); got != want {
			r.Errorf("got  %s\nwant %s", got, want)
		}
		if !maps.Equal(got.Summary, map[string]int64{"pass": 0, "fail": 3, "warn": 1, "error": 0, "skip": 1}) {
			r.Errorf("summary: %v", got.Summary)
		}
	})
}

func TestNoOtherNamespaceIsNamed(t *testing.T) {
	ref := func(kind, namespace, name string) api.ObjectRef {
		return api.ObjectRef{APIVersion: "v1", Kind: kind, Namespace: namespace, Name: name}
	}
	own := ref("ServiceAccount", "a", "own")
	for name, c := range map[string]struct {
		trigger, downstream api.ObjectRef
		about               string
		reports             int
	}{
		"a trigger elsewhere":       {ref("Secret", "other", "other-s"), ref("ConfigMap", "a", "c"), "c", 1},
		"another Namespace":         {ref("Namespace", "", "other"), ref("ConfigMap", "a", "c"), "c", 1},
		"a cluster-scoped trigger":  {ref("Node", "", "other"), ref("ConfigMap", "a", "c"), "c", 1},
		"cluster-scoped downstream": {own, ref("PersistentVolume", "", "v"), "v", 1},
		"the same for a Namespace":  {ref("Namespace", "", "a"), ref("PersistentVolume", "", "v"), "v", 1},
		"a generated Namespace":     {own, ref("Namespace", "", "other"), "own", 2},
		"its namespace is missing":  {own, ref("ConfigMap", "other-gone", "other-c"), "own", 1},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				calls := r.set(soon, func() {
					r.inactive = []string{"other-gone"}
					r.sweep.Orphans = []report.Finding{{
						Policy: api.PolicyRef{Namespace: "other", Name: "other-p"}, Trigger: c.trigger, Downstream: c.downstream,
						Action: "hold", Reason: api.ConfirmRequired, Message: "Secret other/other-s wants it",
					}}
				})
				if n := strings.Count(fmt.Sprint(calls), "create"); n != c.reports {
					r.Errorf("%d reports, want %d", n, c.reports)
				}
				if text := fmt.Sprint(r.object(wg, "a")); strings.Contains(text, "other") || r.report(wg, "a").Results[0].Resources[0].Name != c.about {
					r.Errorf("want a result on %s, and nothing of the other namespace: %s", c.about, text)
				}
			})
		})
	}
}

func TestALargeReportIsCut(t *testing.T) {
	run(t, func(r *rig) {
		r.writes(underWay+soon, func() {
			for i := range maxResults + 50 {
				r.sweep.Orphans = append(r.sweep.Orphans, finding("a", fmt.Sprint(i), "delete", api.TriggerGone))
			}
		}, "create policyreports a")
		got := r.report(wg, "a")
		if last := got.Results[len(got.Results)-1]; len(got.Results) != maxResults+1 || !strings.Contains(last.Message, "leaves out 50") || got.Summary["fail"] != maxResults {
			r.Errorf("%d results, summary %v, the last is %+v", len(got.Results), got.Summary, last)
		}
		r.stop()
		r.start((*Writer).Run)
		r.writes(time.Hour, nothing)
	})
}

func TestResultIDsAreUniqueAndStable(t *testing.T) {
	run(t, func(r *rig) {
		ids := func() map[string]bool {
			all := map[string]bool{}
			for _, result := range append(r.report(wg, "a").Results, r.report(wg, "b").Results...) {
				all[result.Properties["resultID"]] = true
			}
			return all
		}
		find := func(action string, reason api.Reason) func() {
			return func() {
				r.sweep.Orphans = nil
				for i := range maxResults + 1 {
					r.sweep.Orphans = append(r.sweep.Orphans, finding("a", fmt.Sprint(i), action, reason), finding("b", fmt.Sprint(i), action, reason))
				}
			}
		}
		r.set(soon, find("hold", api.ConfirmRequired))
		first := ids()
		if len(first) != 2*(maxResults+1) || first[""] {
			r.Fatalf("%d ids for %d results", len(first), 2*(maxResults+1))
		}
		if calls := r.set(soon, find("keep", api.CleanupOff)); len(calls) != 2 || !maps.Equal(ids(), first) {
			r.Errorf("after %q, the ids are others", calls)
		}
	})
}

func TestAnEarlierReportGetsItsIDsAndKeepsItsTimes(t *testing.T) {
	run(t, func(r *rig) {
		r.writes(soon, func() { r.sweep.Orphans = holds("a") }, "create policyreports a")
		want := r.report(wg, "a").Results[0]
		r.stop()
		earlier := r.object(wg, "a")
		delete(earlier.Object["results"].([]any)[0].(map[string]any)["properties"].(map[string]any), "resultID")
		r.must(r.client.Tracker().Update(wg.Resource, earlier, "a"))
		r.writes(time.Hour, func() { r.start((*Writer).Run) }, "update policyreports a")
		if got := r.report(wg, "a").Results[0]; !maps.Equal(got.Properties, want.Properties) || got.Timestamp != want.Timestamp {
			r.Errorf("got %+v, want %+v", got, want)
		}
	})
}
