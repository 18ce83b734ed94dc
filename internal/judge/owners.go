package judge

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// triggersOn is true for a policy that does not compile, since it may.
func (j *Judge) triggersOn(p policies.Policy, trigger schema.GroupKind) bool {
	kind, served := j.Catalog.ByKind(trigger)
	return p.Err != nil || !served || p.Covers(kind.GroupResource().WithVersion(""))
}

// owners tells a cluster policy and a namespaced one of the same name apart, if only one of them triggers on the
// object's kind of trigger. The other may have done so before an edit, so it keeps its say if it asks for more care.
func (j *Judge) owners(o *downstream.Object, named []policies.Policy) []policies.Policy {
	if len(named) < 2 {
		return named
	}
	owner, other, trigger := named[0], named[1], o.Subject.Trigger.GroupKind
	if j.triggersOn(other, trigger) {
		owner, other = other, owner
	}
	careful := !other.Synchronized || other.Delay.Set || (other.Cleanup != annotation.Unset && other.Cleanup != annotation.Auto)
	switch {
	case j.triggersOn(owner, trigger) == j.triggersOn(other, trigger):
		return named
	case careful && policies.MayGenerate(other.Policy, o.Key, j.Catalog):
		return []policies.Policy{owner, other}
	}
	return []policies.Policy{owner}
}

// Downstreams counts the objects of a policy, less those that its namesakes' triggers show to be theirs.
func (j *Judge) Downstreams(p policies.Policy, set *policies.Set) int {
	count := 0
	for trigger, n := range j.Index.ByTrigger(p.Name, p.Namespace) {
		count += n
		if j.triggersOn(p, trigger) {
			continue
		}
		for _, other := range set.Named(p.Name) {
			if (other.Namespace == "") != (p.Namespace == "") && j.triggersOn(other, trigger) {
				count -= j.Index.ByTrigger(p.Name, p.Namespace+other.Namespace)[trigger]
			}
		}
	}
	return count
}
