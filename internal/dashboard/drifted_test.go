package dashboard

import (
	"strings"
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const markedField = "data[\"<b>`x`\"]"

func driftRecord(name string, phase v1alpha1.Phase, reason v1alpha1.Reason) *v1alpha1.Cleanup {
	c := record(name, "p", time.Minute, phase, reason)
	c.Spec.Reason, c.Status.Downstreams[0].Fields = v1alpha1.DownstreamDrifted, []string{markedField}
	if phase == v1alpha1.Done {
		c.Status.Downstreams[0].Outcome = v1alpha1.OutcomeRestored
	}
	return c
}

func lacks(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, u := range unwanted {
		if strings.Contains(text, u) {
			t.Errorf("the page says %q: %s", u, text)
		}
	}
}

func TestEachDriftedRowHasItsCommand(t *testing.T) {
	source := only(driftRecord("held", v1alpha1.Held, v1alpha1.ReplacedOnApproval))
	source.status.Sweep.Drifted = []report.Finding{
		finding("a", "p", "repair", v1alpha1.Drifted), finding("b", "p", "report", v1alpha1.ReportOnly), finding("ns-held", "p", "hold", v1alpha1.ReplacedOnApproval),
	}
	source.status.Sweep.Drifted[1].Fields = []string{markedField}
	var commands []string
	for _, row := range getJSON[drifted](t, source.handler(), "/drifted").Items {
		commands = append(commands, row.Command)
	}
	want := []string{"gpol-reaper approve held -n reaper --shown " + digestOf("held"), "gpol-reaper repair --policy p -n b --reaper-namespace reaper", "gpol-reaper repair --policy p -n a --reaper-namespace reaper"}
	if got := strings.Join(commands, "; "); got != strings.Join(want, "; ") {
		t.Errorf("the commands are %s", got)
	}
	says(t, source, "/drifted", append(want, "gpol-reaper diff --policy p -n a", "gpol-reaper diff --policy p -n ns-held", markedField, "Approving deletes 1 drifted object")...)
	for _, query := range []string{"q=%3Cb%3E", "action=report"} {
		if found := getJSON[drifted](t, source.handler(), "/drifted?"+query); found.Total != 1 || found.Items[0].Fields[0] != markedField {
			t.Errorf("%s finds %+v", query, found.Items)
		}
	}
	source.status.Health.Leader = ""
	lacks(t, says(t, source, "/drifted", "No replica leads"), "gpol-reaper approve")
}

func TestNoAllClearWhileDriftedOrUncompared(t *testing.T) {
	source := only()
	source.status.Policies = []report.Policy{{Name: "p", Synchronized: true, Drift: "repair"}, {Name: "unsynchronized", Drift: "off"}}
	lacks(t, says(t, source, "/", "Drifted 0"), "Needs attention", "not compared")
	says(t, source, "/drifted", "No drift")

	source.status.Policies[0].Drift = "off"
	says(t, source, "/", "Drifted ? not compared under 1 policy", "Contents are not compared under policy p,")
	lacks(t, says(t, source, "/drifted", "Contents are not compared under policy p,"), "No drift")

	source.status.Sweep.Drifted = []report.Finding{finding("a", "q", "repair", v1alpha1.Drifted)}
	says(t, source, "/", "Drifted 1 not compared", "Needs attention", "1 object differs")
}

func TestARecordOfDriftSaysWhatHappened(t *testing.T) {
	for reason, tally := range map[v1alpha1.Reason]string{v1alpha1.Repaired: "1 repaired", v1alpha1.Replaced: "1 replaced", v1alpha1.InSync: "1 in sync"} {
		source := only(driftRecord("r", v1alpha1.Done, reason), record("orphan", "p", time.Minute, v1alpha1.Done, ""))
		lacks(t, says(t, source, "/cleanups?reason=DownstreamDrifted", tally+" "+string(reason)), "ns-orphan")
		lacks(t, says(t, source, "/cleanups/r", "drifted "+string(reason), "differed in "+markedField, "gpol-reaper diff --policy p -n ns-r"), "Restored", "deletes nothing")
		if totals := getJSON[overview](t, source.handler(), "/overview").History.Totals; totals[string(reason)] != 1 || len(totals) != 2 {
			t.Errorf("%s is counted as %v", reason, totals)
		}
	}
}

func TestAnApprovalOfDriftSaysWhatItDoes(t *testing.T) {
	lacks(t, says(t, only(driftRecord("r", v1alpha1.Held, v1alpha1.ProtectedKind)), "/cleanups/r", "Approving deletes 1 drifted object", "a volume's data", "gpol-reaper approve r"),
		"If they should go", "gpol-reaper keep")
	lacks(t, says(t, only(driftRecord("r", v1alpha1.Held, v1alpha1.RandomValue)), "/cleanups/r", "Approving has Kyverno update 1 drifted object"), "Approving deletes")

	// An approval of a whole policy's orphans releases its drift too.
	source := only(driftRecord("volume", v1alpha1.Held, v1alpha1.ProtectedKind))
	for _, name := range []string{"a", "b", "c", "d"} {
		source.cleanups = append(source.cleanups, record(name, "p", time.Hour, v1alpha1.Held, v1alpha1.ProtectedKind))
	}
	says(t, source, "/", "gpol-reaper approve volume", "gpol-reaper approve --policy p", "It also deletes 4 orphans.")
}

func TestAnUnwatchedLookupIsNoFailure(t *testing.T) {
	source := only()
	source.status.Policies = []report.Policy{{Name: "p", Cleaning: report.Automatic, Unwatched: []report.Unwatched{
		{Resource: "secrets", Error: "forbidden", Needs: report.Permission{Resource: "secrets", Verbs: []string{"list", "watch"}}},
	}}}
	says(t, source, "/policies", "Cleaned automatically", "only the next sweep", `- {apiGroups: [""], resources: ["secrets"], verbs: [list, watch]}`)
	lacks(t, says(t, source, "/", "Some lookups are not watched under policy p,"), "Needs attention")
}
