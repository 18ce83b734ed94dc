package records

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// A standing record is state, and no history: it has a name that follows from its object, and goes when that does. A
// request to keep an object and a deletion that we owe Kyverno each have their own, so that undoing one leaves the other.

// AddStanding adds what an object's standing records say. Either may be nil.
func AddStanding(f *decide.Facts, keep, owed *api.Cleanup) {
	if f.KeepRequest, f.KeepAnnotated = KeepRequest(keep), IsOverride(keep); owed != nil {
		f.OwedUnder = &owed.Spec.Policy
		f.Owe()
	}
}

// IsOverride reports whether a record was copied from an annotation that a tenant may have set. c may be nil.
func IsOverride(c *api.Cleanup) bool {
	return c != nil && c.Spec.Keep != nil && c.Spec.Keep.Annotated && (c.Spec.Keep.Override || c.Labels[overrideLabel] != "")
}

// OwedName is the name of the record of a deletion that the gate refused Kyverno for another trigger's sake.
// That deletion falls to us when the other trigger leaves, however much later.
// It goes by name, since a tenant can have Kyverno put the object back under a new UID.
func OwedName(subject downstream.Subject, key cel.Key) string {
	return Name("owed", key.Group, key.String(), subject.Policy, subject.Trigger.Group, subject.Trigger.String())
}

// IsOwed reports whether a record is one of those.
func IsOwed(c *api.Cleanup) bool {
	return len(c.Spec.Downstreams) > 0 && c.Name == OwedName(downstream.SubjectOf(c), downstream.KeyOf(c.Spec.Downstreams[0]))
}

// KeepsOnly selects the records that keep an object.
var KeepsOnly = metav1.ListOptions{LabelSelector: reasonLabel + "=" + string(api.KeepRequested)}

// KeepName is the name of the record that keeps an object.
func KeepName(key cel.Key) string { return Name("keep", key.Group, key.Kind, key.Namespace, key.Name) }

// KeepSpec is that record's spec.
func KeepSpec(o *downstream.Object, keep api.Keep, now time.Time) api.CleanupSpec {
	keep.Object = o.Ref()
	message := o.String() + " is kept for good"
	if keep.Confirm {
		message = o.String() + " is only deleted on approval"
	}
	return api.CleanupSpec{
		Policy: api.PolicyRef{Name: o.Subject.Policy}, Trigger: downstream.RefOf(o.Subject.Trigger, o.TriggerVersion, o.TriggerUID),
		Reason: api.KeepRequested, Evidence: api.Witnessed, ChangedAt: *At(now), Message: Clip(message), Keep: &keep,
	}
}

// KeepRequest returns the annotation that a record stands in for. c may be nil.
func KeepRequest(c *api.Cleanup) annotation.Cleanup {
	switch {
	case c == nil || c.Spec.Reason != api.KeepRequested:
		return annotation.Unset
	case c.Spec.Keep != nil && c.Spec.Keep.Confirm:
		return annotation.Confirm
	}
	return annotation.Off
}
