package judge

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
)

// DefaultHoldKinds returns the kinds that wait for approval unless a flag says otherwise.
func DefaultHoldKinds() []string {
	return []string{"Namespace", "PersistentVolumeClaim", "PersistentVolume", "CustomResourceDefinition.apiextensions.k8s.io"}
}

// Settings are the operator's choices.
type Settings struct {
	// HoldKinds without a group stand for that kind in any group.
	HoldKinds []schema.GroupKind
	Observe   bool
	// GateOff is set if nothing stops Kyverno from putting an object back.
	GateOff bool
	// Delay, Overrides and Drift are for the policies that have none of their own.
	Delay     time.Duration
	Overrides annotation.Overrides
	Drift     annotation.Drift
}

// Protects reports whether a kind always waits for approval.
func (s Settings) Protects(kind schema.GroupKind) bool {
	return slices.ContainsFunc(s.HoldKinds, func(held schema.GroupKind) bool {
		return held.Kind == kind.Kind && (held.Group == "" || held.Group == kind.Group)
	})
}
