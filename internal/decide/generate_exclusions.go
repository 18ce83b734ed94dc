package decide

import (
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
)

// Exclusion is how far Kyverno was told to leave a trigger out. Each is stronger than the one before.
type Exclusion uint8

// The exclusions.
const (
	NotExcluded Exclusion = iota
	// UserMayBeExcluded depends on who wrote the trigger, which nothing records.
	UserMayBeExcluded
	// MayBeExcluded depends on labels that a tenant could have written.
	MayBeExcluded
	// WriteExcluded is a trigger whose creation Kyverno ignored. It may have generated for it on another occasion.
	WriteExcluded
	// TriggerExcluded is one that Kyverno's ConfigMap leaves out, whoever writes it.
	TriggerExcluded
)

// Excluded says whether Kyverno was told to leave the trigger out, and by what. Kyverno itself applies only
// its resourceFilters to an UpdateRequest, so one of ours would get around all the rest.
//
// The ConfigMap's matchConditions are not here: Kyverno puts them only on the webhooks of ClusterPolicies.
func Excluded(g *Generation) (Exclusion, string) {
	// Before 1.19 a policy has no such setting, and Kyverno reacts to its own writes.
	skipsOutput := g.Output && !g.Policy.HearsBackground && (g.Kyverno.Version == nil || g.Kyverno.ScopesByTrigger())
	_, mirrorPod := g.Metadata.GetAnnotations()[corev1.MirrorPodAnnotationKey]
	switch users := g.Kyverno.ExcludedWriters(g.Resource, mirrorPod); {
	case g.Kyverno.Filters(g.Trigger.GroupVersionKind(), g.Trigger.Namespace, g.Trigger.Name):
		return TriggerExcluded, "Kyverno's resourceFilters make it ignore the trigger; take the trigger out of them to have Kyverno generate it"
	case g.Namespace != nil && !g.Kyverno.SelectsNamespace(g.Namespace.Labels):
		return TriggerExcluded, "the namespaceSelector under webhooks in Kyverno's ConfigMap leaves the trigger out"
	case g.Metadata.UID != "" && !g.Kyverno.SelectsObject(g.Metadata.Labels):
		return TriggerExcluded, "the objectSelector under webhooks in Kyverno's ConfigMap leaves the trigger out"
	case !g.Policy.Admission && !g.Policy.GenerateExisting:
		return WriteExcluded, "the policy has both admission and generateExisting off, so Kyverno generates nothing"
	case skipsOutput && g.OutputWanted:
		return WriteExcluded, "Kyverno generated the trigger, and the policy has skipBackgroundRequests on"
	case skipsOutput:
		return MayBeExcluded, "the trigger's labels say that Kyverno generated it, and the policy has skipBackgroundRequests on"
	case g.Policy.Admission && len(users) > 0:
		return UserMayBeExcluded, "Kyverno's ConfigMap has it ignore requests by " + strings.Join(users, ", ") + ", and who wrote the trigger is not known"
	}
	return NotExcluded, ""
}

// Loss is what is known about a wanted object that was seen with a downstream's labels, and is gone or has drifted.
type Loss struct {
	// Generated is set if an UpdateRequest was seen to generate for this very trigger.
	Generated bool
	// Planted is set if the object appeared while we watched, and no UpdateRequest generated it.
	Planted bool
	// Cleaned is set if one of our Cleanups removed it.
	Cleaned bool
	// Predates is set if it has drifted, and is older than the policy's last edit.
	Predates bool
}

// Repairable reports whether the loss counts as that of something which Kyverno generated. The object's labels
// and field manager prove nothing: a tenant can write them, and delete the object to have the real ones generated.
func Repairable(g *Generation, loss Loss) bool {
	switch exclusion, _ := Excluded(g); {
	case loss.Generated:
		return true
	case loss.Planted || exclusion != NotExcluded:
		return false
	case g.Policy.Backfills():
		// It would be generated even if it had never existed.
		return true
	case !g.Policy.Admission:
		return false
	}
	// What is left is that Kyverno was shown the trigger under this policy. A tenant who can forge
	// the time of that can also update the trigger, and Kyverno then generates by itself.
	shown, since := g.Metadata.CreationTimestamp.Unix(), g.Policy.Edited
	for _, entry := range g.Metadata.ManagedFields {
		if entry.Time != nil && entry.Subresource == "" && g.Policy.GeneratesOn(admissionregistrationv1.Update, g.Resource) {
			shown = max(shown, entry.Time.Unix())
		}
	}
	if loss.Cleaned || loss.Predates {
		// The edit may be the one that undid the cause of our deletion, or the one that the object has not followed.
		since = g.Policy.Created
	}
	return shown >= since
}
