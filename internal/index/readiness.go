package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// ErrEvaluating says that a policy's entries are about to change.
var ErrEvaluating = errors.New("they are being evaluated")

// lagAllowed is how far a queue may be behind its watch. Without some, a policy whose
// triggers never stop changing would never be ready.
const lagAllowed = 250 * time.Millisecond

// UnknownSharers returns the policies that keep "nobody wants it" from being said of an object. Each
// must have evaluated what changed before since, and all else but the last moment's changes.
func (x *Index) UnknownSharers(key cel.Key, since time.Time) []decide.UnknownSharer {
	if err := x.options.Policies.Err(); err != nil {
		return []decide.UnknownSharer{{Why: "the policies are not known: " + err.Error()}}
	}
	if err := x.namespaces.health.Err(); err != nil {
		return []decide.UnknownSharer{{Why: "the namespaces are not known: " + err.Error()}}
	}
	if allowed := x.options.Clock.Now().Add(-lagAllowed); allowed.After(since) {
		since = allowed
	}
	failing, silent, set := x.triggerStreams.Failing(), x.options.Catalog.Silent(), x.options.Policies.Set()
	x.mu.RLock()
	defer x.mu.RUnlock()
	var unknown []decide.UnknownSharer
	asked := map[*cel.Policy]bool{}
	add := func(p *cel.Policy, what string, err error, lasting bool) {
		if !asked[p] && policies.MayGenerate(p, key, x.options.Catalog) {
			unknown = append(unknown, decide.UnknownSharer{Policy: p, Why: fmt.Sprintf("the %s that trigger policy %s are not known: %v", what, p.Key(), err), Lasting: lasting})
		}
		asked[p] = !lasting
	}
	if x.planned != set || len(silent) > 0 {
		for _, p := range set.All {
			if _, planned := x.plan[p.Policy]; !planned {
				add(p.Policy, "objects", kube.ErrSyncing, false)
			}
			for _, r := range policies.TriggerResources(p.Policy) {
				if err := silent[r.Group]; err != nil {
					add(p.Policy, r.String(), err, true)
				}
			}
		}
	}
	for resource, ts := range x.triggers {
		what := resource.GroupResource().String()
		// A stream that has not started is not among the failing ones.
		if err := cmp.Or(failing[resource], ts.notStarted()); err != nil {
			for _, a := range ts.policiesIn(key.Namespace) {
				add(a.Policy, what, err, apierrors.IsForbidden(err))
			}
			continue
		}
		for q := range ts.busy {
			for p := range q.behind(key, since) {
				add(p, what, cmp.Or(q.err, ErrEvaluating), apierrors.IsForbidden(q.err))
			}
		}
	}
	return unknown
}

func (ts *triggers) notStarted() error {
	if ts.lists == 0 || ts.listing != nil {
		return kube.ErrSyncing
	}
	return nil
}

// behind yields the policies that have yet to evaluate a list, their new revision, or a change
// from before since, for a trigger that may generate an object of the key's namespace and name.
func (q *queue) behind(key cel.Key, since time.Time) iter.Seq[*cel.Policy] {
	return func(yield func(*cel.Policy) bool) {
		for c := range q.open {
			// A refresh that cannot get its triggers leaves what they look up unknown, for however long that lasts.
			if (c.cause >= refreshed && q.err == nil) || (c.cause <= relabelled && c.at.After(since)) {
				continue
			}
			for _, p := range c.policies {
				// The other queues have one policy each.
				if q.of.assigned[p] != nil && q.mayChange(c, p, key) && (!yield(p) || q != q.of.local) {
					return
				}
			}
		}
	}
}

// mayChange reports whether what a change has yet to evaluate could make a policy want an object.
func (q *queue) mayChange(c *change, p *cel.Policy, key cel.Key) bool {
	if c.home != "" || key.Namespace == "" || !p.StaysInNamespace() {
		return p.MayGenerateFor(c.home, c.name, key)
	}
	// A change for all namespaces, such as a policy edit, is done with one when nothing waits there.
	return q.lanes[tenant{home: key.Namespace}] != nil
}

// Broken returns a policy that may generate the object, and that has not compiled since we began to follow it.
func (x *Index) Broken(key cel.Key) *cel.Policy {
	x.mu.RLock()
	defer x.mu.RUnlock()
	var first *cel.Policy
	for p, standIn := range x.broken {
		if standIn == nil && policies.MayGenerate(p, key, x.options.Catalog) && (first == nil || p.Key() < first.Key()) {
			first = p
		}
	}
	return first
}

// Settle returns when every watch and every evaluation is up to date, or has failed.
func (x *Index) Settle(ctx context.Context) error {
	began := x.options.Clock.Now()
	// An evaluation may name a kind that has no inventory yet, hence the second look.
	return poll(ctx, func() bool { return x.Watching() && x.evaluated(began) && x.Watching() })
}

// evaluated leaves out the changes that watches have seen since a time: on a busy cluster there are always some.
func (x *Index) evaluated(before time.Time) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for resource, ts := range x.triggers {
		for q := range ts.busy {
			if q.err != nil || x.triggerStreams.Err(resource) != nil {
				continue
			}
			for c := range q.open {
				if !c.cause.urgent() || !c.at.After(before) {
					return false
				}
			}
		}
	}
	return true
}

// Watching reports whether every watch that the policies call for has begun, or has failed.
func (x *Index) Watching() bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	failing := slices.AppendSeq(slices.Collect(maps.Values(x.triggerStreams.Failing())), maps.Values(x.inventoryStreams.Failing()))
	return x.planned == x.options.Policies.Set() && x.served == x.asked && !slices.ContainsFunc(failing, syncing)
}

// Behind returns a watch that is not up to date, and that may catch up. One that is forbidden will not.
func (x *Index) Behind() error {
	if err := x.namespaces.health.Err(); err != nil {
		return fmt.Errorf("namespaces: %w", err)
	}
	for _, group := range []*kube.Group[schema.GroupVersionResource]{x.triggerStreams, x.inventoryStreams} {
		for resource, err := range group.Failing() {
			if !apierrors.IsForbidden(err) {
				return fmt.Errorf("%s: %w", resource.GroupResource(), err)
			}
		}
	}
	return nil
}
