package judge

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

const instead = "; update the trigger to have Kyverno generate it"

// Obstacle says why a generating UpdateRequest for what is missing would not help or would do harm, or returns "".
// futile is set if one has failed, and untried if Kyverno was never seen to generate these objects.
func (j *Judge) Obstacle(g *Generation, missing []cel.Key, futile, untried bool) string {
	requested := g.Requested
	switch {
	case j.Kyverno().Filters(g.Trigger.GroupVersionKind(), g.Trigger.Namespace, g.Trigger.Name):
		return "Kyverno's resourceFilters make it ignore the trigger; take the trigger out of them to have Kyverno generate it"
	case g.Admitted.Verdict.Result != cel.Match:
		return g.Admitted.Verdict.String() + instead
	case g.Admitted.Wanted.Incomplete != "":
		return g.Admitted.Wanted.Detail + instead
	case requested.Verdict.Result != cel.Match:
		return "Kyverno evaluates our request as a CREATE by nobody, and then " + requested.Verdict.String() + instead
	case requested.Wanted.Incomplete != "":
		return "our request has no admission request behind it, and then " + requested.Wanted.Detail + instead
	case !sets.New(requested.Wanted.Keys...).Equal(sets.New(g.Admitted.Wanted.Keys...)):
		return "our request has no admission request behind it, and Kyverno would then generate other objects" + instead
	case slices.ContainsFunc(g.Policy.Unrepeatable(), fromRequest):
		return "what it generates depends on the original request, so Kyverno would generate it differently" + instead
	case untried && j.Kyverno().ResourceFilters == nil:
		return "Kyverno's resourceFilters are not known, and may leave the trigger out; set --kyverno-resource-filters"
	case j.Overwrites(g.Policy, len(missing) < len(g.Keys)):
		return "Kyverno would also render the trigger's other objects again, and under a policy that is not synchronized they may have been edited"
	case j.Harmless(policies.Ref(g.Policy.Policy)):
		return ""
	case len(g.Keys) < len(requested.Wanted.Keys):
		return "it also generates into a namespace that is not there, and before 1.19 a request that fails deletes the policy's other downstreams" + instead
	}
	if !j.Index.InventoryKnown(g.Policy.Policy) {
		return "not all of the policy's downstreams are known, and before 1.19 a request may delete them" + instead
	}
	// Before 1.19, a request that creates nothing of some kind deletes every object of that kind that the policy has, for all triggers.
	if futile {
		return "Kyverno did not generate it, and before 1.19 each request that fails deletes the policy's other downstreams" + instead
	}
	for kind := range j.Index.Holdings(g.Policy.Policy) {
		if untried {
			return "the request could fail, and a Kyverno before 1.19 would then delete the policy's other downstreams" + instead
		}
		if !slices.ContainsFunc(missing, func(key cel.Key) bool { return key.GroupKind == kind }) {
			return "asked for this alone, a Kyverno before 1.19 would delete the policy's objects of other kinds" + instead
		}
	}
	return ""
}

func fromRequest(input string) bool {
	return input == "oldObject" || strings.HasPrefix(input, "request.")
}

// Harmless reports whether a request that fails, or generates nothing, costs no other object.
func (j *Judge) Harmless(policy api.PolicyRef) bool {
	return policy.Namespace != "" || j.Kyverno().ScopesByTrigger()
}

// Overwrites reports whether a request could undo a user's edits: from 1.19 Kyverno renders all of a trigger's objects.
func (j *Judge) Overwrites(p policies.Policy, triggerHasSome bool) bool {
	return triggerHasSome && !p.Synchronized && (j.Kyverno().Version == nil || j.Kyverno().ScopesByTrigger())
}

// MayBackfill is as much of Obstacle, for objects that were never generated, as needs no read.
func (j *Judge) MayBackfill(p *cel.Policy) bool {
	return j.Kyverno().ResourceFilters != nil && !slices.ContainsFunc(p.Unrepeatable(), fromRequest) &&
		(j.Harmless(policies.Ref(p)) || len(j.Index.Holdings(p)) == 0)
}

// Lacking returns those of a trigger's objects that do not exist.
func (j *Judge) Lacking(ctx context.Context, g *Generation) (missing []cel.Key, _ error) {
	for _, key := range g.Keys {
		if o, err := j.Read(ctx, key); err != nil {
			return nil, err
		} else if o == nil {
			missing = append(missing, key)
		}
	}
	return missing, nil
}
