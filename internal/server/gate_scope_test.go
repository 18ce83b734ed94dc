package server

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

// describeScope gives the operations, then the two entries that fail closed. "+old" is what stays registered.
func describeScope(scope *webhook.GateScope) string {
	old := map[bool]string{true: "+old"}
	closed := func(c webhook.ClosedScope) string {
		var names []string
		for _, resource := range c.Resources {
			names = append(names, resource.Resource)
		}
		return fmt.Sprint(names, old[c.Retain])
	}
	return strings.Join([]string{fmt.Sprint(scope.Operations, old[scope.RetainDeletes]), closed(scope.Holds), closed(scope.Unlabelled)}, " ")
}

func TestWhatReachesTheGate(t *testing.T) {
	t.Parallel()
	const known, unknown, old = "1.19.1", "", "1.18.2"
	for _, test := range []struct{ mode, gate, kyverno, want string }{
		{"enforce", "all", known, "[CREATE DELETE] [persistentvolumeclaims] [configmaps]+old"},
		{"enforce", "all", unknown, "[CREATE] []+old []+old"},
		{"enforce", "all", old, "[CREATE] [] []"},
		{"enforce", "recreation", known, "[CREATE] [] [configmaps]+old"},
		{"enforce", "recreation", unknown, "[CREATE] [] []+old"},
		{"enforce", "recreation", old, "[CREATE] [] []"},
		{"enforce", "off", known, "[] [] []"},
		{"enforce", "off", unknown, "[] [] []"},
		{"enforce", "off", old, "[] [] []"},
		{"observe", "all", known, "[]+old [persistentvolumeclaims]+old []+old"},
		{"observe", "all", unknown, "[]+old []+old []+old"},
		{"observe", "all", old, "[] [] []"},
		{"observe", "recreation", known, "[] [] []+old"},
		{"observe", "recreation", unknown, "[] [] []+old"},
		{"observe", "recreation", old, "[] [] []"},
		{"observe", "off", known, "[] [] []"},
		{"observe", "off", unknown, "[] [] []"},
		{"observe", "off", old, "[] [] []"},
		// That version deletes what it means to update, so only protected kinds are guarded.
		{"enforce", "all", "1.19.0", "[CREATE] [persistentvolumeclaims] [configmaps]+old"},
		// A follower may not have looked everywhere, so it drops nothing.
		{"follow", "all", known, "[CREATE DELETE] [persistentvolumeclaims]+old [configmaps]+old"},
	} {
		t.Run(test.mode+"/"+test.gate+"/"+test.kyverno, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.options.Observe, r.options.Gate, r.options.HoldKinds = test.mode == "observe", test.gate, []schema.GroupKind{{Kind: claim}}
				if r.options.KyvernoOverrides.Version = nil; test.kyverno != unknown {
					r.options.KyvernoOverrides.Version = version.MustParseSemantic(test.kyverno)
				}
				start := r.start
				if test.mode == "follow" {
					start = r.follow
				}
				start(kubetest.Policy{Name: "p"})
				scope := r.server.gateScope()
				if got := describeScope(scope); got != test.want {
					r.Errorf("got %s, want %s", got, test.want)
				}
				if scope.User != "system:serviceaccount:kyverno:background" || len(scope.Resources) != 1 || scope.Partial != (test.mode == "follow") {
					r.Errorf("the scope is %+v", scope)
				}
			})
		})
	}
}
