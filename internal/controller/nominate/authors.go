package nominate

import (
	"slices"

	admissionv1 "k8s.io/api/admission/v1"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
)

const maxAttempts = 10

// sign names the user. Of several attempts the last one landed, and the other users' stay on record.
func (r review) sign(spec *api.CleanupSpec) {
	if r.at.IsZero() {
		return
	}
	earlier, later := api.Attempt{By: spec.ChangedBy, At: spec.ChangedAt}, api.Attempt{By: r.user, At: *records.At(r.at)}
	if spec.ReviewedAt != nil {
		if earlier.At = *spec.ReviewedAt; later.At.Before(&earlier.At) {
			earlier, later = later, earlier
		}
	}
	noted := slices.ContainsFunc(spec.EarlierAttempts, func(a api.Attempt) bool { return a.By == earlier.By })
	if earlier.By != "" && earlier.By != later.By && !noted && len(spec.EarlierAttempts) < maxAttempts {
		spec.EarlierAttempts = append(spec.EarlierAttempts, earlier)
	}
	// One user's update reaches the replicas by several ways, and need be written only once.
	if spec.ChangedBy != later.By || spec.ReviewedAt == nil {
		spec.ChangedBy, spec.ReviewedAt = later.By, &later.At
	}
}

// NamespaceReviewed takes the user of an update to a namespace, which may end the match of the triggers in it.
func (n *Nominator) NamespaceReviewed(name, resourceVersion, user string) {
	if n.Index.Namespace(name) != nil {
		n.namespaces.Add([2]string{name, index.FromNamespace(records.Clip(resourceVersion))}, review{user: records.Clip(user), at: n.Clock.Now()})
	}
}

// authorOf finds who caused a transition: in a review of the trigger or of its namespace, or else in Kyverno's own request.
func (n *Nominator) authorOf(w *witness) review {
	if r := n.reviewOf(w.name()); !r.at.IsZero() {
		return r
	}
	// A review from after the change is not the one that made it.
	if r, found := n.namespaces.Get([2]string{w.Trigger.Namespace, w.From}); found && !r.(review).at.After(w.at) {
		return r.(review)
	}
	for _, r := range slices.Backward(n.Requests(w.Policy.Name, w.Trigger.UID)) {
		deleted := r.Operation == admissionv1.Delete
		if r.User != "" && ((deleted && w.From == index.Existing) || (!deleted && r.From == w.From)) {
			return review{user: records.Clip(r.User), at: r.SeenAt}
		}
	}
	return review{}
}
