package history

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

func day(n int) time.Time { return time.Date(2026, 12, n, 0, 0, 0, 0, time.UTC) }

// record is about one ConfigMap in the namespace "a". It began on day 1, and ended on the given one.
func record(name string, ended int, cause api.Cause, phase api.Phase, d api.DownstreamStatus) *api.Cleanup {
	d.ObjectRef = api.ObjectRef{APIVersion: "v1", Kind: "ConfigMap", Namespace: "a", Name: name, UID: types.UID(name)}
	c := &api.Cleanup{
		Spec: api.CleanupSpec{
			Policy: api.PolicyRef{Name: "p"}, Trigger: api.ObjectRef{APIVersion: "v1", Kind: "Namespace", Name: "owner"},
			Reason: cause, Evidence: api.Witnessed, ChangedAt: *records.At(day(1)), ChangedBy: "bob",
		},
		Status: api.CleanupStatus{Phase: phase, Downstreams: []api.DownstreamStatus{d}},
	}
	if c.Name = fmt.Sprint(name, ended); ended > 0 {
		c.Status.FinishedAt = records.At(day(ended))
	}
	return c
}

func sample() []*api.Cleanup {
	at := func(n int) *metav1.MicroTime { return records.At(day(n)) }
	approved := record("ours", 5, api.MatchLost, api.Done, api.DownstreamStatus{Outcome: api.OutcomeDeleted, DeletedAt: at(3), GoneAt: at(4)})
	approved.Status.Approvals = []api.Approval{{By: "carol", UIDs: []types.UID{"ours"}}}
	return []*api.Cleanup{
		record("ours", 6, api.MatchLost, api.Done, api.DownstreamStatus{Outcome: api.OutcomeGone, GoneAt: at(2)}), approved,
		record("theirs", 7, api.KyvernoDeletion, api.Done, api.DownstreamStatus{Outcome: api.OutcomeGone, GoneAt: at(7), Message: "Kyverno deleted it"}),
		record("back", 0, api.MatchLost, api.Failed, api.DownstreamStatus{Outcome: api.OutcomeFailed, DeletedAt: at(8)}),
		record("new", 10, api.DownstreamDrifted, api.Done, api.DownstreamStatus{Outcome: api.OutcomeRestored, Reason: api.Replaced, DeletedAt: at(9)}),
		record("mended", 11, api.DownstreamDrifted, api.Done, api.DownstreamStatus{Outcome: api.OutcomeRestored, Reason: api.Repaired}),
		record("left", 12, api.PruneCommand, api.Done, api.DownstreamStatus{Outcome: api.OutcomePruned, DeletedAt: at(12)}),
		record("by-itself", 11, api.DownstreamDrifted, api.Done, api.DownstreamStatus{Outcome: api.OutcomeRestored, Reason: api.InSync}),
		record("held", 0, api.MatchLost, api.Held, api.DownstreamStatus{Outcome: api.OutcomeHeld}),
		record("kept", 0, api.KeepRequested, api.Kept, api.DownstreamStatus{Outcome: api.OutcomeKept}),
	}
}

func TestEventsAreWhatHappenedAndWhen(t *testing.T) {
	all := []string{"4 deleted ours", "7 deleted theirs", "8 deleted back", "9 replaced new", "11 repaired mended", "12 pruned left"}
	for filter, want := range map[Filter][]string{
		{}: all, {Namespace: "a", Policy: "p"}: all, {Since: day(9)}: all[3:], {Namespace: "owner"}: all[:5], {Namespace: "b"}: nil, {Policy: "a/p"}: nil,
	} {
		var got []string
		for _, e := range Of(sample(), filter).Events {
			got = append(got, fmt.Sprint(e.Time.Day(), " ", e.Action, " ", e.Object.Name))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%+v: got %q, want %q", filter, got, want)
		}
	}
}

func TestItSaysWhatItDoesNotKnow(t *testing.T) {
	all := sample()
	for range records.MaxPerTrigger {
		all = append(all, record("flapping", 20, api.MatchLost, api.Withdrawn, api.DownstreamStatus{Outcome: api.OutcomeKept}))
	}
	var (
		page display.Page
		text strings.Builder
	)
	if Of(all, Filter{Since: day(2)}).Write(&page); page.Flush(&text) != nil {
		t.Fatal("the page was not written")
	}
	for _, want := range []string{
		"reach back to 2026-12-05T00:00:00Z, which is less than you asked for", "2 Cleanups have not ended", "1 trigger has 25 records",
		"approved by carol", "Kyverno deleted it", "but it came back",
	} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("want %q in:\n%s", want, &text)
		}
	}
}

func TestEndIsOnlyARemoval(t *testing.T) {
	for _, c := range sample()[4:7] {
		end := End(sample(), downstream.KeyOf(c.Status.Downstreams[0].ObjectRef))
		if (end != nil) != c.IsCommand() || (end != nil && end.Sentence() != "It was pruned at 2026-12-12T00:00:00Z by bob.") {
			t.Errorf("%s: got %+v", c.Name, end)
		}
	}
}
