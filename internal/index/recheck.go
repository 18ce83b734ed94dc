package index

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Orphan is an object that is about to be deleted.
type Orphan struct {
	Key cel.Key
	// Ignores reports whether a trigger has no say in that.
	Ignores func(*cel.Policy, v1alpha1.ObjectRef) bool
}

// Recheck evaluates again, with lookups made after this call, the triggers that a lookup may have made want one
// of the orphans. It reports whether there were any, and returns the policies for which that failed or had not ended with ctx.
func (x *Index) Recheck(ctx context.Context, orphans []Orphan) (waited bool, unknown []decide.UnknownSharer) {
	waiting := x.joinRechecks(orphans)
	if len(waiting) == 0 {
		return false, nil
	}
	_ = poll(ctx, func() bool {
		x.mu.Lock()
		defer x.mu.Unlock()
		waiting = slices.DeleteFunc(waiting, func(r *recheck) bool {
			if r.advance() {
				return true
			}
			err := cmp.Or(x.triggerStreams.Err(r.queue.of.resource), r.queue.err)
			if err != nil {
				unknown = append(unknown, r.unknownSharer(err))
			}
			return err != nil
		})
		return len(waiting) == 0
	})
	for _, r := range waiting {
		unknown = append(unknown, r.unknownSharer(ErrEvaluating))
	}
	return true, unknown
}

func (x *Index) joinRechecks(orphans []Orphan) (all []*recheck) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, o := range orphans {
		for _, ts := range x.triggers {
			for _, a := range ts.policiesIn(o.Key.Namespace) {
				if len(a.queue.lookingUp) == 0 || !policies.MayGenerate(a.Policy, o.Key, x.options.Catalog) {
					continue
				}
				var namespace string
				if a.StaysInNamespace() {
					namespace = o.Key.Namespace
				}
				for t := range a.queue.lookingUpIn(namespace) {
					if t.tenantMayGenerate(a.Policy, o.Key) && !o.Ignores(a.Policy, t.ref()) {
						all = append(all, a.queue.joinRecheck(a.Policy, namespace))
						break
					}
				}
			}
		}
	}
	return all
}

// tenantMayGenerate keeps a deletion from waiting for the lookups of a tenant that could never want the object.
func (t *trigger) tenantMayGenerate(p *cel.Policy, key cel.Key) bool {
	if t.namespace != "" {
		return p.MayGenerateFor(t.namespace, "", key)
	}
	return p.MayGenerateFor(t.home(), t.name, key)
}

// recheck is one pass over a policy's triggers in a namespace, or in all. Everyone who asks before it begins shares it.
type recheck struct {
	queue     *queue
	policy    *cel.Policy
	namespace string
	// ahead must end first, and change is nil until then.
	ahead, change *change
}

func (q *queue) joinRecheck(p *cel.Policy, namespace string) *recheck {
	last := q.rechecks[namespace]
	if last != nil && last.change == nil {
		return last
	}
	r := &recheck{queue: q, policy: p, namespace: namespace}
	if last != nil {
		r.ahead = last.change
	}
	q.rechecks[namespace] = r
	return r
}

// advance begins the pass when its turn has come, and reports whether it has ended.
func (r *recheck) advance() bool {
	if q := r.queue; r.change == nil && (r.ahead == nil || r.ahead.remaining == 0) {
		r.ahead, r.change = nil, q.of.newChange(rechecked, "", []*cel.Policy{r.policy})
		q.markAll(q.lookingUpIn(r.namespace), r.namespace, r.change)
	}
	return r.change != nil && r.change.remaining == 0
}

func (r *recheck) unknownSharer(err error) decide.UnknownSharer {
	why := fmt.Sprintf("what the %s that trigger policy %s look up is not known: %v", r.queue.of.resource.GroupResource(), r.policy.Key(), err)
	return decide.UnknownSharer{Policy: r.policy, Why: why, Lasting: apierrors.IsForbidden(err)}
}

func (q *queue) lookingUpIn(namespace string) iter.Seq[*trigger] {
	if namespace == "" {
		return maps.Keys(q.lookingUp)
	}
	return func(yield func(*trigger) bool) {
		for t := range q.of.in(namespace) {
			if q.lookingUp[t] && !yield(t) {
				return
			}
		}
	}
}
