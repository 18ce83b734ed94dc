package kubetest

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

type resource struct {
	apiVersion, kind, name string
	namespaced             bool
}

// served are in one version each, and those of a group are together.
var served = []resource{
	{"v1", "Namespace", "namespaces", false},
	{"v1", "ConfigMap", "configmaps", true},
	{"v1", "Secret", "secrets", true},
	{"v1", "PersistentVolumeClaim", "persistentvolumeclaims", true},
	{"v1", "ServiceAccount", "serviceaccounts", true},
	{"v1", "Service", "services", true},
	{"v1", "Event", "events", true},
	{"apps/v1", "Deployment", "deployments", true},
	{"rbac.authorization.k8s.io/v1", "Role", "roles", true},
	{"rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", true},
	{"coordination.k8s.io/v1", "Lease", "leases", true},
	{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false},
	{"admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", false},
	{"policies.kyverno.io/v1", "GeneratingPolicy", "generatingpolicies", false},
	{"policies.kyverno.io/v1", "NamespacedGeneratingPolicy", "namespacedgeneratingpolicies", true},
	{"policies.kyverno.io/v1", "PolicyException", "policyexceptions", true},
	{"kyverno.io/v1", "ClusterPolicy", "clusterpolicies", false},
	{"kyverno.io/v2", "UpdateRequest", "updaterequests", true},
	{"gpol-reaper.io/v1alpha1", "Cleanup", "cleanups", true},
}

func resourceOf(o *Object) resource {
	i := slices.IndexFunc(served, func(r resource) bool { return r.kind == o.GetKind() })
	if i < 0 {
		panic("kubetest: add the kind " + o.GetKind() + " to served")
	}
	return served[i]
}

func (r resource) groupResource() schema.GroupResource {
	return schema.FromAPIVersionAndKind(r.apiVersion, r.kind).GroupVersion().WithResource(r.name).GroupResource()
}

// discover answers /api, /apis and the path of each group's version.
func discover(path string) any {
	if path == "/api" {
		return metav1.APIVersions{Versions: []string{"v1"}}
	}
	groups, resources := metav1.APIGroupList{}, metav1.APIResourceList{}
	for i, r := range served {
		group, version, named := strings.Cut(r.apiVersion, "/")
		if named && served[i-1].apiVersion != r.apiVersion {
			only := metav1.GroupVersionForDiscovery{GroupVersion: r.apiVersion, Version: version}
			groups.Groups = append(groups.Groups, metav1.APIGroup{Name: group, Versions: []metav1.GroupVersionForDiscovery{only}, PreferredVersion: only})
		}
		if path == "/api/"+r.apiVersion || path == "/apis/"+r.apiVersion {
			resources.GroupVersion = r.apiVersion
			resources.APIResources = append(resources.APIResources, metav1.APIResource{
				Name: r.name, Kind: r.kind, Namespaced: r.namespaced, Verbs: []string{"get", "list", "watch", "create", "update", "patch", "delete"},
			})
		}
	}
	if path == "/apis" {
		return groups
	}
	return resources
}
