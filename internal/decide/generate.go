package decide

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	settings "github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Generation is what a policy generates for a trigger now.
type Generation struct {
	Kyverno  settings.Settings
	Policy   policies.Policy
	Trigger  api.ObjectRef
	Resource schema.GroupResource
	// Metadata is the trigger's. It has no UID if its labels were not read.
	Metadata metav1.ObjectMeta
	// Namespace holds the trigger, or is the trigger. It is nil outside namespaces.
	Namespace *corev1.Namespace
	// Output is set if the trigger has a downstream's labels, and OutputWanted if the policy that they name does generate it.
	Output, OutputWanted bool
	// ListsOutput is set if the policy lists objects that it generated, or that another policy with lookups did.
	ListsOutput bool
	// Admitted is the evaluation at admission. Requested is Kyverno's for an UpdateRequest of ours, which differs.
	Admitted, Requested Candidate
	// Keys are the wanted objects, less those of namespaces that are terminating or do not exist.
	Keys []cel.Key
	// Random are the objects with a value that cannot be repeated. MayChangeRandom is set if someone has agreed to new ones.
	Random          []cel.Key
	MayChangeRandom bool
	// RendersOtherwise is set if the two evaluations give an object different contents.
	RendersOtherwise bool
	// Holdings counts the policy's downstreams by kind. Harmless is set if a request that fails costs none of them, and Futile if one has failed.
	Holdings                          map[schema.GroupKind]int
	Harmless, HoldingsUnknown, Futile bool
}

const randomSibling = "Kyverno would render all of the trigger's objects again, and so change a value that cannot be repeated, such as a password"

// ChangesRandom reports whether a request would render such a value again, in an object that exists.
func ChangesRandom(g *Generation, missing []cel.Key) bool {
	return (g.Kyverno.Version == nil || g.Kyverno.ScopesByTrigger()) && slices.ContainsFunc(g.Random, func(key cel.Key) bool { return !slices.Contains(missing, key) })
}

// Obstacle says why we may not ask Kyverno to generate what is missing, or returns "".
// The cause is DownstreamLost for a repair, DownstreamMissing for the server's backfill, DownstreamDrifted for contents, and empty if a person asks.
func Obstacle(g *Generation, cause api.Cause, missing []cel.Key) string {
	const instead = "; update the trigger to have Kyverno generate it"
	exclusion, why := Excluded(g)
	repair := cause == api.DownstreamLost || cause == api.DownstreamDrifted
	if cause == "" && exclusion == UserMayBeExcluded && g.Metadata.CreationTimestamp.Unix() < g.Policy.Created {
		// There was no policy yet to exclude its creation from.
		exclusion = NotExcluded
	}
	switch {
	// A repair has passed Repairable, which answers the weaker exclusions.
	case exclusion == TriggerExcluded, exclusion != NotExcluded && !repair:
		return why
	case cause == api.DownstreamDrifted && !g.Kyverno.UpdatesInPlace():
		return "Kyverno is not known to be 1.19.1 or later. Before that it updates no object in place, and a request may delete others" + instead
	case cause == api.DownstreamMissing && (g.Output || g.ListsOutput):
		return "it follows from another generated object, and generating such objects unasked might never end"
	case g.Admitted.Verdict.Result != cel.Match:
		return g.Admitted.Verdict.String() + instead
	case g.Admitted.Wanted.Incomplete != "":
		return g.Admitted.Wanted.Detail + instead
	case g.Requested.Verdict.Result != cel.Match:
		return "Kyverno evaluates our request as a CREATE with an empty userInfo, and then " + g.Requested.Verdict.String() + instead
	case g.Requested.Wanted.Incomplete != "":
		return "our request has no admission request behind it, and then " + g.Requested.Wanted.Detail + instead
	case !sets.New(g.Requested.Wanted.Keys...).Equal(sets.New(g.Admitted.Wanted.Keys...)):
		return "our request has no admission request behind it, and Kyverno would then generate other objects" + instead
	case g.RendersOtherwise, slices.ContainsFunc(g.Policy.Unrepeatable(), func(in string) bool { return in == "oldObject" || strings.HasPrefix(in, "request.") }):
		return "what it generates depends on the original request, so Kyverno would generate it differently" + instead
	case !repair && g.Kyverno.ResourceFilters == nil:
		return "Kyverno's resourceFilters are not known, and may leave the trigger out; set --kyverno-resource-filters"
	case len(missing) < len(g.Keys) && !g.Policy.Synchronized && (g.Kyverno.Version == nil || g.Kyverno.ScopesByTrigger()):
		return "Kyverno would also render the trigger's other objects again, and under a policy that is not synchronized they may have been edited"
	case ChangesRandom(g, missing) && !g.MayChangeRandom:
		return randomSibling + instead
	case g.Harmless:
		return ""
	// Before 1.19, a request that creates nothing of some kind deletes every object of that kind that the policy has, for all triggers.
	case len(g.Keys) < len(g.Requested.Wanted.Keys):
		return "it also generates into a namespace that is not there, and before 1.19 a request that fails deletes the policy's other downstreams" + instead
	case g.HoldingsUnknown:
		return "not all of the policy's downstreams are known, and before 1.19 a request may delete them" + instead
	case g.Futile:
		return "Kyverno did not generate it, and before 1.19 each request that fails deletes the policy's other downstreams" + instead
	case cause != api.DownstreamLost && len(g.Holdings) > 0:
		return "the request could fail, and a Kyverno before 1.19 would then delete the policy's other downstreams" + instead
	}
	for kind := range g.Holdings {
		if !slices.ContainsFunc(missing, func(key cel.Key) bool { return key.GroupKind == kind }) {
			return "asked for this alone, a Kyverno before 1.19 would delete the policy's objects of other kinds" + instead
		}
	}
	return ""
}
