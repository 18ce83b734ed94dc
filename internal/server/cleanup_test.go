package server

import (
	"slices"
	"testing"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func TestAWitnessedChangeIsCleanedUpWhateverKyvernoDoes(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		kyverno func(r *rig)
		deletes int
	}{
		"it deletes":      {func(r *rig) { r.kyverno(r.obediently) }, 0},
		"it does nothing": {func(r *rig) { r.kyverno(func(string, bool) {}) }, 1},
		"it is down":      {func(*rig) {}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.generated("x", "p=on")
				r.generated("y", "p=on")
				test.kyverno(r)
				r.start(kubetest.Policy{Name: "p"})
				deletes := r.cluster.Calls("delete "+configMaps, func() { r.revoke("x"); pass(10 * time.Second) })
				if left := r.cluster.Keys(configMaps); len(deletes) != test.deletes || !slices.Equal(left, []string{"a/p-y"}) {
					r.Errorf("after %q, %q are left", deletes, left)
				}
				r.wantRecords("Witnessed Done TriggerUnmatched")
				r.wantCount(requests, 0)
			})
		})
	}
}

func TestADeletingRequestIsTakenBackAtAnyDoubt(t *testing.T) {
	t.Parallel()
	for name, doubt := range map[string]func(r *rig){
		"the trigger matches again": func(r *rig) { r.cluster.Label(accounts, "a/x", "p=on") },
		"the triggers are unknown": func(r *rig) {
			r.cluster.Fail("list "+accounts, kubetest.ErrUnavailable)
			r.cluster.Expire(accounts, func() {})
		},
		"another policy is not ready": func(r *rig) {
			r.cluster.Hold("get secrets")
			r.cluster.Apply(kubetest.Policy{Name: "q", Condition: lookup, Names: "'p-x'"}.Object())
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.generated("x", "p=on")
				r.start(kubetest.Policy{Name: "p"})
				r.revoke("x")
				pass(time.Second)
				r.wantCount(requests, 1)
				doubt(r)
				pass(500 * time.Millisecond)
				r.wantCount(requests, 0)
				pass(time.Minute)
				r.wantCount(configMaps, 1)
			})
		})
	}
}

func TestAnObjectThatChangesAfterItWasJudgedIsJudgedAgain(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.generated("x", "p=on")
		r.kyverno(func(string, bool) {})
		r.start(kubetest.Policy{Name: "p"})
		r.cluster.Before("delete "+configMaps, func() error {
			r.cluster.Edit(configMaps, "a/p-x", func(o *kubetest.Object) { o.SetAnnotations(map[string]string{"gpol-reaper.io/cleanup": "off"}) })
			return nil
		})
		r.revoke("x")
		pass(10 * time.Second)
		r.wantRecords("Witnessed Withdrawn CleanupOff", "Witnessed Kept CleanupOff")
		r.wantCount(configMaps, 1)
	})
}

func TestASharedObjectGoesWithItsLastTrigger(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.generated("x", "p=on")
		r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/y", "q=on"))
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"}, kubetest.Policy{Name: "q", Names: "'p-x'"})
		r.revoke("x")
		pass(3 * sweepEvery)
		r.wantCount(configMaps, 1)
		r.cluster.Delete(accounts, "a/y")
		pass(5 * time.Second)
		r.wantCount(configMaps, 0)
	})
}

func TestAnObjectThatKyvernoKeepsPuttingBackIsDeletedEverLessOften(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		o := r.generated("x", "p=on")
		r.kyverno(func(string, bool) {})
		r.cluster.React(r.Context(), configMaps, func(_, after *kubetest.Object) {
			if after == nil {
				r.cluster.Apply(o)
			}
		})
		r.start(kubetest.Policy{Name: "p"})
		deletes := func(d time.Duration) int { return len(r.cluster.Calls("delete "+configMaps, func() { pass(d) })) }
		r.revoke("x")
		first := deletes(10 * time.Second)
		r.wantRecords("Witnessed Failed GateUnreachable")
		if next, last := deletes(5*time.Minute), deletes(5*time.Minute); first != 3 || next > 5 || last != 1 {
			r.Errorf("it was deleted %d times at once, and %d and %d times in five minutes each", first, next, last)
		}
		r.wantRecords("Witnessed Failed GateUnreachable")
	})
}

func TestACleanupThatCannotMoveEndsUpFailedOrStalledAndThenGoesOn(t *testing.T) {
	t.Parallel()
	for name, pattern := range map[string]string{
		"its trigger cannot be read": "get " + accounts,
		"its object cannot be read":  "get " + configMaps,
		"its delete fails":           "delete " + configMaps,
		"its status cannot be saved": "update cleanups/status",
		"a policy is never ready":    "list " + accounts,
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.generated("x", "p=on")
				for _, name := range []string{"u", "v", "w"} {
					r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/"+name))
				}
				r.kyverno(func(string, bool) {})
				r.start(kubetest.Policy{Name: "p"})
				lift := r.cluster.Fail(pattern, kubetest.ErrUnavailable)
				r.cluster.Apply(kubetest.Policy{Name: "q", Names: "'p-x'"}.Object())
				pass(time.Second)
				r.revoke("x")
				pass(api.StallAfter + sweepEvery)
				all := r.server.records.All()
				if len(all) != 1 || (all[0].Status.Phase != api.Failed && !all[0].Stalled(time.Now())) {
					r.Fatalf("the records are %+v", all)
				}
				r.wantCount(configMaps, 1)
				lift()
				pass(2 * sweepEvery)
				r.wantCount(configMaps, 0)
				r.wantRecords("Witnessed Done TriggerUnmatched")
			})
		})
	}
}

func TestTheDelayOutlastsARestartAndEndsOnTime(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.generated("x", "p=on")
		r.generated("undone", "p=on")
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p", Annotations: "gpol-reaper.io/delay: 100s"})
		r.revoke("x")
		r.revoke("undone")
		until := time.Now().Add(100 * time.Second)
		pass(40 * time.Second)
		r.wantRecords(times(2, "Witnessed Held Delayed")...)
		r.stop()
		r.start()
		r.cluster.Label(accounts, "a/undone", "p=on")
		pass(time.Until(until) - time.Millisecond)
		r.wantCount(configMaps, 2)
		pass(time.Second)
		r.wantCount(configMaps, 1)
		pass(5 * time.Second)
		r.wantRecords("Witnessed Done TriggerUnmatched", "Witnessed Withdrawn Wanted")
	})
}

func TestAFollowerDeletesOnlyOurRequestsThatWereNeverMarked(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		const ours = "app.kubernetes.io/managed-by=gpol-reaper"
		r.follow(kubetest.Policy{Name: "p"})
		r.cluster.Apply(kubetest.Plain("UpdateRequest", "kyverno/unmarked", ours))
		r.cluster.Apply(kubetest.Plain("UpdateRequest", "kyverno/marked", ours))
		r.cluster.Apply(kubetest.Plain("UpdateRequest", "kyverno/theirs"))
		pass(time.Second)
		r.cluster.Edit(requests, "kyverno/marked", func(o *kubetest.Object) { o.Object["status"] = map[string]any{"state": "Pending"} })
		r.wantCount(requests, 3)
		// Kyverno 1.20 would start it after five seconds.
		pass(3 * time.Second)
		if left := r.cluster.Keys(requests); !slices.Equal(left, []string{"kyverno/marked", "kyverno/theirs"}) {
			r.Errorf("%q are left", left)
		}
	})
}
