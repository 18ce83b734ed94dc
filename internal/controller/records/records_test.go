package records_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/clock"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
)

func TestNameIsValidForAnyPolicyLabel(t *testing.T) {
	for _, policy := range []string{"p", "", "A_b.c", "--", "é", strings.Repeat("long.", 50)} {
		name := records.Name(policy, "uid", "7")
		if problems := validation.IsDNS1123Label(name); len(problems) > 0 || name == records.Name(policy, "uid7") {
			t.Errorf("%q gives %q: %v", policy, name, problems)
		}
	}
}

// Replicas of two releases run side by side during an upgrade, and must agree.
func TestNameIsStable(t *testing.T) {
	if got, want := records.Name("p", "uid", "7"), "p-b3308fdb6f02"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestExpired(t *testing.T) {
	now := time.Now()
	record := func(name string, phase api.Phase, evidence api.Evidence, age time.Duration) *api.Cleanup {
		return &api.Cleanup{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.CleanupSpec{Evidence: evidence},
			Status: api.CleanupStatus{Phase: phase, FinishedAt: records.At(now.Add(-age)), LastAttemptAt: records.At(now.Add(-age))},
		}
	}
	all := []*api.Cleanup{
		record("held", api.Held, api.Witnessed, 100*time.Hour), record("failed", api.Failed, api.Witnessed, 100*time.Hour),
		record("ancient", api.Done, api.Witnessed, 100*time.Hour), record("budget", api.Done, api.Inferred, time.Minute),
		record("old", api.Done, api.Inferred, 2*time.Hour), record("new", api.Done, api.Witnessed, time.Minute),
		record("forged", api.Withdrawn, api.Reviewed, time.Second),
	}
	for count, want := range map[int][]string{3: {"ancient"}, 2: {"ancient", "forged"}, 1: {"ancient", "forged", "old"}} {
		var got []string
		for _, c := range (records.Retention{MaxAge: 24 * time.Hour, MaxCount: count}).Expired(all, now, nil) {
			got = append(got, c.Name)
		}
		if !slices.Equal(got, want) {
			t.Errorf("keeping %d: got %v, want %v", count, got, want)
		}
	}
}

func TestCommandsExpireByAgeAndCountButNotByTrigger(t *testing.T) {
	now := time.Now()
	var all []*api.Cleanup
	for hours := range 40 {
		// Without a status, as a command that died leaves it.
		all = append(all, &api.Cleanup{Spec: api.CleanupSpec{Reason: api.PruneCommand, Evidence: api.Commanded, ChangedAt: *records.At(now.Add(-time.Duration(hours) * time.Hour))}})
	}
	for retention, want := range map[records.Retention]int{
		{MaxAge: 100 * time.Hour, MaxCount: 100}: 0, {MaxAge: 30 * time.Hour, MaxCount: 100}: 10, {MaxAge: 100 * time.Hour, MaxCount: 35}: 5,
	} {
		if got := len(retention.Expired(all, now.Add(time.Minute), nil)); got != want {
			t.Errorf("%+v: %d expire, want %d", retention, got, want)
		}
	}
}

func TestTimelineIsBounded(t *testing.T) {
	d := records.NewStore(nil, nil, clock.RealClock{}, nil).Edit(&api.Cleanup{})
	for i := range 1000 {
		d.Note("%d %s", i, strings.Repeat("x", 10_000))
	}
	steps := d.Status.Timeline
	if first, last := steps[0].Message, steps[len(steps)-1].Message; len(steps) > 40 || len(last) > 500 || !strings.HasPrefix(first, "0 ") || !strings.HasPrefix(last, "999 ") {
		t.Errorf("got %d steps, from %.5q to %.5q (%d bytes)", len(steps), first, last, len(last))
	}
}
