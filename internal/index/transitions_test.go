package index_test

import (
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func TestAWatchWitnessesWhatTakesDownstreamsAway(t *testing.T) {
	t.Parallel()
	p := kubetest.Policy{Name: "p", Constraints: optedIn, Names: "'one'; " + kubetest.On("two") + " ? 'two' : 'one'"}
	for name, test := range map[string]struct {
		change func(r *rig)
		want   []string
	}{
		"lost match":   {func(r *rig) { r.Label(accounts, "a/x", "p") }, []string{"MatchLost p a/x: one two"}},
		"shrunken set": {func(r *rig) { r.Label(accounts, "a/x", "two") }, []string{"NoLongerGenerated p a/x: two"}},
		"deletion":     {func(r *rig) { r.Delete(accounts, "a/x") }, []string{"TriggerDeleted p a/x: one two"}},
		"relabel":      {func(r *rig) { r.Label("namespaces", "a", "opted") }, []string{"MatchLost p a/x: one two"}},
		"other label":  {func(r *rig) { r.Label(accounts, "a/x", "colour=red"); r.Label("namespaces", "a", "colour=red") }, nil},
		"policy edit":  {func(r *rig) { r.Apply(kubetest.Policy{Name: "p", Condition: "false"}.Object()) }, nil},
		"there and back": {
			func(r *rig) { r.Label(accounts, "a/x", "p"); r.Label(accounts, "a/x", "p=on") }, []string{"MatchLost p a/x: one two"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.account("a/x", "p=on", "two=on")
				r.account("b/y", "p=on")
				r.start(p)
				r.wantClaims("a/two", "p x")
				r.wantLost()
				test.change(r)
				r.wantLost(test.want...)
			})
		})
	}
}

func TestATransitionNamesTheStateThatWasLeft(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.account("a/x", "p=on")
		r.start(kubetest.Policy{Name: "p"})
		left := r.Label(accounts, "a/x", "colour=red")
		r.Label(accounts, "a/x", "p")
		if got := r.transitions(); len(got) != 1 || got[0].From != left.GetResourceVersion() || got[0].Trigger.UID != left.GetUID() {
			r.Errorf("got %+v, want one from resourceVersion %s", got, left.GetResourceVersion())
		}
	})
}

func TestANamespaceRelabelledDuringAnEvaluationKeepsItsWitness(t *testing.T) {
	t.Parallel()
	for name, stall := range map[string]string{"that waits for its list": "list " + accounts, "that waits for a lookup": lookups} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.accounts("a/x", 3, "p=on")
				r.start(kubetest.Policy{Name: "p", Constraints: optedIn, Condition: lookup})
				lift := r.Hold(stall)
				r.Refresh()
				pass(time.Millisecond)
				r.Label("namespaces", "a", "opted")
				pass(time.Millisecond)
				lift()
				r.wantLost("MatchLost p a/x0: p-x0", "MatchLost p a/x1: p-x1", "MatchLost p a/x2: p-x2")
			})
		})
	}
}

func TestWhatOnlyARelistShowsIsNoTransition(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		resource string
		change   func(r *rig)
	}{
		"lost match": {accounts, func(r *rig) { r.Label(accounts, "a/x", "p") }},
		"deletion":   {accounts, func(r *rig) { r.Delete(accounts, "a/x") }},
		"namesake":   {accounts, func(r *rig) { r.Delete(accounts, "a/x"); r.account("a/x") }},
		"relabel":    {"namespaces", func(r *rig) { r.Label("namespaces", "a", "opted") }},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.account("a/x", "p=on")
				r.account("b/y", "p=on")
				r.start(kubetest.Policy{Name: "p", Constraints: optedIn})
				r.Expire(test.resource, func() { test.change(r) })
				pass(time.Second)
				r.wantClaims("a/p-x")
				r.wantLost()

				r.Label("namespaces", "b", "opted")
				r.wantLost("MatchLost p b/y: p-y")
			})
		})
	}
}

func TestWhatARefreshFindsIsNoTransition(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.account("a/x")
		r.start(kubetest.Policy{Name: "p", Condition: lookup})
		r.Lag("secrets")
		r.Label("secrets", "a/switch", "state=off")
		r.wantClaims("a/p-x", "p x")
		r.Refresh()
		r.wantClaims("a/p-x")
		r.wantLost()
	})
}

func TestATriggerThatCameAndWentBeforeItsTurnIsADeletion(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.start(kubetest.Policy{Name: "p", Condition: lookup})
		lift := r.Hold(lookups)
		r.account("a/x")
		r.Delete(accounts, "a/x")
		r.wantLost()
		lift()
		r.wantLost("TriggerDeleted p a/x: p-x")
		r.wantClaims("a/p-x")
	})
}
