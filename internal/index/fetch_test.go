package index_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func TestATenantsEditListsOnlyItsNamespace(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.accounts("a/x", 5)
		r.accounts("b/x", 5)
		r.start(kubetest.Policy{Name: "p", Namespace: "a"}, kubetest.Policy{Name: "q", Namespace: "b"}, kubetest.Policy{Name: "r"})
		r.same("the calls", r.Calls("", func() {
			r.Apply(kubetest.Policy{Name: "p", Namespace: "a", Condition: "true"}.Object())
			pass(time.Second)
		}), []string{"list serviceaccounts a/"})
		r.wantMatches("p", 5)
	})
}

func TestAQueueThatOverflowsLosesNothing(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		const n = 40
		r.accounts("a/x", n, "p=on")
		r.start(kubetest.Policy{Name: "p", Condition: kubetest.On("p") + " && " + lookup})
		lift := r.Hold(lookups)
		// Every worker waits, and the rest is more than the queue takes.
		r.accounts("b/busy", 8, "p=on")
		synctest.Wait()
		var want []string
		reads := r.Calls("(get|list) "+accounts, func() {
			for i := range n {
				r.Edit(accounts, fmt.Sprint("a/x", i), func(o *kubetest.Object) {
					o.SetLabels(nil)
					addBallast(o, 256)
				})
				want = append(want, fmt.Sprintf("MatchLost p a/x%d: p-x%[1]d", i))
			}
			synctest.Wait()
			lift()
			r.wantLost(want...)
		})
		if len(reads) == 0 {
			r.Error("no object was dropped and fetched again, so the queue did not overflow")
		}
		r.wantMatches("p", 8)
		r.wantUnknown("a/p-x0")
	})
}

func TestAListAheadOfTheWatchLeavesTheWitnessToTheWatch(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.accounts("a/x", 4, "p=on")
		r.start(kubetest.Policy{Name: "p", Condition: kubetest.On("p") + " && " + lookup})
		lift := r.Lag(accounts)
		r.Label(accounts, "a/x0", "p")
		r.Delete(accounts, "a/x1")
		r.Label(accounts, "a/x2", "colour=red")
		r.Lag("secrets")
		r.Label("secrets", "a/switch", "state=off")
		r.Refresh()
		r.wantLost()
		r.wantMatches("p", 3)
		lift()
		r.wantLost("MatchLost p a/x0: p-x0", "TriggerDeleted p a/x1: p-x1")
		r.wantMatches("p", 0)
		r.wantSettled()
	})
}

func TestAListBehindTheWatchUndoesNothing(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.accounts("a/x", 4, "p=on")
		r.account("a/joins")
		r.start(kubetest.Policy{Name: "p", Condition: kubetest.On("p") + " && " + lookup})
		lift := r.HoldAnswer("list " + accounts)
		r.Refresh()
		synctest.Wait()
		r.Label(accounts, "a/x0", "p")
		r.Delete(accounts, "a/x1")
		r.Label(accounts, "a/joins", "p=on")
		r.wantLost("MatchLost p a/x0: p-x0", "TriggerDeleted p a/x1: p-x1")
		lift()
		r.wantLost()
		r.wantClaims("a/p-x0")
		r.wantClaims("a/p-x1")
		r.wantClaims("a/p-joins", "p joins")
		r.wantSettled()
	})
}

func TestRescanListsOnlyTheKindThatFailed(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		left := kubetest.Downstream("a/left", "gone", r.account("a/x"))
		left.SetKind("Service")
		r.Apply(left)
		r.start()
		lift := r.Fail("list services", kubetest.ErrUnavailable)
		r.Fail("list secrets", kubetest.ErrForbidden)
		r.Scan(r.Context())
		rescan := func() []string { return r.Calls("list", func() { r.Rescan(r.Context()) }) }
		r.same("the lists", rescan(), []string{"list services metadata"})
		if _, complete := r.Generated(); complete || len(r.Unseen()) != 2 {
			r.Errorf("complete is %t, and unseen are %+v", complete, r.Unseen())
		}
		lift()
		rescan()
		r.wantSettled()
		if r.Downstream(keyOf("Service", "a/left")) == nil {
			r.Error("the downstream was not found")
		}
		r.same("the lists", rescan(), nil)
	})
}

func TestPoliciesThatWaitForLookupsKeepNoOtherFromItsTriggers(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		// More than a queue holds, so that each list waits for room.
		for i := range 20 {
			r.account(fmt.Sprint("a/x", i))
			r.Edit(accounts, fmt.Sprint("a/x", i), func(o *kubetest.Object) { addBallast(o, 256) })
		}
		r.start(kubetest.Policy{Name: "p"})
		defer r.Hold(lookups)()
		for i := range 4 {
			r.Apply(kubetest.Policy{Name: fmt.Sprint("slow", i), Condition: lookup}.Object())
			pass(100 * time.Millisecond)
		}
		r.Apply(kubetest.Policy{Name: "p", Condition: "true"}.Object())
		pass(2 * time.Second)
		r.wantMatches("p", 20)
	})
}

func TestARefreshMakesFewCallsAtOnceAndLeavesRoomForAChange(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.accounts("a/x", 20, "p=on")
		r.start(kubetest.Policy{Name: "p", Condition: kubetest.On("p") + " && " + lookup})
		defer r.Hold(lookups)()
		if calls := r.Calls(lookups, func() { r.Refresh(); synctest.Wait() }); len(calls) != 3 {
			r.Errorf("%d lookups are under way", len(calls))
		}
		if calls := r.Calls(lookups, func() { r.account("b/new", "p=on"); synctest.Wait() }); len(calls) == 0 {
			r.Error("a new trigger waits for the refresh")
		}
	})
}
