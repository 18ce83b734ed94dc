package drift

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func isBinding(kind schema.GroupKind) bool {
	return kind.Group == rbacv1.GroupName && (kind.Kind == "RoleBinding" || kind.Kind == "ClusterRoleBinding")
}

// Replaceable reports whether an object can be deleted and generated again with nothing lost: it is a
// binding, or a ConfigMap or a Secret that the policy renders whole.
func (r *Rendered) Replaceable() bool {
	kind := r.Kind.GroupKind()
	filledIn := kind == secret && kinds[secret].filledIn(r.body, "data")
	return isBinding(kind) || ((kind == configMap || kind == secret) && r.Whole() && !filledIn)
}

// Immutable reports whether the difference is one that no update can mend. It knows the kinds that are
// Replaceable; for the others only Kyverno's attempt shows it.
func (d Difference) Immutable(live *unstructured.Unstructured) bool {
	kind := live.GroupVersionKind().GroupKind()
	return slices.ContainsFunc(d.paths, func(p path) bool {
		field := p[0].key
		frozen := (kind == configMap || kind == secret) && live.Object["immutable"] == true && field != "metadata"
		return frozen || (isBinding(kind) && field == "roleRef") || (kind == secret && field == "type")
	})
}

// HasOthersKeys reports whether a ConfigMap or a Secret has a key that is not rendered, and that Kyverno did not write. A replacement would lose it.
func (d Difference) HasOthersKeys(live *unstructured.Unstructured, managers []string) bool {
	return slices.ContainsFunc(d.added, func(p path) bool {
		return (p[0].key == "data" || p[0].key == "binaryData") &&
			!slices.ContainsFunc(Difference{paths: []path{p}}.Managers(live), func(manager string) bool { return slices.Contains(managers, manager) })
	})
}
