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
	byPolicy map[string]map[placement]int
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

// placement is where a policy's objects are. The namespace is set only where a namespaced policy could own them.
type placement struct {
	kind      schema.GroupKind
	namespace string
}

func newInventory() inventory {
	return inventory{
		map[schema.GroupKind]map[types.NamespacedName]*downstream.Object{}, map[uint64][]*downstream.Object{},
		map[string]map[placement]int{}, map[uint64]int32{}, map[*downstream.Object]struct{}{},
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
	if v.byPolicy[o.Subject.Policy] == nil {
		v.byPolicy[o.Subject.Policy] = map[placement]int{}
	}
	v.byPolicy[o.Subject.Policy][placement{o.GroupKind, o.Tenant()}]++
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
	counts, place := v.byPolicy[o.Subject.Policy], placement{o.GroupKind, o.Tenant()}
	if counts[place]--; counts[place] == 0 {
		delete(counts, place)
	}
	if len(counts) == 0 {
		delete(v.byPolicy, o.Subject.Policy)
	}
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
	x.mu.RLock()
	defer x.mu.RUnlock()
	counts := map[schema.GroupKind]int{}
	for place, n := range x.inventory.byPolicy[p.Name] {
		if p.Namespace == "" || p.Namespace == place.namespace {
			counts[place.kind] += n
		}
	}
	return counts
}

// OwnsOnly reports whether these objects are known to be all that carries the
// first one's policy and trigger UID, whatever trigger the other labels name.
func (x *Index) OwnsOnly(p *cel.Policy, objects []*downstream.Object) bool {
	if !x.inventoryKnown(p) {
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

// Inventories reports whether the inventory of a kind is up to date.
func (x *Index) Inventories(gk schema.GroupKind) bool {
	kind, served := x.options.Catalog.ByKind(gk)
	return served && x.inventoryStreams.Err(kind.Preferred()) == nil
}

// inventoryKnown reports whether the inventory has every kind that the policy's text can generate.
func (x *Index) inventoryKnown(p *cel.Policy) bool {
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
