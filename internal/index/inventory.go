package index

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

type inventory struct {
	byKind    map[schema.GroupKind]map[types.NamespacedName]*downstream.Object
	bySubject map[uint64][]*downstream.Object
	// byPolicy counts objects by their policy label.
	byPolicy map[string]map[kinds]*holding
	// byOwner counts objects by the two labels that Kyverno deletes by.
	byOwner map[uint64]int32
	// finalized carry our finalizer.
	finalized map[*downstream.Object]struct{}
}

type owner struct {
	policy  string
	trigger types.UID
}

func ownerOf(o *downstream.Object) owner { return owner{o.Subject.Policy, o.TriggerUID} }

type kinds struct{ downstream, trigger schema.GroupKind }

// holding counts the objects of the same kinds and policy label: all, and those that each namespace's policy could own.
type holding struct {
	all      int
	byTenant map[string]int
}

// count adds an object, or with -1 takes it away.
func (v inventory) count(o *downstream.Object, n int) {
	policy, tenant, key := o.Subject.Policy, o.Tenant(), kinds{o.GroupKind, o.Subject.Trigger.GroupKind}
	if v.byPolicy[policy] == nil {
		v.byPolicy[policy] = map[kinds]*holding{}
	}
	byKind := v.byPolicy[policy]
	if byKind[key] == nil {
		byKind[key] = &holding{byTenant: map[string]int{}}
	}
	h := byKind[key]
	if h.byTenant[tenant] += n; h.byTenant[tenant] == 0 {
		delete(h.byTenant, tenant)
	}
	if h.all += n; h.all == 0 {
		delete(byKind, key)
	}
	if len(byKind) == 0 {
		delete(v.byPolicy, policy)
	}
}

func newInventory() inventory {
	return inventory{
		map[schema.GroupKind]map[types.NamespacedName]*downstream.Object{}, map[uint64][]*downstream.Object{},
		map[string]map[kinds]*holding{}, map[uint64]int32{}, map[*downstream.Object]struct{}{},
	}
}

func nameOf(key cel.Key) types.NamespacedName {
	return types.NamespacedName{Namespace: key.Namespace, Name: key.Name}
}

func (v inventory) get(key cel.Key) *downstream.Object { return v.byKind[key.GroupKind][nameOf(key)] }

func (v inventory) add(o *downstream.Object) {
	if v.byKind[o.GroupKind] == nil {
		v.byKind[o.GroupKind] = map[types.NamespacedName]*downstream.Object{}
	}
	v.byKind[o.GroupKind][nameOf(o.Key)] = o
	siblings := v.bySubject[hash(o.Subject)]
	if len(siblings) > 0 && siblings[0].Subject == o.Subject && siblings[0].TriggerUID == o.TriggerUID {
		// Nobody has seen o yet, so it can still share their strings.
		o.Subject, o.TriggerUID = siblings[0].Subject, siblings[0].TriggerUID
	}
	v.bySubject[hash(o.Subject)] = append(siblings, o)
	v.count(o, +1)
	v.byOwner[hash(ownerOf(o))]++
	if o.Finalized() {
		v.finalized[o] = struct{}{}
	}
}

func (v inventory) remove(o *downstream.Object) {
	delete(v.byKind[o.GroupKind], nameOf(o.Key))
	delete(v.finalized, o)
	if v.byOwner[hash(ownerOf(o))]--; v.byOwner[hash(ownerOf(o))] == 0 {
		delete(v.byOwner, hash(ownerOf(o)))
	}
	unlink(v.bySubject, hash(o.Subject), o)
	v.count(o, -1)
}

// Downstream returns one object of the inventory, or nil.
func (x *Index) Downstream(key cel.Key) *downstream.Object {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.inventory.get(key)
}

// Downstreams returns the objects whose labels name a subject.
func (x *Index) Downstreams(subject downstream.Subject) []*downstream.Object {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.DeleteFunc(slices.Clone(x.inventory.bySubject[hash(subject)]), func(o *downstream.Object) bool { return o.Subject != subject })
}

// Finalized returns the objects that carry our finalizer.
func (x *Index) Finalized() []*downstream.Object {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Collect(maps.Keys(x.inventory.finalized))
}

// Holdings counts a policy's downstreams by kind.
func (x *Index) Holdings(p *cel.Policy) map[schema.GroupKind]int {
	return x.holdings(p.Name, p.Namespace, func(k kinds) schema.GroupKind { return k.downstream })
}

// ByTrigger counts the objects with a policy's label, in one tenant's namespace or in all, by their trigger's kind.
func (x *Index) ByTrigger(policy, tenant string) map[schema.GroupKind]int {
	return x.holdings(policy, tenant, func(k kinds) schema.GroupKind { return k.trigger })
}

func (x *Index) holdings(policy, tenant string, by func(kinds) schema.GroupKind) map[schema.GroupKind]int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	counts := map[schema.GroupKind]int{}
	for k, h := range x.inventory.byPolicy[policy] {
		if tenant == "" {
			counts[by(k)] += h.all
		} else if n := h.byTenant[tenant]; n > 0 {
			counts[by(k)] += n
		}
	}
	return counts
}

// OwnsOnly reports whether these objects are known to be all that carries the
// first one's policy and trigger UID, whatever trigger the other labels name.
func (x *Index) OwnsOnly(p *cel.Policy, objects []*downstream.Object) bool {
	if !x.InventoryKnown(p) {
		return false
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	whose := ownerOf(objects[0])
	others := x.inventory.byOwner[hash(whose)]
	for _, o := range objects {
		if ownerOf(o) != whose {
			return false
		}
		if listed := x.inventory.get(o.Key); listed != nil && ownerOf(listed) == whose {
			others--
		}
	}
	return others == 0
}

// HasAnonymous reports whether some downstream of a policy's name lacks its trigger's UID.
func (x *Index) HasAnonymous(policy string) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.inventory.byOwner[hash(owner{policy: policy})] > 0
}

// Inventories reports whether the inventory of a kind is up to date.
func (x *Index) Inventories(gk schema.GroupKind) bool {
	kind, served := x.options.Catalog.ByKind(gk)
	return served && x.inventoryStreams.Err(kind.Preferred()) == nil
}

// InventoryKnown reports whether the inventory has every kind that the policy's text can generate.
func (x *Index) InventoryKnown(p *cel.Policy) bool {
	for _, output := range p.Outputs() {
		if kind, served := policies.OutputKind(output, x.options.Catalog); served && x.inventoryStreams.Err(kind.Preferred()) != nil {
			return false
		}
		if (output == cel.Output{}) && len(x.inventoryStreams.Failing()) > 0 {
			return false
		}
	}
	return true
}
