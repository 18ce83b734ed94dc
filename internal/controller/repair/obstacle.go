package repair

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// obstacle says why a generating UpdateRequest would not help or would do harm, or returns "".
func (r *Controller) obstacle(status api.CleanupStatus, g *judge.Generation, missing []cel.Key) string {
	const instead = "; update the trigger to have Kyverno generate it"
	requested := g.Requested
	switch {
	case r.Kyverno().Filters(g.Trigger.GroupVersionKind(), g.Trigger.Namespace, g.Trigger.Name):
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
	case r.harmless(policies.Ref(g.Policy.Policy)):
		return ""
	case len(g.Keys) < len(requested.Wanted.Keys):
		return "it also generates into a namespace that is not there, and before 1.19 a request that fails deletes the policy's other downstreams" + instead
	}
	// Before 1.19, a request that creates nothing of some kind deletes every object of that kind that the policy has, for all triggers.
	if futile(status) {
		return "Kyverno did not generate it, and before 1.19 each request that fails deletes the policy's other downstreams" + instead
	}
	for kind := range r.Index.Holdings(g.Policy.Policy) {
		if !slices.ContainsFunc(missing, func(key cel.Key) bool { return key.GroupKind == kind }) {
			return "asked for this alone, a Kyverno before 1.19 would delete the policy's objects of other kinds" + instead
		}
	}
	return ""
}

func fromRequest(input string) bool {
	return input == "oldObject" || strings.HasPrefix(input, "request.")
}

// harmless reports whether a request that fails, or generates nothing, costs no other object.
func (r *Controller) harmless(policy api.PolicyRef) bool {
	return policy.Namespace != "" || r.Kyverno().ScopesByTrigger()
}

// futile reports whether Kyverno has carried out a request that brought nothing back, or nothing for long.
func futile(status api.CleanupStatus) bool {
	var answered, returns int32
	for _, request := range status.UpdateRequests {
		if state := urwriter.State(request.State); state == urwriter.Completed || state == urwriter.Failed {
			answered++
		}
	}
	for _, e := range status.Downstreams {
		returns = max(returns, e.Returns)
	}
	return answered > returns || returns >= fightRepairs
}
