package migrate

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// undoTime is how long Kyverno gets to undo a change. It takes milliseconds unless it is busy.
const undoTime = 3 * time.Second

// readBack has look see each object that ended with the outcome, or nil if it is gone, once Kyverno has had its time.
func (p *Plan) readBack(ctx context.Context, s *snapshot.Snapshot, outcome string, look func(*Item, *downstream.Object)) error {
	if p.count(outcome) > 0 {
		kube.Sleep(ctx, undoTime)
	}
	p.each(ctx, outcome, func(item *Item) {
		if o, err := s.Judge.Read(ctx, downstream.KeyOf(item.Object)); err != nil {
			item.Outcome, item.Message = failed, fmt.Sprintf("it was %s, but could not be read back, so run this again: %v", outcome, err)
		} else {
			look(item, o)
		}
	})
	return ctx.Err()
}

// undone says why an object has an old policy's labels again, and how to go on.
func (scope Scope) undone(what string, o *downstream.Object) string {
	if o.Legacy != nil || o.Origin != downstream.Generated {
		return fmt.Sprintf("%s, with the labels of policy %s: find out what writes it, such as a GitOps controller or a policy that is back, and then run this again", what, o.Subject.Policy)
	}
	return fmt.Sprintf("%s, because Kyverno still has it in its cache for the deleted policy %s: run "+
		"`kubectl rollout restart deployment -n %s -l app.kubernetes.io/component=background-controller`, and then this again", what, o.Subject.Policy, scope.KyvernoNamespace)
}

// waitsFor says what a terminating object waits for.
func waitsFor(o *downstream.Object) string {
	if len(o.Finalizers) == 0 {
		return "it is terminating"
	}
	return "it is terminating, and waits for its finalizers: " + strings.Join(o.Finalizers, ", ")
}
