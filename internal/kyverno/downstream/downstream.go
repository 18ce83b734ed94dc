// Package downstream reads what Kyverno's labels say about a generated object.
package downstream

import (
	"encoding/json"
	"slices"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// The labels that Kyverno puts on a downstream.
const (
	ManagedByLabel = "app.kubernetes.io/managed-by"
	// PolicyLabel is also the selector that finds every downstream.
	PolicyLabel = prefix + "policy-name"
	// SourceLabel is on a clone.
	SourceLabel = prefix + "source-uid"

	prefix         = "generate.kyverno.io/"
	ruleLabel      = prefix + "rule-name"
	uidLabel       = prefix + "trigger-uid"
	nameLabel      = prefix + "trigger-name"
	namespaceLabel = prefix + "trigger-namespace"
	groupLabel     = prefix + "trigger-group"
	versionLabel   = prefix + "trigger-version"
	kindLabel      = prefix + "trigger-kind"
)

// Finalizer was put on downstreams by earlier releases. We only take it off.
const Finalizer = "gpol-reaper.io/disown"

// Managers returns the field managers under which Kyverno is known to write.
func Managers() []string {
	return []string{"background-controller", ApplyManager, "Kyverno", AdoptManager}
}

// ApplyManager is Kyverno's field manager under server-side apply.
const ApplyManager = "kyverno-generate"

// AdoptManager is the field manager of the labels that adopt writes in Kyverno's place.
const AdoptManager = "gpol-reaper-adopt"

// Origin is who put the labels on an object.
type Origin uint8

// The origins. The zero value is the one that deletes nothing.
const (
	// Foreign is no GeneratingPolicy's downstream.
	Foreign Origin = iota
	// Copied has the labels, but Kyverno did not write all of them.
	Copied
	// Mixed has a ClusterPolicy's rule-name as well.
	Mixed
	// Generated is Kyverno's beyond doubt.
	Generated
)

// Subject is one trigger under one policy label. It goes by name, so that a
// restored trigger inherits the downstreams of its namesake.
type Subject struct {
	Policy  string
	Trigger cel.Key
}

// SubjectOf returns the subject of a record.
func SubjectOf(c *v1alpha1.Cleanup) Subject {
	return Subject{c.Spec.Policy.Name, KeyOf(c.Spec.Trigger)}
}

// KeyOf drops the version and the UID.
func KeyOf(ref v1alpha1.ObjectRef) cel.Key {
	return cel.Key{GroupKind: ref.GroupVersionKind().GroupKind(), Namespace: ref.Namespace, Name: ref.Name}
}

// RefOf is the inverse of KeyOf.
func RefOf(key cel.Key, version string, uid types.UID) v1alpha1.ObjectRef {
	return v1alpha1.ObjectRef{
		APIVersion: key.WithVersion(version).GroupVersion().String(), Kind: key.Kind,
		Namespace: key.Namespace, Name: key.Name, UID: uid,
	}
}

// Object is the metadata of a downstream. It never changes once it is made.
type Object struct {
	cel.Key
	Version, ResourceVersion string
	UID                      types.UID
	// Subject's trigger has no name if the label is absent.
	Subject        Subject
	TriggerVersion string
	TriggerUID     types.UID
	// SourceUID is set on a clone.
	SourceUID  types.UID
	Finalizers []string
	// Contents is a drift.Digest. Only the inventory has it, and only while contents are compared.
	Contents unique.Handle[string]
	// RestoredAt is set if Velero made the object.
	RestoredAt *metav1.Time
	DeletedAt  *metav1.Time
	// Legacy names the ClusterPolicy or Policy whose labels it has, if any.
	Legacy *v1alpha1.PolicyRef
	// LegacyCopied is set if Kyverno did not write those labels.
	LegacyCopied bool
	// Adopted is set until Kyverno has rendered an object that adopt handed over.
	Adopted bool
	Origin  Origin
	Cleanup annotation.Cleanup
	// CleanupByUser is set if it has that annotation, and not because its policy renders it.
	CleanupByUser bool
}

// Finalized reports whether the object carries our finalizer.
func (o *Object) Finalized() bool { return slices.Contains(o.Finalizers, Finalizer) }

// Tracked reports whether the inventory lists the object. One with our
// finalizer may have lost a label and look foreign, and must not be lost from sight.
func (o *Object) Tracked() bool { return o.Origin != Foreign || o.Finalized() }

// Ref names the object in a record.
func (o *Object) Ref() v1alpha1.ObjectRef { return RefOf(o.Key, o.Version, o.UID) }

// shared makes the many equal strings of a large inventory one string.
func shared(s string) string { return unique.Make(s).Value() }

// Parse reads an object's metadata. managers are Kyverno's field managers.
func Parse(gvk schema.GroupVersionKind, m metav1.Object, managers []string) *Object {
	labels := m.GetLabels()
	_, adopted := m.GetAnnotations()[annotation.AdoptedKey]
	// Kyverno's update drops that annotation, but its server-side apply does not.
	adopted = adopted && !writtenBy([]string{ApplyManager}, m)
	legacy, cleanup := legacyOf(gvk.GroupKind(), m, managers), annotation.OfObject(m.GetAnnotations())
	var restoredAt *metav1.Time
	if _, restored := labels["velero.io/restore-name"]; restored {
		restoredAt = new(m.GetCreationTimestamp())
	}
	return &Object{
		Key:     cel.Key{GroupKind: gvk.GroupKind(), Namespace: shared(m.GetNamespace()), Name: shared(m.GetName())},
		Version: gvk.Version, ResourceVersion: m.GetResourceVersion(), UID: m.GetUID(),
		Subject: Subject{shared(labels[PolicyLabel]), cel.Key{
			GroupKind: schema.GroupKind{Group: shared(labels[groupLabel]), Kind: shared(labels[kindLabel])},
			Namespace: shared(labels[namespaceLabel]), Name: shared(labels[nameLabel]),
		}},
		TriggerVersion: shared(labels[versionLabel]), TriggerUID: types.UID(shared(labels[uidLabel])),
		SourceUID:  types.UID(shared(labels[SourceLabel])),
		Finalizers: m.GetFinalizers(), RestoredAt: restoredAt, DeletedAt: m.GetDeletionTimestamp(),
		Legacy: legacy, LegacyCopied: legacy != nil && !writtenBy(managers, m), Adopted: adopted,
		Origin: originOf(gvk.GroupKind(), m, managers), Cleanup: cleanup, CleanupByUser: cleanup != annotation.Unset && !rendered(managers, m),
	}
}

func originOf(kind schema.GroupKind, m metav1.Object, managers []string) Origin {
	labels := m.GetLabels()
	_, hasRule := labels[ruleLabel]
	_, hasName := labels[nameLabel]
	written := labels[ManagedByLabel] == "kyverno" && writtenBy(managers, m)
	switch {
	case labels[PolicyLabel] == "", hasRule && !hasName:
		return Foreign
	case labels[kindLabel] == "":
		// Kyverno also puts the policy's name on its own UpdateRequests.
		return Foreign
	case !written && inherits(kind, m):
		return Foreign
	case hasRule:
		return Mixed
	case !written:
		return Copied
	default:
		return Generated
	}
}

// writtenBy reports whether the managers own every label that points at the policy or the trigger.
func writtenBy(managers []string, m metav1.Object) bool {
	var fields struct {
		Metadata struct {
			Labels map[string]struct{} `json:"f:labels"`
		} `json:"f:metadata"`
	}
	for _, entry := range m.GetManagedFields() {
		// Each entry adds to the same map.
		if slices.Contains(managers, entry.Manager) && entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			return false
		}
	}
	for _, label := range []string{PolicyLabel, uidLabel, nameLabel, namespaceLabel, groupLabel, kindLabel} {
		_, present := m.GetLabels()[label]
		if _, owned := fields.Metadata.Labels["f:"+label]; present && !owned {
			return false
		}
	}
	return true
}

// Tenant returns the namespace whose namespaced policy could have generated the
// object: one that holds both the object and its trigger. Otherwise it returns "".
func (o *Object) Tenant() string {
	t := o.Subject.Trigger
	if t.Namespace == o.Namespace || (t.GroupKind == schema.GroupKind{Kind: "Namespace"} && t.Name == o.Namespace) {
		return o.Namespace
	}
	return ""
}
