package repair

import (
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// obstacle says why a generating UpdateRequest would not help or would do harm, or returns "".
func (r *Repairer) obstacle(status api.CleanupStatus, desire *judge.Desire, missing []cel.Key) string {
	const instead = "; update the trigger to have Kyverno generate it"
	trigger, _ := r.Judge.Index.Catalog.ByKind(desire.Trigger.GroupVersionKind().GroupKind())
	kyverno := r.Judge.Kyverno()
	switch {
	case kyverno.Filters(desire.Trigger.GroupVersionKind(), desire.Trigger.Namespace, desire.Trigger.Name):
		return "Kyverno's resourceFilters make it ignore the trigger; take the trigger out of them to have Kyverno generate it"
	case desire.Verdict.Result != cel.Match:
		return desire.Verdict.String() + instead
	case desire.Wanted.Incomplete != "":
		return desire.Wanted.Detail + instead
	case !desire.Policy.GeneratesOn(admissionregistrationv1.Create, trigger.GroupResource()):
		return "Kyverno evaluates a repair as a CREATE, which the policy does not list" + instead
	}
	if desire.Policy.Namespace != "" || kyverno.ScopesByTrigger() {
		return ""
	}
	// Before 1.19, a request that creates nothing of some kind deletes every object of that kind that the policy has, for all triggers.
	if futile(status) {
		return "Kyverno did not generate it, and before 1.19 each request that fails deletes the policy's other downstreams" + instead
	}
	for kind := range r.Judge.Index.Holdings(desire.Policy) {
		if !slices.ContainsFunc(missing, func(key cel.Key) bool { return key.GroupKind == kind }) {
			return "asked for this alone, a Kyverno before 1.19 would delete the policy's objects of other kinds" + instead
		}
	}
	return ""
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
