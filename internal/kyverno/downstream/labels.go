package downstream

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const (
	policyNamespaceLabel = prefix + "policy-namespace"
	// provenanceAnnotation is Kyverno's signature after 1.19.1, which nobody else may write.
	provenanceAnnotation = prefix + "provenance"
)

// inherits reports whether a controller may have passed a downstream's labels on to the object, as from a Service to its endpoints.
func inherits(kind schema.GroupKind, m metav1.Object) bool {
	return metav1.GetControllerOfNoCopy(m) != nil || kind == schema.GroupKind{Kind: "Endpoints"}
}

func legacyOf(kind schema.GroupKind, m metav1.Object, managers []string) *v1alpha1.PolicyRef {
	labels := m.GetLabels()
	if labels[ruleLabel] == "" || labels[PolicyLabel] == "" || labels[kindLabel] == "" || (inherits(kind, m) && !writtenBy(managers, m)) {
		return nil
	}
	return &v1alpha1.PolicyRef{Namespace: shared(labels[policyNamespaceLabel]), Name: shared(labels[PolicyLabel])}
}

// rendered reports whether Kyverno wrote our annotation.
func rendered(managers []string, m metav1.Object) bool {
	return slices.ContainsFunc(m.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return slices.Contains(managers, entry.Manager) && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+annotation.Key+`"`))
	})
}

// Unlabelled reports whether labels name neither a policy nor the source of a clone.
func Unlabelled(labels map[string]string) bool {
	_, generated := labels[PolicyLabel]
	_, cloned := labels[SourceLabel]
	return !generated && !cloned
}

// IsMark reports whether Kyverno may write a label or an annotation of this key, whatever the policy renders.
func IsMark(key string) bool { return key == ManagedByLabel || strings.HasPrefix(key, prefix) }

// WithoutKyverno returns labels less those by which Kyverno knows a downstream.
func WithoutKyverno(labels map[string]string) map[string]string {
	labels = maps.Clone(labels)
	maps.DeleteFunc(labels, func(key, value string) bool {
		return (strings.HasPrefix(key, prefix) && key != prefix+"clone-source") || (key == ManagedByLabel && value == "kyverno")
	})
	return labels
}

// Unmark takes off an object what only Kyverno may write.
func Unmark(m metav1.Object) {
	annotations := maps.Clone(m.GetAnnotations())
	delete(annotations, provenanceAnnotation)
	m.SetAnnotations(nilIfEmpty(annotations))
	m.SetLabels(nilIfEmpty(WithoutKyverno(m.GetLabels())))
}

// MarkLike makes what only Kyverno may write the same on an object as on the model.
func MarkLike(m, model metav1.Object) {
	Unmark(m)
	marks, others := maps.Clone(model.GetLabels()), WithoutKyverno(model.GetLabels())
	maps.DeleteFunc(marks, func(key, _ string) bool { return labels.Set(others).Has(key) })
	m.SetLabels(labels.Merge(m.GetLabels(), marks))
	if signature, signed := model.GetAnnotations()[provenanceAnnotation]; signed {
		m.SetAnnotations(labels.Merge(m.GetAnnotations(), labels.Set{provenanceAnnotation: signature}))
	}
}

func nilIfEmpty(m map[string]string) map[string]string {
	if len(m) == 0 {
		return nil
	}
	return m
}

// Relabel returns the labels that make an object a GeneratingPolicy's downstream.
func Relabel(labels map[string]string, policy string, trigger v1alpha1.ObjectRef) map[string]string {
	gvk := trigger.GroupVersionKind()
	next := map[string]string{
		ManagedByLabel: "kyverno", PolicyLabel: policy, uidLabel: string(trigger.UID), nameLabel: trigger.Name,
		namespaceLabel: trigger.Namespace, groupLabel: gvk.Group, versionLabel: gvk.Version, kindLabel: gvk.Kind,
	}
	for key, value := range WithoutKyverno(labels) {
		if _, ours := next[key]; !ours {
			next[key] = value
		}
	}
	return next
}

// AdoptedFields is the entry of managedFields that gives Kyverno's labels to AdoptManager.
func AdoptedFields(apiVersion string) metav1.ManagedFieldsEntry {
	var owned []string
	for label := range Relabel(nil, "", v1alpha1.ObjectRef{}) {
		owned = append(owned, fmt.Sprintf(`"f:%s":{}`, label))
	}
	return metav1.ManagedFieldsEntry{
		Manager: AdoptManager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: apiVersion,
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:labels":{` + strings.Join(owned, ",") + `}}}`),
	}
}
