// Package kyverno knows what Kyverno is and does in one cluster.
package kyverno

import (
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

// Toggle is a setting that is on, off, or, as its zero value, not known.
type Toggle string

// The known states.
const (
	On  Toggle = "on"
	Off Toggle = "off"
)

// defaultAccount is the background controller's ServiceAccount in a default install.
const defaultAccount = "kyverno-background-controller"

// Settings are those of the running Kyverno. The zero value knows nothing, and takes the careful side.
// Callers must not modify what it points to.
type Settings struct {
	// Version is nil if it is not known.
	Version *version.Version
	// BackgroundUser is the background controller as an admission review names it. If its
	// ServiceAccount is not known, this is the one of a default install.
	BackgroundUser        string
	BackgroundUserGuessed bool
	Exceptions            Exceptions
	// ResourceFilters is nil if they are not known.
	ResourceFilters ResourceFilters
	// ProtectManagedResources lets only accounts in Kyverno's namespace write to a downstream.
	ProtectManagedResources Toggle
	// LabelProtection lets only Kyverno change a downstream's generate labels.
	LabelProtection Toggle

	// These narrow each of Kyverno's webhooks. They are nil if there are none, or if they are not known.
	WebhookNamespaceSelector, WebhookObjectSelector *metav1.LabelSelector
	WebhookMatchConditions                          []admissionregistrationv1.MatchCondition
	// Excluded are those whose requests Kyverno ignores.
	Excluded []Requester
}

var (
	v119  = version.MajorMinor(1, 19)
	v1191 = v119.WithPatch(1)
)

// ScopesByTrigger reports whether Kyverno is known to be 1.19.0 or later. Before that, a generating
// request skips the objects that exist, and one that fails deletes the downstreams of other triggers.
func (s Settings) ScopesByTrigger() bool { return s.Version != nil && s.Version.AtLeast(v119) }

// UpdatesInPlace reports whether Kyverno is known to be 1.19.1 or later, so that its DELETEs may be refused. Before that, it
// deletes and recreates every downstream after a policy edit and in each hourly pass.
func (s Settings) UpdatesInPlace() bool {
	return s.Version != nil && (s.Version.AtLeast(v1191) || s.floating119())
}

// floating119 reports the tag 1.19, which mirrors move to the newest patch. Taking it for 1.19.0 would let go of held objects.
func (s Settings) floating119() bool {
	return len(s.Version.Components()) == 2 && s.Version.EqualTo(v119)
}

// Exceptions says where Kyverno honours PolicyExceptions.
type Exceptions struct {
	Enabled Toggle
	// Namespace is empty for any.
	Namespace string
}

// Honours reports whether an exception in the namespace may count.
func (e Exceptions) Honours(namespace string) bool {
	return e.Enabled != Off && (e.Namespace == "" || e.Namespace == namespace)
}
