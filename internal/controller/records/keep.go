package records

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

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

// Keeps returns the annotation that a record stands in for. c may be nil.
func Keeps(c *api.Cleanup) annotation.Cleanup {
	switch {
	case c == nil || c.Spec.Reason != api.KeepRequested:
		return annotation.Unset
	case c.Spec.Keep != nil && c.Spec.Keep.Confirm:
		return annotation.Confirm
	}
	return annotation.Off
}
