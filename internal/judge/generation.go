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

// Generation is what a policy generates for a trigger now.
type Generation struct {
	Policy  policies.Policy
	Trigger v1alpha1.ObjectRef
	// Admitted is the evaluation at admission. Requested is Kyverno's for an UpdateRequest of ours, which differs.
	Admitted, Requested decide.Candidate
	// Keys are the wanted objects, less those of namespaces that are terminating or do not exist.
	Keys []cel.Key
}

// Generation reads it live. It returns nil if the policy or the trigger is gone or going, or they do not match.
func (j *Judge) Generation(ctx context.Context, policy v1alpha1.PolicyRef, trigger v1alpha1.ObjectRef) (*Generation, error) {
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
	g := &Generation{Policy: p, Trigger: c.Trigger.Ref, Admitted: c, Requested: r.evaluateAs(p.Policy, key, hint, true).Candidate}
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
