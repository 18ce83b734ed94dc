package dashboard

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func TestOverviewCounts(t *testing.T) {
	got := getJSON[overview](t, sample().handler(), "/overview")
	if diff := cmp.Diff(counts{Failed: 1, Held: 1, Deleted: 2, Orphans: 2, KeptOrphans: 1, Undecided: 1, Downstreams: 40, Policies: 3}, got.Counts); diff != "" {
		t.Errorf("counts (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(map[string]int{"Done": 2, "Repaired": 1, "Held": 1, "Failed": 1, "Withdrawn": 1, "Pending": 1}, got.History.Totals); diff != "" {
		t.Errorf("history (-want +got):\n%s", diff)
	}
	if len(got.TroubledPolicies.Items) != 1 || len(got.Unseen.Items) != 1 || got.Unseen.Items[0].Resource != "secrets" {
		t.Errorf("troubled policies %v, unseen %v", got.TroubledPolicies, got.Unseen)
	}
}

func TestAttentionPutsFailuresFirstWithTheirCommands(t *testing.T) {
	source := sample()
	add := func(name, policy string, minutes int, phase v1alpha1.Phase, reason v1alpha1.Reason) {
		source.cleanups = append(source.cleanups, record(name, policy, time.Duration(minutes)*time.Minute, phase, reason))
	}
	add("held-too", "quota", 10, v1alpha1.Held, v1alpha1.ProtectedKind)
	for i := range maxNamed + 1 {
		add(fmt.Sprint("mass", i), "pull", 11, v1alpha1.Held, v1alpha1.OverBudget)
	}
	add("observed", "pull", 12, v1alpha1.Held, v1alpha1.ObserveMode)
	add("refused", "pull", 13, v1alpha1.Failed, v1alpha1.DeleteRefused)
	add("stuck", "pull", 14, v1alpha1.Failed, v1alpha1.ForeignFinalizer)
	add("cut-off", "pull", 15, v1alpha1.Held, v1alpha1.MissingKey)

	attention := getJSON[overview](t, source.handler(), "/overview").Attention
	var got []string
	for _, group := range attention.Items {
		got = append(got, fmt.Sprintf("%d %s: %s %s", group.Count, group.Newest.PhaseReason, group.Remedy.Command, group.Remedy.Rules))
	}
	want := []string{
		`1 PermissionDenied: kubectl apply -f gpol-reaper-rbac.yaml [{apiGroups: [""], resources: ["configmaps"], verbs: [delete]}]`,
		"1 DeleteRefused: kubectl delete --dry-run=server configmap/settings -n ns-refused []",
		"1 ForeignFinalizer: kubectl get -o 'jsonpath={.metadata.finalizers}' configmap/settings -n ns-stuck []",
		"2 ProtectedKind: gpol-reaper approve held held-too -n reaper --shown " + digestOf("held", "held-too") + " []",
		"4 OverBudget: gpol-reaper approve --policy pull -n reaper --shown " + digestOf("mass0", "mass1", "mass2", "mass3", "cut-off") + " []",
		"1 ObserveMode:  []",
	}
	// The rest are one hold and the sample's two stalled Cleanups.
	if diff := cmp.Diff(want, got); diff != "" || attention.More != 3 {
		t.Errorf("%d more (-want +got):\n%s", attention.More, diff)
	}
}

func TestAFailedCleanupsRemedyNamesItsReason(t *testing.T) {
	source := only(record("refused", "pull", 0, v1alpha1.Failed, v1alpha1.DeleteRefused))
	if got := getJSON[overview](t, source.handler(), "/overview").Attention.Items[0].Remedy; len(got.Reasons) != 1 || got.Reasons[0].Reason != v1alpha1.DeleteRefused {
		t.Errorf("got %+v", got)
	}
}

func TestAttentionShowsWhatHasStalled(t *testing.T) {
	source := fixed{cleanups: []*v1alpha1.Cleanup{
		record("fresh", "pull", 0, v1alpha1.Pending, ""),
		record("stalled", "quota", 2*v1alpha1.StallAfter, v1alpha1.Pending, ""),
	}}
	if got := getJSON[overview](t, source.handler(), "/overview").Attention.Items; len(got) != 1 || got[0].Newest.Name != "stalled" {
		t.Errorf("attention: %+v", got)
	}
}

func TestFailedAndHeldAtOnceGetsBothRemedies(t *testing.T) {
	c := record("both", "pull", 0, v1alpha1.Failed, v1alpha1.DeleteRefused)
	c.Status.Downstreams = append(c.Status.Downstreams, v1alpha1.DownstreamStatus{ObjectRef: configMap("ns-other"), Outcome: v1alpha1.OutcomeHeld})
	got := getJSON[detail](t, only(c).handler(), "/cleanups/both").Remedies
	if len(got) != 2 || got[1].Command != "gpol-reaper approve both -n reaper --shown "+digestOf("other") {
		t.Errorf("remedies: %v", got)
	}
}

func TestHistoryPicksARangeAndBuckets(t *testing.T) {
	now := time.Date(2026, 1, 10, 12, 0, 30, 0, time.UTC)
	for _, c := range []struct {
		age         time.Duration
		asked, want string
	}{
		{-time.Hour, "", "1h [59]"},
		{time.Minute, "", "1h [58]"},
		{59*time.Minute + 30*time.Second, "", "1h [0]"},
		{time.Hour, "", "24h [45]"},
		{time.Hour, "1h", "1h []"},
		{48 * time.Hour, "", "7d [29]"},
		{1000 * time.Hour, "", "7d []"},
	} {
		cleanup := record("c", "p", 0, v1alpha1.Done, "")
		cleanup.Spec.ChangedAt.Time = now.Add(-c.age)
		h := newHistory([]*v1alpha1.Cleanup{cleanup}, c.asked, now)
		var filled []int
		for i, b := range h.Buckets {
			if b.Counts["Done"] == 1 {
				filled = append(filled, i)
			}
		}
		if got := fmt.Sprint(h.Range, " ", filled); got != c.want {
			t.Errorf("age %s, range %q: got %s, want %s", c.age, c.asked, got, c.want)
		}
	}
}

func TestChartStacksUnderARoundTop(t *testing.T) {
	c := history{Buckets: []bucket{{}, {Counts: map[string]int{"Failed": 10, "Done": 20}}}}.Chart()
	var got []string
	for _, b := range c.Bars {
		got = append(got, fmt.Sprint(b.Outcome, " ", b.X, " ", b.Y, " ", b.Height))
	}
	if diff := cmp.Diff([]string{"Done 55.000% 50.000% 50.000%", "Failed 55.000% 25.000% 25.000%"}, got); diff != "" || c.Top != 40 {
		t.Errorf("top %d (-want +got):\n%s", c.Top, diff)
	}
}
