package index_test

import (
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func TestATriggerIsEvaluatedAgainWhenItsNamespaceTurnsUpLate(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(r *rig){
		"in a list, and relabelled": func(r *rig) {
			r.Expire("namespaces", func() {
				r.Apply(kubetest.Plain("Namespace", "c"))
				r.account("c/x", "p=on")
				r.wantClaims("c/p-x")
				r.Label("namespaces", "c", "opted=in")
			})
		},
		"in the watch, after it could not be read": func(r *rig) {
			defer r.Lag("namespaces")()
			r.Fail("get namespaces", kubetest.ErrUnavailable)
			r.Apply(kubetest.Plain("Namespace", "c", "opted=in"))
			r.account("c/x", "p=on")
			r.wantMatches("p", 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.start(kubetest.Policy{Name: "p", Constraints: optedIn})
				meanwhile(r)
				pass(time.Second)
				r.wantMatches("p", 1)
				r.wantLost()
			})
		})
	}
}
