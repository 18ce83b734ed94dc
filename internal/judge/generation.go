package judge

import (
	"context"
	"fmt"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Harmless reports whether a request that fails, or generates nothing, costs no other object.
func (j *Judge) Harmless(policy v1alpha1.PolicyRef) bool {
	return policy.Namespace != "" || j.Kyverno().ScopesByTrigger()
}

// Expected is as much of a Generation as needs no read. It takes Kyverno to evaluate a request of ours as it does at admission.
func (j *Judge) Expected(p policies.Policy, trigger v1alpha1.ObjectRef, verdict cel.Verdict, wanted cel.Set) *decide.Generation {
	c := decide.Candidate{Verdict: verdict, Wanted: wanted}
	return &decide.Generation{Kyverno: j.Kyverno(), Policy: p, Trigger: trigger, Admitted: c, Requested: c, Keys: wanted.Keys,
		Harmless: j.Harmless(policies.Ref(p.Policy)), Holdings: j.Index.Holdings(p.Policy)}
}

// Generation reads it live. It returns nil if the policy or the trigger is gone or going, or they do not match.
func (j *Judge) Generation(ctx context.Context, policy v1alpha1.PolicyRef, trigger v1alpha1.ObjectRef) (*decide.Generation, error) {
	p, exists, err := j.Policies.Live(ctx, policy.Namespace, policy.Name)
	if err != nil || !exists {
		return nil, err
	}
	r, key, hint := j.reading(ctx), downstream.KeyOf(trigger), trigger.GroupVersionKind().Version
	c := r.evaluateAs(p.Policy, key, hint, false).Candidate
	if c.Trigger.Presence == decide.ReadFailed {
		return nil, fmt.Errorf("the trigger could not be read: %s", c.Trigger.Problem)
	}
	leaving, err := r.terminating(trigger.Namespace)
	if err != nil || leaving || c.Trigger.Presence != decide.Present || c.Trigger.Terminating || !c.Verdict.MightMatch() {
		return nil, err
	}
	g := j.Expected(p, c.Trigger.Ref, c.Verdict, c.Wanted)
	g.Requested, g.HoldingsUnknown, g.Keys = r.evaluateAs(p.Policy, key, hint, true).Candidate, !j.Index.InventoryKnown(p.Policy), nil
	for _, key := range c.Wanted.Keys {
		namespace, err := r.namespace(key.Namespace)
		if err != nil {
			return nil, err
		}
		if key.Namespace == "" || (namespace != nil && namespace.DeletionTimestamp == nil) {
			g.Keys = append(g.Keys, key)
		}
	}
	return g, nil
}
