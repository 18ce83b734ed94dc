package index_test

import (
	"sync"
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

// recheck reports whether any trigger was evaluated again for a ConfigMap. The one named "own" has no say.
func (r *rig) recheck(key string) bool {
	r.Helper()
	waited, spots := r.Recheck(r.Context(), []index.Orphan{{
		Key: keyOf("ConfigMap", key), Ignores: func(_ *cel.Policy, trigger v1alpha1.ObjectRef) bool { return trigger.Name == "own" },
	}})
	if len(spots) > 0 {
		r.Error(spots)
	}
	return waited
}

func TestOnlyTriggersThatALookupCouldMakeWantTheObjectAreRechecked(t *testing.T) {
	t.Parallel()
	const name = "resource.Get('v1', 'secrets', 'a', 'switch').metadata.name"
	on := kubetest.On("p") + " && "
	for what, test := range map[string]struct {
		policy          kubetest.Policy
		trigger, labels string
		want            bool
	}{
		"a lookup keeps it from matching":     {kubetest.Policy{Condition: on + "!(" + lookup + ")"}, "a/x", "p=on", true},
		"it looks up the name":                {kubetest.Policy{Names: name}, "a/x", "p=on", true},
		"it generates into any namespace":     {kubetest.Policy{Names: name, Into: "'a'"}, "b/x", "p=on", true},
		"it stays in another namespace":       {kubetest.Policy{Names: name}, "b/x", "p=on", false},
		"it has no say":                       {kubetest.Policy{Names: name}, "a/own", "p=on", false},
		"it fails before any lookup":          {kubetest.Policy{Names: name, Condition: on + lookup}, "a/x", "p=off", false},
		"it matches, and knows its names":     {kubetest.Policy{Condition: on + lookup}, "a/x", "p=on", false},
		"its policy never generates the name": {kubetest.Policy{Names: "'other-' + " + name}, "a/x", "p=on", false},
	} {
		t.Run(what, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.account(test.trigger, test.labels)
				test.policy.Name = "p"
				r.start(test.policy)
				var got bool
				if calls := r.Calls(lookups, func() { got = r.recheck("a/p-y") }); got != test.want || (len(calls) > 0) != test.want {
					r.Errorf("rechecked: %v, with the lookups %v", got, calls)
				}
				r.Delete(accounts, test.trigger)
				if pass(time.Second); r.recheck("a/p-y") {
					r.Error("a deleted trigger was rechecked")
				}
			})
		})
	}
}

func TestThoseWhoAskDuringARecheckShareTheNextOne(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.account("a/x", "p=on")
		r.Label("secrets", "a/switch", "state=off")
		r.start(kubetest.Policy{Name: "p", Condition: kubetest.On("p") + " && " + lookup})
		r.Delay(lookups, time.Second)
		calls := r.Calls(lookups, func() {
			var asking sync.WaitGroup
			for range 20 {
				asking.Go(func() { r.recheck("a/p-x") })
				pass(20 * time.Millisecond)
			}
			r.wantUnknown("a/p-x")
			asking.Wait()
		})
		if len(calls) != 2 {
			r.Errorf("20 rechecks made %d lookups, want the first one's and one for the rest", len(calls))
		}
	})
}

func TestARecheckDoesNotUseTheAnswersOfASweepUnderWay(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.accounts("a/x", 30, "p=on")
		r.Label("secrets", "a/switch", "state=off")
		// The first lookup is slow, and another for each trigger. The sweep remembers the answer to the second.
		r.start(kubetest.Policy{Name: "p", Condition: "resource.Get('v1', 'serviceaccounts', 'a', object.metadata.name).metadata.name != '' && " + lookup})
		r.Delay("get "+accounts, time.Second)
		r.Refresh()
		pass(2500 * time.Millisecond)
		r.Lag("secrets")
		r.Label("secrets", "a/switch", "state=on")
		r.recheck("a/p-x0")
		r.wantMatches("p", 30)
		r.wantSettled()
		r.wantMatches("p", 30)
	})
}
