package cel

import (
	"context"
	"fmt"

	policies "github.com/kyverno/api/api/policies.kyverno.io/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// exception is a compiled PolicyException. Conditions that do not compile are
// left out, which widens it: when in doubt, the trigger is covered.
type exception struct {
	clause     Clause
	conditions []*program
}

func (c *compiler) exception(object *unstructured.Unstructured) {
	e := exception{clause: Clause{Field: fmt.Sprintf("PolicyException %s/%s", object.GetNamespace(), object.GetName())}}
	if spec, err := decodeSpec[policies.PolicyExceptionSpec](object); err == nil {
		errs, lookups := c.errs, c.policy.lookups
		e.conditions = c.conditions(spec.MatchConditions)
		c.errs, c.policy.lookups = errs, lookups
	}
	c.policy.exceptions = append(c.policy.exceptions, e)
}

// excepted returns the first exception that no false condition rules out.
func (p *Policy) excepted(ctx context.Context, t Trigger) *Clause {
	for i := range p.exceptions {
		// No Cluster: a tenant may write an exception to a cluster's policy, and must not read through it.
		e := &evaluation{ctx: ctx, policy: p, trigger: t}
		if e.all(p.exceptions[i].conditions, nil).Result != NoMatch {
			return &p.exceptions[i].clause
		}
	}
	return nil
}
