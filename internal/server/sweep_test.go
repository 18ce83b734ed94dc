package server

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func TestAnInferredOrphanGoesOnTheSecondSweep(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.orphans(3)
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"})
		pass(sweepEvery / 2)
		r.wantRecords()
		pass(sweepEvery)
		r.wantRecords(times(3, "Inferred Done TriggerUnmatched")...)
		r.wantCount(configMaps, 0)
	})
}

func TestWhatARelistShowsIsSubjectToTheBudget(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		const n = 11
		for i := range n {
			r.generated(fmt.Sprint("x", i), "p=on")
		}
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"})
		r.cluster.Expire(accounts, func() {
			for i := range n {
				r.revoke(fmt.Sprint("x", i))
			}
		})
		pass(4 * sweepEvery)
		r.wantRecords(times(n, "Inferred Held OverBudget")...)
		r.approve()
		pass(5 * time.Second)
		r.wantCount(configMaps, 0)
	})
}

func TestHeldRecordsCostNoCallsAndEndWithTheirCause(t *testing.T) {
	t.Parallel()
	const n = 5
	for name, test := range map[string]struct {
		end    func(r *rig)
		record string
		left   int
	}{
		"approved":           {(*rig).approve, "Inferred Done TriggerUnmatched", 0},
		"annotation removed": {func(r *rig) { r.cluster.Apply(kubetest.Policy{Name: "p"}.Object()) }, "Inferred Done TriggerUnmatched", 0},
		"wanted again":       {func(r *rig) { r.cluster.Apply(kubetest.Policy{Name: "p", Condition: "true"}.Object()) }, "Inferred Withdrawn Wanted", n},
		"policy deleted":     {func(r *rig) { r.cluster.Delete("generatingpolicies", "p") }, "Inferred Withdrawn PolicyGone", n},
		"deleted by hand": {func(r *rig) {
			for _, key := range r.cluster.Keys(configMaps) {
				r.cluster.Delete(configMaps, key)
			}
		}, "Inferred Done ", 0},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.kyverno(r.obediently)
				calls := func() int {
					return len(r.cluster.Calls("get|list|create|update|patch|delete", func() { pass(3 * sweepEvery) }))
				}
				r.start(kubetest.Policy{Name: "p", Annotations: "gpol-reaper.io/cleanup: confirm"})
				idle := calls()
				r.orphans(n)
				pass(3 * sweepEvery)
				r.wantRecords(times(n, "Inferred Held ConfirmRequired")...)
				if holding := calls(); holding != idle {
					r.Errorf("three sweeps make %d calls while records are held, and %d while none is", holding, idle)
				}
				test.end(r)
				pass(sweepEvery + 5*time.Second)
				r.wantRecords(times(n, test.record)...)
				r.wantCount(configMaps, test.left)
			})
		})
	}
}

func TestAHoldEndsWhenALookupWantsTheObjectAgain(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.orphans(1)
		r.cluster.Label("secrets", "a/switch", "state=off")
		r.start(kubetest.Policy{Name: "p", Condition: lookup, Annotations: "gpol-reaper.io/cleanup: confirm"})
		pass(3 * sweepEvery)
		r.wantRecords("Inferred Held ConfirmRequired")
		r.cluster.Label("secrets", "a/switch", "state")
		pass(sweepEvery + 5*time.Second)
		r.wantRecords("Inferred Withdrawn Wanted")
	})
}

func TestARestoredObjectIsHeldUnlessItsTriggerWasSeenToGo(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		for _, name := range []string{"early", "ordinary"} {
			r.generated(name, "p=on")
			r.cluster.Label(configMaps, "a/p-"+name, "velero.io/restore-name=monday")
		}
		r.cluster.Delete(accounts, "a/early")
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"})
		r.cluster.Delete(accounts, "a/ordinary")
		pass(3 * sweepEvery)
		r.wantRecords("Inferred Held UnprovenOrigin", "Witnessed Done TriggerGone")
		r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/early", "p=on"))
		pass(5 * time.Second)
		r.wantRecords("Inferred Withdrawn Wanted", "Witnessed Done TriggerGone")
		r.wantCount(configMaps, 1)
	})
}

func TestAKindThatKeepsFailingDoesNotBringTheScanForward(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.cluster.Fail("list services", kubetest.ErrUnavailable)
		r.start(kubetest.Policy{Name: "p"})
		lists := r.cluster.Calls("list .* metadata", func() { pass(2 * sweepEvery) })
		if !slices.Equal(lists, times(2, "list services metadata")) {
			r.Errorf("two sweeps make the calls %q", lists)
		}
	})
}
