package index

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/legacy"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Replan says that the policies or the served kinds have changed.
func (x *Index) Replan() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.askPlan()
}

func (x *Index) askPlan() {
	x.asked++
	x.replan.Raise()
}

// follow starts and stops the watches that the policies call for.
func (x *Index) follow(ctx context.Context) {
	x.mu.Lock()
	asked, set, catalog := x.asked, x.options.Policies.Set(), x.options.Catalog
	x.noteBroken(set)
	begins := !x.comparesContents() && slices.ContainsFunc(set.All, func(p policies.Policy) bool { return p.Compares(x.options.Drift) })
	if begins {
		close(x.contents)
	}
	standIns := policies.NewSet(x.standIns())
	plan := make(map[*cel.Policy][]*triggers, len(set.All))
	for _, p := range set.All {
		plan[p.Policy] = nil
		for _, output := range p.Outputs() {
			if kind, served := policies.OutputKind(output, catalog); served {
				x.generated[kind.GroupKind] = true
			}
		}
	}
	followed, assigned := map[schema.GroupVersionResource]*triggers{}, map[*triggers][]*cel.Policy{}
	for _, kind := range catalog.Watchable() {
		for _, p := range slices.Concat(set.For(kind.GroupResource()), standIns.For(kind.GroupResource())) {
			version, covered := policies.Version(p, kind, "")
			if !covered || p.Err != nil {
				continue
			}
			resource := kind.At(version)
			ts := cmp.Or(followed[resource], x.triggers[resource])
			if ts == nil {
				ts = newTriggers(x, kind, resource)
			}
			followed[resource], assigned[ts], plan[p] = ts, append(assigned[ts], p), append(plan[p], ts)
		}
	}
	for ts, all := range assigned {
		if ts.assign(all); begins {
			ts.renderAll()
		}
	}
	x.plan, x.triggers = plan, followed
	var generated []schema.GroupVersionResource
	for gk := range x.generated {
		if kind, served := catalog.ByKind(gk); served && kind.Watchable {
			generated = append(generated, kind.Preferred())
		}
	}
	lookedUp := x.lookedUpResources(set)
	x.mu.Unlock()

	if !x.options.Once {
		x.clusterPolicyStreams.Keep(ctx, legacy.Resources(catalog), x.runClusterPolicies)
	}
	x.lookupStreams.Keep(ctx, lookedUp, x.runLookups)
	x.inventoryStreams.Keep(ctx, generated, x.runInventory)
	x.triggerStreams.Keep(ctx, slices.Collect(maps.Keys(followed)), func(ctx context.Context, r schema.GroupVersionResource, health *kube.Health) {
		followed[r].run(ctx, health)
	})
	x.mu.Lock()
	x.planned, x.served = set, asked
	x.changes.Add(1)
	x.mu.Unlock()
	x.announcePlan()
}

// noteBroken keeps the last good revision of a policy that no longer compiles. Kyverno may
// still run that policy, so what it was last known to want stays wanted.
func (x *Index) noteBroken(set *policies.Set) {
	x.broken = map[*cel.Policy]*cel.Policy{}
	for _, p := range set.All {
		if p.Err == nil {
			continue
		}
		x.broken[p.Policy] = nil
		for earlier := range x.plan {
			if earlier.UID == p.UID && earlier.Err == nil {
				x.broken[p.Policy] = earlier
			}
		}
	}
}

func (x *Index) standIns() (all []policies.Policy) {
	for _, earlier := range x.broken {
		if earlier != nil {
			all = append(all, policies.Policy{Policy: earlier})
		}
	}
	return all
}

// assignment is one policy's place among the triggers of a resource.
type assignment struct {
	*cel.Policy
	queue *queue
	// id picks the policy's digest group, and tells its revisions apart there.
	id uint64
	// missingKey is set once a condition has failed with "no such key" for some trigger.
	missingKey bool
}

// assign has each new revision evaluate the triggers in its scope. Until it has, the entries
// of the revision before protect what they want. It must be called with the lock held.
func (ts *triggers) assign(all []*cel.Policy) {
	before, added := ts.assigned, map[*queue]map[string][]*cel.Policy{}
	ts.assigned, ts.byScope = make(map[*cel.Policy]*assignment, len(all)), map[string][]*assignment{}
	for _, p := range all {
		a := before[p]
		if delete(before, p); a == nil {
			a = &assignment{Policy: p, queue: ts.local, id: hash(p)}
			if len(p.Lookups()) > 0 {
				a.queue = newQueue(ts, p, lookupWorkers)
			}
			if added[a.queue] == nil {
				added[a.queue] = map[string][]*cel.Policy{}
			}
			added[a.queue][p.Namespace] = append(added[a.queue][p.Namespace], p)
		}
		ts.assigned[p], ts.byScope[p.Namespace] = a, append(ts.byScope[p.Namespace], a)
	}
	for p, a := range before {
		if a.queue != ts.local {
			a.queue.abandon()
		}
		if !slices.ContainsFunc(ts.byScope[p.Namespace], func(other *assignment) bool { return other.Name == p.Name }) {
			for t := range ts.in(p.Namespace) {
				ts.index.setEntry(t, p, nil, SeenEdit)
			}
		}
	}
	for q, byScope := range added {
		for namespace, revisions := range byScope {
			q.markAll(ts.in(namespace), namespace, ts.newChange(revised, "", revisions))
		}
	}
}

// renderAll is for entries that were made before contents were compared. It must be called with the lock held.
func (ts *triggers) renderAll() {
	for p, a := range ts.assigned {
		a.queue.markAll(ts.in(p.Namespace), p.Namespace, ts.newChange(revised, "", []*cel.Policy{p}))
	}
}

// Refresh evaluates again what a watch may not announce: policies with lookups, and evaluations that failed.
func (x *Index) Refresh() {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, ts := range x.triggers {
		for p, a := range ts.assigned {
			switch failed := x.wanted.tallyOf(p).failed; {
			case a.queue.refreshing(p):
			case a.queue != ts.local:
				a.queue.markAll(ts.in(p.Namespace), p.Namespace, ts.newChange(refreshed, "", []*cel.Policy{p}))
			case len(failed) > 0:
				a.queue.markAll(func(yield func(*trigger) bool) {
					for e := range failed {
						if e.trigger.of == ts && !yield(e.trigger) {
							return
						}
					}
				}, p.Namespace, ts.newChange(refreshed, "", []*cel.Policy{p}))
			}
		}
	}
}
