package dashboard

import (
	"slices"
	"strings"
	"testing"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func TestAListIsClearOnlyIfAllOfItWasChecked(t *testing.T) {
	const all = "orphans drifted missing unadopted leftovers"
	for name, c := range map[string]struct {
		status report.Status
		lists  string
	}{
		"nothing":                {},
		"a broken policy":        {report.Status{Sweep: report.Sweep{Broken: []string{"p"}}}, "orphans drifted missing unadopted"},
		"a new policy":           {report.Status{Sweep: report.Sweep{Evaluating: []string{"p"}}}, all},
		"a needed resource":      {report.Status{Sweep: report.Sweep{Unseen: []report.Unseen{{Resource: "secrets", Needed: true}}}}, all},
		"another resource":       {report.Status{Sweep: report.Sweep{Unseen: []report.Unseen{{Resource: "secrets"}}}}, "leftovers"},
		"a search":               {report.Status{Sweep: report.Sweep{Searching: true}}, "leftovers"},
		"a ClusterPolicy":        {report.Status{Sweep: report.Sweep{ClusterPolicies: []string{"old"}}}, "orphans drifted missing"},
		"unread ClusterPolicies": {report.Status{Sweep: report.Sweep{Unseen: []report.Unseen{{Legacy: true}}}}, "orphans drifted missing leftovers"},
		"drift off":              {report.Status{Policies: []report.Policy{{Name: "p", Synchronized: true, Drift: "off"}}}, "drifted"},
		"an undecided object":    {report.Status{Sweep: report.Sweep{Undecided: []report.Finding{finding("a", "p", "keep", v1alpha1.VerdictUnknown)}}}, "orphans drifted"},
		"a failing trigger":      {report.Status{Sweep: report.Sweep{Gaps: report.Gaps{Unevaluated: []report.Finding{{}}}}}, "missing unadopted"},
	} {
		c.status.Health = healthy
		h := fixed{status: c.status}.handler()
		body := func(path string) string { return get(h, path).Body.String() }
		for list, signs := range map[string][2]string{
			"orphans": {"<h2>No orphans", "Orphans 0"}, "drifted": {"<h2>No drift", "Drifted 0"},
			"missing": {"<h2>None</h2>", "Missing 0"}, "unadopted": {"<h2>None</h2>", "Unadopted 0"}, "leftovers": {"<h2>None</h2>", "Left over 0"},
		} {
			want := !slices.Contains(strings.Fields(c.lists), list)
			if heading, count := strings.Contains(body("/"+list), signs[0]), strings.Contains(visible(body("/")+body("/missing")), signs[1]); heading != want || count != want {
				t.Errorf("with %s, %s is clear on its page: %t, and in its count: %t", name, list, heading, count)
			}
		}
	}
}

func TestWhatIsBeingDeletedIsNotCalledKept(t *testing.T) {
	source := only()
	source.status.Sweep.Orphans = []report.Finding{finding("a", "p", "keep", v1alpha1.Terminating)}
	source.status.Sweep.Orphans[0].Terminating = true
	if text := says(t, source, "/", "Being deleted 1 orphan waits for a finalizer"); strings.Contains(text, "will not be deleted") {
		t.Error(text)
	}
	says(t, source, "/orphans", "Being deleted")
}

func TestARecordClaimsOnlyWhatHappened(t *testing.T) {
	refused := record("refused", "p", 0, v1alpha1.Withdrawn, v1alpha1.NeverLanded)
	refused.Spec.Evidence = v1alpha1.Requested
	unknown := record("unknown", "p", 0, v1alpha1.Done, "")
	unknown.Status.Downstreams[0].Outcome, unknown.Status.Downstreams[0].Message = v1alpha1.OutcomeGone, "it is not known who removed it"
	back := record("back", "p", 0, v1alpha1.Done, v1alpha1.Restored)
	back.Spec.Reason, back.Status.Downstreams[0].Outcome = v1alpha1.DownstreamLost, v1alpha1.OutcomeRestored
	for name, texts := range map[string][2]string{
		"refused": {"What the update would change", "What changed"},
		"unknown": {"not known who removed it", "someone else"},
		"back":    {"lost a wanted downstream InSync", "Repaired"},
	} {
		if text := says(t, only(refused, unknown, back), "/cleanups/"+name, texts[0]); strings.Contains(text, texts[1]) {
			t.Errorf("%s says %q: %s", name, texts[1], text)
		}
	}
}
