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

// DefaultAccount is the ServiceAccount of the background controller.
const DefaultAccount = "kyverno-background-controller"

// Settings are those of the running Kyverno. The zero value knows nothing, and takes the careful side.
// Callers must not modify what it points to.
type Settings struct {
	// Version is nil if it is not known.
	Version    *version.Version
	Exceptions Exceptions
	// ResourceFilters is nil if they are not known.
	ResourceFilters ResourceFilters
	// ProtectManagedResources lets only accounts in Kyverno's namespace write to a downstream.
	ProtectManagedResources Toggle
	// LabelProtection lets only Kyverno change a downstream's generate labels.
	LabelProtection Toggle

	// These narrow each of Kyverno's webhooks. They are nil if there are none, or if they are not known.
	WebhookNamespaceSelector, WebhookObjectSelector *metav1.LabelSelector
	WebhookMatchConditions                          []admissionregistrationv1.MatchCondition
}

var v119 = version.MajorMinor(1, 19)

// ScopesByTrigger reports whether Kyverno is known to be 1.19 or later. Before that, it updates a
// downstream by deleting it, and a request that fails deletes the downstreams of other triggers.
func (s Settings) ScopesByTrigger() bool { return s.Version != nil && s.Version.AtLeast(v119) }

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
