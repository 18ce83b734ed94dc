package index_test

import (
	"testing"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func TestClaimsAreRetainedWhileALookupFails(t *testing.T) {
	t.Parallel()
	const source = "resource.Get('v1', 'secrets', 'a', 'switch').metadata.name"
	for name, p := range map[string]kubetest.Policy{
		"in the condition": {Name: "p", Condition: lookup, Names: "'switch'"},
		"in the name":      {Name: "p", Names: source},
		"in the data":      {Name: "p", Names: "'switch'", Data: "{'k': " + source + "}"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.account("a/x", "p=on")
				r.start(p)
				r.Fail(lookups, kubetest.ErrUnavailable)
				for range 2 {
					r.Refresh()
					r.wantClaims("a/switch", "p x")
				}
				if claims := r.WantedBy(keyOf("ConfigMap", "a/switch")); len(claims) == 1 && !claims[0].Matched {
					r.Error("the claim has lost its match")
				}
				r.wantLost()
				r.Delete(accounts, "a/x")
				r.wantLost("TriggerDeleted p a/x: switch")
				r.wantClaims("a/switch")
			})
		})
	}
}

func TestClaimsAreRetainedWhileAPolicyDoesNotCompile(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.account("a/x", "p=on")
		r.start(kubetest.Policy{Name: "p"})
		for _, condition := range []string{"nonsense(", "more nonsense("} {
			r.Apply(kubetest.Policy{Name: "p", Condition: condition}.Object())
			r.wantClaims("a/p-x", "p x")
			r.Replan()
			r.wantClaims("a/p-x", "p x")
		}
		r.Apply(kubetest.Policy{Name: "p", Names: "'renamed'"}.Object())
		r.wantClaims("a/p-x")
		r.wantClaims("a/renamed", "p x")
		r.wantLost()
	})
}

func TestAPolicyThatNeverCompiledMayWantAnything(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.start(kubetest.Policy{Name: "p", Condition: "nonsense("})
		if r.Broken(keyOf("ConfigMap", "a/p-x")) != r.policy("p") {
			r.Error("the policy has no say")
		}
	})
}

func TestTheRevisionBeforeProtectsUntilTheNewOneHasEvaluated(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.account("a/x", "p=on")
		r.start(kubetest.Policy{Name: "p"}, kubetest.Policy{Name: "q"})
		lift := r.Hold("(get|list) " + accounts)
		r.Apply(kubetest.Policy{Name: "p", Condition: "false"}.Object())
		r.wantClaims("a/p-x", "p x")
		lift()
		r.wantClaims("a/p-x")
	})
}

func TestADeletedPolicyClaimsNothing(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.account("a/x", "p=on", "q=on")
		r.start(kubetest.Policy{Name: "p"}, kubetest.Policy{Name: "q"})
		for _, name := range []string{"p", "q"} {
			r.wantClaims("a/"+name+"-x", name+" x")
			r.Delete("generatingpolicies", name)
			r.wantClaims("a/" + name + "-x")
		}
		r.wantLost()
	})
}
