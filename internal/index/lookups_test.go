package index_test

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

// wantReads takes the calls for triggers and Secrets that a change causes.
func (r *rig) wantReads(change func(), want ...string) {
	r.Helper()
	r.same("the calls", r.Calls("(get|list) (secrets|"+accounts+")", func() { change(); pass(time.Second) }), want)
}

func TestAChangedObjectEvaluatesOnlyTheTriggersThatGetIt(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		for _, name := range []string{"a/x", "a/y", "b/x"} {
			r.account(name)
			r.Apply(kubetest.Plain("Secret", name, "state=on"))
		}
		r.start(kubetest.Policy{Name: "p", Condition: "resource.Get('v1', 'secrets', object.metadata.namespace, object.metadata.name).metadata.labels.state == 'on'"})
		r.wantReads(func() { r.Label("secrets", "a/switch", "state=off") })
		r.wantReads(func() { r.Label("secrets", "a/x", "state=off") }, "get serviceaccounts a/x", "get secrets a/x")
		r.wantClaims("a/p-x")
		r.wantMatches("p", 2)
		r.wantLost()

		r.Delete(accounts, "a/x")
		r.wantReads(func() { pass(time.Second); r.Label("secrets", "a/x", "state=on") })
	})
}

func TestAChangedObjectEvaluatesOnlyTheTriggersWhoseListItEntersOrLeaves(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		for _, name := range []string{"a/x", "a/y", "b/x"} {
			r.account(name)
		}
		r.start(kubetest.Policy{Name: "p", Condition: "size(resource.List('v1', 'secrets', object.metadata.namespace, {'for': object.metadata.name}).items) > 0"})
		reads := []string{"get serviceaccounts a/x", "list secrets a/"}
		r.wantReads(func() { r.Label("secrets", "a/switch", "for=nobody") })
		for _, leave := range []func(){func() { r.Label("secrets", "a/switch", "for") }, func() { r.Delete("secrets", "a/switch") }} {
			r.wantReads(func() { r.Label("secrets", "a/switch", "for=x") }, reads...)
			r.wantClaims("a/p-x", "p x")
			r.wantReads(leave, reads...)
			r.wantMatches("p", 0)
		}
	})
}

func TestAnObjectThatKeepsChangingCausesFewCallsAndItsLastChangeCounts(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.accounts("a/x", 3)
		r.start(kubetest.Policy{Name: "p", Condition: lookup})
		calls := r.Calls(lookups, func() {
			for i := range 200 {
				r.Label("secrets", "a/switch", fmt.Sprint("noise=", i))
				pass(50 * time.Millisecond)
			}
		})
		// Five at once, and then one a second.
		if len(calls) > 15 {
			r.Errorf("200 changes in ten seconds made %d lookups", len(calls))
		}
		r.Label("secrets", "a/switch", "state=off")
		pass(2 * time.Second)
		r.wantMatches("p", 0)
	})
}

func TestAWatchThatIsForbiddenIsNamedAndLeftToTheSweep(t *testing.T) {
	t.Parallel()
	for _, verbs := range []string{"list|watch", "watch"} {
		t.Run(verbs, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				allow := r.Fail("("+verbs+") secrets", kubetest.ErrForbidden)
				r.account("a/x")
				r.start(kubetest.Policy{Name: "p", Condition: lookup})
				if r.Unwatched(r.policy("p"))[schema.GroupResource{Resource: "secrets"}] == nil {
					r.Error("Secrets are not named as unwatched")
				}
				r.Label("secrets", "a/switch", "state=off")
				if calls := r.Calls(lookups, func() { pass(5 * time.Minute) }); len(calls) > 0 {
					r.Errorf("%d lookups were made without a sweep", len(calls))
				}
				r.wantUnknown("a/p-y")
				r.Refresh()
				r.wantMatches("p", 0)

				r.Label("secrets", "a/switch", "state=on")
				allow()
				pass(5 * time.Minute)
				r.wantMatches("p", 1)
				if unwatched := r.Unwatched(r.policy("p")); len(unwatched) > 0 {
					r.Error("still unwatched: ", unwatched)
				}
			})
		})
	}
}
