package v1alpha1

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// GateReview is the gate's answer to one request of Kyverno's.
type GateReview struct {
	At metav1.MicroTime `json:"at"`
	// Operation is CREATE or DELETE.
	Operation admissionv1.Operation `json:"operation"`
	Object    ObjectRef             `json:"object"`
	Allowed   bool                  `json:"allowed"`
	Reason    Reason                `json:"reason,omitempty"`
	Message   string                `json:"message,omitempty"`
}

func (g GateReview) String() string {
	switch {
	case g.Allowed:
		return fmt.Sprintf("Kyverno deleted %s, and the gate let it: %s", g.Object, g.Message)
	case g.Operation == admissionv1.Create:
		return fmt.Sprintf("The gate refused to let Kyverno create %s again: %s", g.Object, g.Message)
	default:
		return fmt.Sprintf("The gate refused to let Kyverno delete %s: %s", g.Object, g.Message)
	}
}

// RefusedDeletion reports whether the gate kept Kyverno from deleting an object.
func (c *Cleanup) RefusedDeletion(uid types.UID) bool { return c.reviewedDeletion(uid, false) }

// RefusedDeletions returns all such answers.
func (c *Cleanup) RefusedDeletions() []GateReview {
	return slices.DeleteFunc(slices.Clone(c.Spec.Gate), func(g GateReview) bool { return g.Operation != admissionv1.Delete || g.Allowed })
}

// DeletedByKyverno reports whether the gate let Kyverno delete an object.
func (c *Cleanup) DeletedByKyverno(uid types.UID) bool { return c.reviewedDeletion(uid, true) }

func (c *Cleanup) reviewedDeletion(uid types.UID, allowed bool) bool {
	return slices.ContainsFunc(c.Spec.Gate, func(g GateReview) bool {
		return g.Operation == admissionv1.Delete && g.Object.UID == uid && g.Allowed == allowed
	})
}

// RefusedRecreation reports whether the gate kept Kyverno from creating an object again.
func (c *Cleanup) RefusedRecreation(ref ObjectRef) bool {
	return slices.ContainsFunc(c.Spec.Gate, func(g GateReview) bool {
		return g.Operation == admissionv1.Create && g.Object.String() == ref.String()
	})
}
