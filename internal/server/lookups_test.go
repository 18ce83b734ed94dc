package server

import (
	"fmt"
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

var switched = kubetest.Policy{Name: "p", Condition: kubetest.On("p") + " && " + lookup}

func TestOrphansOfAChangedLookupGoWithinSecondsAndUnderTheBudget(t *testing.T) {
	t.Parallel()
	for n, want := range map[int]struct {
		record string
		left   int
	}{10: {"Inferred Done TriggerUnmatched", 0}, 11: {"Inferred Held OverBudget", 11}} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.options.SweepInterval = time.Hour
				for i := range n {
					r.generated(fmt.Sprint("x", i), "p=on")
				}
				r.kyverno(r.obediently)
				r.start(switched)
				r.cluster.Label("secrets", "a/switch", "state=off")
				pass(8 * time.Second)
				r.wantRecords(times(n, want.record)...)
				r.wantCount(configMaps, want.left)
			})
		})
	}
}

func TestAFailedCallDoesNotLeaveAChangedLookupToTheSweep(t *testing.T) {
	t.Parallel()
	for _, call := range []string{"get " + accounts, "create cleanups"} {
		t.Run(call, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.options.SweepInterval = time.Hour
				r.generated("x", "p=on")
				r.kyverno(r.obediently)
				r.start(switched)
				r.cluster.Label("secrets", "a/switch", "state=off")
				pass(time.Second / 2)
				lift := r.cluster.Fail(call, kubetest.ErrForbidden)
				pass(8 * time.Second)
				r.wantCount(configMaps, 1)
				lift()
				pass(20 * time.Second)
				r.wantRecords("Inferred Done TriggerUnmatched")
			})
		})
	}
}

func TestALookedUpObjectThatIsBackAtOnceOrphansNothing(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.generated("x", "p=on")
		r.kyverno(r.obediently)
		r.start(switched)
		r.cluster.Label("secrets", "a/switch", "state=off")
		pass(2 * time.Second)
		r.cluster.Label("secrets", "a/switch", "state=on")
		pass(2 * sweepEvery)
		r.wantRecords()
	})
}

func TestALookupThatMayNotBeWatchedIsLeftToTwoSweeps(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.cluster.Fail("(list|watch) secrets", kubetest.ErrForbidden)
		r.generated("x", "p=on")
		r.kyverno(r.obediently)
		r.start(switched)
		r.cluster.Label("secrets", "a/switch", "state=off")
		pass(sweepEvery * 3 / 2)
		r.wantRecords()
		pass(sweepEvery)
		r.wantRecords("Inferred Done TriggerUnmatched")
	})
}
