package drift

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// kind is what the comparison knows about a kind.
type kind struct {
	builtIn bool
	// closed has the fields in which an addition changes access or limits, each with the depth at which a difference is named.
	closed map[string]int
	// filledIn reports a closed field that Kubernetes itself fills in for this object.
	filledIn func(object map[string]any, field string) bool
	// defaults adds what the API server would add to the closed fields. managedFields cannot tell that from an
	// addition: a tenant can write under Kyverno's name, and a key that is no longer rendered is Kyverno's too.
	defaults func(object map[string]any)
	// closedLabels is set if a label can grant access.
	closedLabels bool
}

var (
	secret    = schema.GroupKind{Kind: "Secret"}
	configMap = schema.GroupKind{Kind: "ConfigMap"}

	binding = kind{closed: map[string]int{"roleRef": 1, "subjects": 1}, defaults: bindingDefaults}
	kinds   = map[schema.GroupKind]kind{
		configMap: {closed: map[string]int{"data": 2, "binaryData": 2}},
		secret: {closed: map[string]int{"data": 2, "type": 1}, defaults: func(o map[string]any) { setDefault(o, "type", string(corev1.SecretTypeOpaque)) },
			filledIn: func(o map[string]any, _ string) bool {
				return o["type"] == string(corev1.SecretTypeServiceAccountToken)
			}},
		{Kind: "ResourceQuota"}: {closed: map[string]int{"spec": 3}},
		{Kind: "LimitRange"}:    {closed: map[string]int{"spec": 2}, defaults: limitRangeDefaults},
		{Group: networkingv1.GroupName, Kind: "NetworkPolicy"}: {closed: map[string]int{"spec": 2}, defaults: networkPolicyDefaults},
		{Group: rbacv1.GroupName, Kind: "RoleBinding"}:         binding,
		{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"}:  binding,
		{Group: rbacv1.GroupName, Kind: "Role"}:                {closed: map[string]int{"rules": 1}},
		{Group: rbacv1.GroupName, Kind: "ClusterRole"}: {closed: map[string]int{"rules": 1, "aggregationRule": 1}, closedLabels: true,
			filledIn: func(o map[string]any, field string) bool { return field == "rules" && o["aggregationRule"] != nil }},
	}
)

func kindOf(gvk schema.GroupVersionKind) kind {
	k := kinds[gvk.GroupKind()]
	k.builtIn = scheme.Scheme.Recognizes(gvk)
	return k
}

func setDefault(object map[string]any, key string, value any) {
	if object != nil && (object[key] == nil || object[key] == "") {
		object[key] = value
	}
}

func mapAt(object map[string]any, key string) map[string]any {
	member, _ := object[key].(map[string]any)
	return member
}

// mapsAt returns the maps in a list.
func mapsAt(object map[string]any, key string) (all []map[string]any) {
	list, _ := object[key].([]any)
	for _, element := range list {
		if members, isMap := element.(map[string]any); isMap {
			all = append(all, members)
		}
	}
	return all
}

func bindingDefaults(o map[string]any) {
	setDefault(mapAt(o, "roleRef"), "apiGroup", rbacv1.GroupName)
	for _, subject := range mapsAt(o, "subjects") {
		if subject["kind"] != rbacv1.ServiceAccountKind {
			setDefault(subject, "apiGroup", rbacv1.GroupName)
		}
	}
}

func networkPolicyDefaults(o map[string]any) {
	setDefault(o, "spec", map[string]any{})
	spec, types := mapAt(o, "spec"), []any{string(networkingv1.PolicyTypeIngress)}
	if len(mapsAt(spec, "egress")) > 0 {
		types = append(types, string(networkingv1.PolicyTypeEgress))
	}
	setDefault(spec, "policyTypes", types)
	setDefault(spec, "podSelector", map[string]any{})
	for _, rule := range append(mapsAt(spec, "ingress"), mapsAt(spec, "egress")...) {
		for _, port := range mapsAt(rule, "ports") {
			setDefault(port, "protocol", string(corev1.ProtocolTCP))
		}
	}
}

func limitRangeDefaults(o map[string]any) {
	for _, limit := range mapsAt(mapAt(o, "spec"), "limits") {
		// Each field falls back on those before it.
		fill := func(fields ...string) {
			filled := map[string]any{}
			for _, field := range fields {
				maps.Copy(filled, mapAt(limit, field))
			}
			if field := fields[len(fields)-1]; len(filled) > 0 && (limit[field] == nil || mapAt(limit, field) != nil) {
				limit[field] = filled
			}
		}
		if limit["type"] == string(corev1.LimitTypeContainer) {
			fill("max", "default")
			fill("min", "default", "defaultRequest")
		}
	}
}
