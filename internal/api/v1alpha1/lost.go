package v1alpha1

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LostHold says that an object was deleted, by someone other than gpol-reaper, although it was to stay.
type LostHold struct {
	At metav1.MicroTime `json:"at"`
	// Reason is why it was to stay.
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

// LostHoldsShow is how long a lost hold needs attention, unless its Cleanup is deleted sooner.
const LostHoldsShow = 24 * time.Hour

// LostHolds returns the objects whose hold was lost within that time.
func (c *Cleanup) LostHolds(now time.Time) []DownstreamStatus {
	old := func(e DownstreamStatus) bool { return e.LostHold == nil || now.Sub(e.LostHold.At.Time) > LostHoldsShow }
	if !slices.ContainsFunc(c.Status.Downstreams, func(e DownstreamStatus) bool { return !old(e) }) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.Status.Downstreams), old)
}
