// Package kyverno knows what Kyverno is and does in one cluster.
package kyverno

import (
	"k8s.io/apimachinery/pkg/util/version"
)

// Settings are those of the running Kyverno. The zero value knows nothing, and takes the careful side.
type Settings struct {
	// Version is nil if it is not known.
	Version *version.Version
}

var v119 = version.MajorMinor(1, 19)

// ScopesByTrigger reports whether Kyverno is known to be 1.19 or later. Before that, it updates a
// downstream by deleting it, and a request that fails deletes the downstreams of other triggers.
func (s Settings) ScopesByTrigger() bool { return s.Version != nil && s.Version.AtLeast(v119) }
