package judge

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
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

// Flags are what a command needs to decide as these settings and Kyverno's field managers do.
func (s Settings) Flags(managers []string) (flags []string) {
	var kinds []string
	for _, kind := range s.HoldKinds {
		kinds = append(kinds, kind.String())
	}
	if !sets.New(DefaultHoldKinds()...).Equal(sets.New(kinds...)) {
		flags = append(flags, "--hold-kinds="+strings.Join(kinds, ","))
	}
	if more := sets.New(managers...).Delete(downstream.Managers()...); len(more) > 0 {
		flags = append(flags, "--field-managers="+strings.Join(sets.List(more), ","))
	}
	if s.Overrides != "" {
		flags = append(flags, "--overrides="+string(s.Overrides))
	}
	return flags
}

// Protects reports whether a kind always waits for approval.
func (s Settings) Protects(kind schema.GroupKind) bool {
	return slices.ContainsFunc(s.HoldKinds, func(held schema.GroupKind) bool {
		return held.Kind == kind.Kind && (held.Group == "" || held.Group == kind.Group)
	})
}
