package index_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// slowForSome waits for a lookup only if the trigger has the label slow=on.
var slowForSome = kubetest.On("p") + " && (!(" + kubetest.On("slow") + ") || " + lookup + ")"

func (r *rig) ballast(key string) {
	r.Edit(accounts, key, func(o *kubetest.Object) { o.SetAnnotations(map[string]string{"ballast": strings.Repeat("x", 256<<10)}) })
}

func TestATenantsSlowTriggersDelayNoOtherTenant(t *testing.T) {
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
				r.wantBlind("b/same")
				r.wantBlind("a/same", "p")
				lift()
				r.wantSettled()
				r.wantMatches("p", 60)
			})
		})
	}
}

func TestAPolicyEditWaitsForNoOtherTenant(t *testing.T) {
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
		r.wantBlind("b/same")
		r.wantBlind("a/same", "p")
		lift()
		r.wantSettled()
		r.wantMatches("p", 23)
	})
}

// A trigger in a namespace that the watch has not shown makes even the queue without lookups wait for a read.
func TestTheSharedQueueServesOthersDuringASlowTurn(t *testing.T) {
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
		r.wantBlind("b/p-x")
	})
}

func TestATriggerThatMayGenerateAnywhereIsWaitedFor(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.start(kubetest.Policy{Name: "p", Condition: slowForSome, Into: "object.metadata.labels.into"})
		defer r.Hold(lookups)()
		r.account("a/x", "p=on", "slow=on", "into=b")
		pass(time.Second)
		r.wantBlind("b/p-x", "p")
		r.wantBlind("b/p-y")
	})
}

func TestATriggerOverALimitMayShareOnlyWhatItCouldGenerate(t *testing.T) {
	const runaway = "{'k': string(lists.range(3000).all(a, lists.range(3000).all(b, a + b >= 0)))}"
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
