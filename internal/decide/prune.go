package decide

import (
	"fmt"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// pruned takes the place of rules 2 and 3 for the object of a policy that is gone. Rules 1
// and 4 stand. Approved names the object's kind, and lifts no other hold.
func pruned(f Facts) Decision {
	o := f.Object
	switch {
	case o.Legacy == nil && o.Origin == downstream.Foreign:
		return keep(NoOrphan, api.NotGenerated, "no policy generated it")
	case f.NamespaceTerminating:
		return keep(NoOrphan, api.NamespaceTerminating, "its namespace is terminating, so Kubernetes removes it")
	case len(f.Candidates) > 0:
		return keep(NoOrphan, api.Wanted, "policy %s exists", f.Candidates[0].Policy)
	}
	rules := []rule{wantedByOther, turnedOff, notReady, unlisted, possiblyShared}
	if o.Legacy == nil {
		rules = append(rules, unproven)
	}
	for _, keeps := range rules {
		if d, found := keeps(f); found {
			return d
		}
	}
	switch {
	case o.LegacyCopied:
		return hold(api.UnprovenOrigin, "Kyverno did not write its labels: it may be a copy, or restored from a backup")
	case f.Protected && !f.Approved:
		return hold(api.ProtectedKind, "a %s is only pruned if its kind is named", o.Kind)
	case o.Legacy != nil:
		return remove(api.ClusterPolicyGone, fmt.Sprintf("the ClusterPolicy or Policy %s is gone, and no policy wants it", o.Legacy))
	}
	return remove(api.PolicyGone, "its policy is gone, and no policy wants it")
}
