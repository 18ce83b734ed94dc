package index_test

import (
	"errors"
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func TestSlowLookupsDelayNoOtherPolicyAndARefreshIsNoUnknownSharer(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.accounts("a/x", 50, "p=on", "q=on")
		r.start(kubetest.Policy{Name: "p"}, kubetest.Policy{Name: "q", Condition: kubetest.On("q") + " && " + lookup})
		r.Hold(lookups)
		r.Refresh()
		pass(time.Second)
		r.wantUnknown("a/q-x1")
		if state, err := r.Trigger(r.policy("q"), keyOf("ServiceAccount", "a/x1")); err != nil || state.Entry == nil {
			r.Errorf("during a refresh, a trigger is %+v, %v", state, err)
		}
		r.Label(accounts, "a/x0", "p")
		r.wantLost("MatchLost p a/x0: p-x0")
		r.wantUnknown("a/p-x0")
	})
}

func TestReadinessIsPerPolicy(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.account("a/x", "p=on")
		r.start(kubetest.Policy{Name: "p"})
		lift := r.Hold(lookups)
		r.Apply(kubetest.Policy{Name: "q", Condition: lookup, Names: "'shared'"}.Object())
		r.wantUnknown("a/shared", "q")
		r.wantUnknown("a/p-x")
		if _, err := r.Trigger(r.policy("q"), keyOf("ServiceAccount", "a/x")); !errors.Is(err, index.ErrEvaluating) {
			r.Errorf("under the new policy, the trigger gives %v", err)
		}
		if _, err := r.Trigger(r.policy("p"), keyOf("ServiceAccount", "a/x")); err != nil {
			r.Errorf("under the old policy, the trigger gives %v", err)
		}
		lift()
		r.wantUnknown("a/shared")
		r.wantClaims("a/shared", "q x")
	})
}

func TestAChangeThatWaitsForItsTurnIsAnUnknownSharer(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.start(kubetest.Policy{Name: "p", Condition: lookup})
		lift := r.Hold(lookups)
		r.account("a/x")
		r.wantUnknown("a/p-x", "p")
		lift()
		r.wantUnknown("a/p-x")
	})
}

func TestAWatchThatFailsIsAnUnknownSharer(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		resource string
		err      error
		want     string
	}{
		"triggers":           {accounts, kubetest.ErrUnavailable, "p"},
		"forbidden triggers": {accounts, kubetest.ErrForbidden, "p!"},
		"namespaces":         {"namespaces", kubetest.ErrUnavailable, "all"},
		"policies":           {"generatingpolicies", kubetest.ErrUnavailable, "all"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.account("a/x", "p=on")
				r.start(kubetest.Policy{Name: "p"})
				lift := r.Fail("list "+test.resource, test.err)
				r.Expire(test.resource, func() {})
				pass(time.Minute)
				r.wantUnknown("a/p-x", test.want)
				r.wantClaims("a/p-x", "p x")
				lift()
				pass(time.Minute)
				r.wantUnknown("a/p-x")
			})
		})
	}
}

func TestTriggersThatCannotBeReadAgainAreAnUnknownSharer(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.accounts("a/x", 3)
		r.start(kubetest.Policy{Name: "p"})
		lift := r.Fail("list "+accounts, kubetest.ErrUnavailable)
		r.Apply(kubetest.Policy{Name: "p", Condition: "true"}.Object())
		pass(time.Minute)
		r.wantUnknown("a/p-x0", "p")
		r.wantSettled()
		if unseen := r.Unseen(); len(unseen) != 1 || unseen[0].Resource != accounts || !unseen[0].Needed {
			r.Errorf("unseen are %+v", unseen)
		}
		lift()
		pass(time.Minute)
		r.wantUnknown("a/p-x0")
		r.wantMatches("p", 3)
	})
}

func TestAPolicyWhoseLookupsCannotBeRefreshedIsAnUnknownSharer(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.accounts("a/x", 5, "p=on")
		r.start(kubetest.Policy{Name: "p", Condition: lookup})
		lift := r.Fail("list "+accounts, kubetest.ErrUnavailable)
		r.Refresh()
		pass(time.Second)
		r.wantUnknown("a/p-x0", "p")
		lift()
		pass(5 * time.Second)
		r.wantUnknown("a/p-x0")
	})
}
