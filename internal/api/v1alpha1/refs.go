package v1alpha1

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// ObjectRef names a trigger or a downstream.
type ObjectRef struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace,omitempty"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid,omitempty"`
}

// GroupVersionKind returns the object's type.
func (r ObjectRef) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind)
}

// String returns "Kind name" or "Kind namespace/name".
func (r ObjectRef) String() string {
	return r.Kind + " " + qualified(r.Namespace, r.Name)
}

// PolicyRef names a GeneratingPolicy or, with a namespace, a NamespacedGeneratingPolicy.
type PolicyRef struct {
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid,omitempty"`
	// Generation is the revision of the policy under which the change was seen.
	Generation int64 `json:"generation,omitempty"`
}

// ParsePolicyRef is the inverse of String.
func ParsePolicyRef(text string) PolicyRef {
	if namespace, name, found := strings.Cut(text, "/"); found {
		return PolicyRef{Namespace: namespace, Name: name}
	}
	return PolicyRef{Name: text}
}

// String returns "name" or "namespace/name", as an UpdateRequest spells it.
func (r PolicyRef) String() string { return qualified(r.Namespace, r.Name) }

func qualified(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}
