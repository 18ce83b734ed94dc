package index_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// slowForSome waits for a lookup only if the trigger has the label slow=on.
var slowForSome = kubetest.On("p") + " && (!(" + kubetest.On("slow") + ") || " + lookup + ")"

// addBallast makes a trigger take about so many KiB of a queue's room. Maps take much memory, and little JSON to parse.
func addBallast(o *kubetest.Object, kib int) {
	const bytesPerMap = 288
	o.Object["secrets"] = slices.Repeat([]any{map[string]any{}}, kib<<10/bytesPerMap)
}

func (r *rig) ballast(key string) {
	r.Edit(accounts, key, func(o *kubetest.Object) { addBallast(o, 256) })
}

func TestATenantsSlowTriggersDelayNoOtherTenant(t *testing.T) {
	t.Parallel()
	for name, revoke := range map[string]func(*rig){
		"a label goes":               func(r *rig) { r.Label(accounts, "b/x", "p") },
		"the namespace's label goes": func(r *rig) { r.Label("namespaces", "b", "opted") },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.account("b/x", "p=on")
				r.start(kubetest.Policy{Name: "p", Condition: slowForSome, Constraints: optedIn, Names: "'same'"})
				lift := r.Hold(lookups)
				// More than there are workers, and more than the queue has room for.
				for i := range 60 {
					r.account(fmt.Sprint("a/slow", i), "p=on", "slow=on")
					r.ballast(fmt.Sprint("a/slow", i))
				}
				pass(time.Second)
				revoke(r)
				r.wantLost("MatchLost p b/x: same")
				r.wantUnknown("b/same")
				r.wantUnknown("a/same", "p")
				lift()
				r.wantSettled()
				r.wantMatches("p", 60)
			})
		})
	}
}

func TestAPolicyEditWaitsForNoOtherTenant(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		for i := range 20 {
			r.account(fmt.Sprint("a/slow", i), "p=on", "slow=on")
			r.ballast(fmt.Sprint("a/slow", i))
		}
		r.accounts("b/x", 3, "p=on")
		r.start(kubetest.Policy{Name: "p", Names: "'same'"})
		lift := r.Hold(lookups)
		r.Apply(kubetest.Policy{Name: "p", Condition: slowForSome, Names: "'same'"}.Object())
		pass(time.Second)
		r.wantMatches("p", 3)
		r.wantUnknown("b/same")
		r.wantUnknown("a/same", "p")
		lift()
		r.wantSettled()
		r.wantMatches("p", 23)
	})
}

// A trigger in a namespace that the watch has not shown makes even the queue without lookups wait for a read.
func TestTheSharedQueueServesOthersDuringASlowTurn(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.account("b/x", "p=on")
		r.start(kubetest.Policy{Name: "p"})
		defer r.Lag("namespaces")()
		defer r.Hold("get namespaces")()
		for _, namespace := range []string{"c", "d", "e"} {
			r.Apply(kubetest.Plain("Namespace", namespace))
			r.accounts(namespace+"/x", 50, "p=on")
		}
		r.Label(accounts, "b/x", "p")
		r.wantLost()
		pass(time.Second)
		r.wantLost("MatchLost p b/x: p-x")
		r.wantUnknown("b/p-x")
	})
}

func TestATriggerThatMayGenerateAnywhereIsWaitedFor(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.start(kubetest.Policy{Name: "p", Condition: slowForSome, Into: "object.metadata.labels.into"})
		defer r.Hold(lookups)()
		r.account("a/x", "p=on", "slow=on", "into=b")
		pass(time.Second)
		r.wantUnknown("b/p-x", "p")
		r.wantUnknown("b/p-y")
	})
}

func TestATriggerOverALimitMayShareOnlyWhatItCouldGenerate(t *testing.T) {
	t.Parallel()
	// CEL charges for a search by the length of the text.
	runaway := "{'k': string(lists.range(2000).all(i, !'" + strings.Repeat("x", 10_000) + "'.contains('yz')))}"
	for name, c := range map[string]struct {
		policy kubetest.Policy
		want   []string
	}{
		"beside it":       {kubetest.Policy{Names: "object.metadata.labels.name"}, []string{"a/of-a", "a/of-b"}},
		"named after it":  {kubetest.Policy{Names: "'of-' + object.metadata.namespace", Into: "'shared'"}, []string{"shared/of-a"}},
		"anywhere at all": {kubetest.Policy{Names: "'of-b'", Into: "object.metadata.labels.name"}, []string{"a/of-b", "b/of-b", "shared/of-b"}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.account("a/x", "p=on", "name=x")
				c.policy.Name, c.policy.Data = "p", runaway
				r.start(c.policy)
				var got []string
				for _, key := range strings.Fields("a/of-a a/of-b b/of-b shared/of-a shared/of-b") {
					if r.PossibleSharer(&downstream.Object{Key: keyOf("ConfigMap", key)}, func(*index.Entry) bool { return false }) != nil {
						got = append(got, key)
					}
				}
				r.same("the objects that it may share", got, c.want)
			})
		})
	}
}

func TestADeletionWaitsForNoLookupOfATenantThatCouldNotWantTheObject(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.account("a/x")
		r.start(kubetest.Policy{Name: "p", Condition: "!(" + lookup + ")", Into: "'shared'", Names: "'of-' + object.metadata.namespace"})
		for key, want := range map[string]bool{"shared/of-a": true, "shared/of-b": false} {
			orphan := index.Orphan{Key: keyOf("ConfigMap", key), Ignores: func(*cel.Policy, v1alpha1.ObjectRef) bool { return false }}
			if waited, _ := r.Recheck(r.Context(), []index.Orphan{orphan}); waited != want {
				r.Errorf("%s: waited is %t", key, waited)
			}
		}
	})
}

// However lanes slow down, overflow and empty, no turn is lost.
func TestRandomLoadsSettle(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		inBubble(t, func(r *rig) {
			random, on := rand.New(rand.NewPCG(seed, 0)), map[string]bool{}
			for i := range 12 {
				r.Apply(kubetest.Plain("Namespace", fmt.Sprint("n", i), "opted=in"))
			}
			r.start(kubetest.Policy{Name: "p", Condition: slowForSome})
			lift := r.Hold(lookups)
			for range 300 {
				key := fmt.Sprintf("n%d/x%d", random.IntN(1+random.IntN(12)), random.IntN(20))
				switch random.IntN(40) {
				case 0:
					lift()
					pass(time.Millisecond)
					lift = r.Hold(lookups)
				case 1:
					r.Refresh()
				case 2, 3:
					pass(150 * time.Millisecond)
				case 4, 5, 6:
					if _, exists := on[key]; exists {
						r.Delete(accounts, key)
						delete(on, key)
					}
				default:
					on[key] = random.IntN(4) > 0
					o := kubetest.Plain("ServiceAccount", key, "p="+map[bool]string{true: "on", false: "off"}[on[key]], "slow=on")
					addBallast(o, 128*random.IntN(2))
					r.Apply(o)
				}
			}
			lift()
			r.wantSettled()
			maps.DeleteFunc(on, func(_ string, matches bool) bool { return !matches })
			r.wantMatches("p", len(on))
		})
	}
}
