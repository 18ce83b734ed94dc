package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/history"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

// remembers checks the history, each event given as "action name by user".
func (r *rig) remembers(want ...string) {
	r.Helper()
	var got []string
	for _, e := range history.Events(r.snapshot().History) {
		got = append(got, fmt.Sprint(e.Action, " ", e.Object.Name, " by ", e.By))
	}
	if !slices.Equal(got, want) {
		r.Errorf("the history has %q, want %q", got, want)
	}
}

func TestCommandsEnterTheHistory(t *testing.T) {
	inBubble(t, "adopt, then prune", func(r *rig) {
		r.left("one")
		r.left("other")
		r.policy(true, "one")
		r.run(r.adopt(Adoption{}))
		r.run(r.prune(Pruning{}))
		r.remembers("adopted one by alice", "pruned other by alice")
	})
	inBubble(t, "adopt --replace", func(r *rig) {
		r.left("one")
		r.policy(true, "one")
		r.run(r.adopt(Adoption{Replace: true}))
		r.remembers("replaced one by alice")
	})
	inBubble(t, "repair", func(r *rig) {
		r.drifted("one", false)
		r.policy(true, "one")
		r.run(r.repair())
		r.remembers("repaired one by alice")
	})
	inBubble(t, "Ctrl-C", func(r *rig) {
		r.left("one")
		ctx, interrupt := context.WithCancel(r.Context())
		time.AfterFunc(time.Second, interrupt)
		if r.prune(Pruning{}).Run(ctx) == nil {
			r.Error("it was not interrupted")
		}
		r.remembers("pruned one by alice")
	})
	inBubble(t, "not what Kyverno undoes", func(r *rig) {
		r.remember(r.left("one"))
		r.run(r.prune(Pruning{}))
		r.policy(true, "one")
		r.run(r.adopt(Adoption{}))
		r.remembers()
	})
	for _, call := range []string{"create cleanups", "update cleanups"} {
		inBubble(t, "may not "+call, func(r *rig) {
			r.left("one")
			r.cluster.Fail(call, kubetest.ErrForbidden)
			plan := r.run(r.prune(Pruning{}))
			if r.ends(plan, "one deleted"); !strings.Contains(fmt.Sprint(plan.Notes), "will not show this") || len(r.cluster.Keys("cleanups")) > 0 {
				r.Errorf("the notes are %q, and the records %q", plan.Notes, r.cluster.Keys("cleanups"))
			}
		})
	}
}
