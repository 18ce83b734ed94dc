package kyverno

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestFilters(t *testing.T) {
	var (
		pod        = schema.GroupVersionKind{Version: "v1", Kind: "Pod"}
		replicaSet = schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "ReplicaSet"}
		role       = schema.GroupVersionKind{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "ClusterRole"}
	)
	for _, c := range []struct {
		filters         string
		gvk             schema.GroupVersionKind
		namespace, name string
		want            bool
	}{
		{"", pod, "a", "x", false},
		{"[Event,*,*] [*/*,kube-system,*]", pod, "kube-system", "x", true},
		{"[*/*,kube-system,*]", pod, "kube-system-2", "x", false},
		{"[*,kube-*,*]", namespaceKind, "", "kube-public", true},
		{"[Namespace,a,other]", namespaceKind, "", "a", true},
		{"[Pod,a,*]", namespaceKind, "", "a", false},
		{"[*,a,*]", role, "", "a", false},
		{"[ReplicaSet,*,*]", replicaSet, "a", "x", true},
		{"[v1/ReplicaSet,*,*]", replicaSet, "a", "x", true},
		{"[v2/ReplicaSet,*,*]", replicaSet, "a", "x", false},
		{"[*/ReplicaSet,*,*]", replicaSet, "a", "x", true},
		{"[apps/v1/ReplicaSet,*,*]", replicaSet, "a", "x", true},
		{"[batch/v1/ReplicaSet,*,*]", replicaSet, "a", "x", false},
		{"[rbac.authorization.k8s.io/*/Cluster*,*,*]", role, "", "x", true},
		{"[Pod/*,*,*]", pod, "a", "x", true},
		{"[Pod/?*,*,*]", pod, "a", "x", false},
		{"[Pod/binding,*,*][Pod.exec,*,*][*/status,*,*][v1/Pod/log,*,*]", pod, "a", "x", false},
		{"[ClusterRole,*,kyverno:*:core]", role, "", "kyverno:a:b:core", true},
		{"[ClusterRole,*,k?]", role, "", "kü", true},
		{"[ClusterRole,*,k?]", role, "", "k", false},
		// What is left out matches only what is empty, and spaces count.
		{"[Pod][Pod,a][Pod, a, *][Pod,a,*,*][,*,*]", pod, "a", "x", false},
		{"[ClusterRole,,x]", role, "", "x", true},
	} {
		if got := (Settings{ResourceFilters: ParseFilters(c.filters)}).Filters(c.gvk, c.namespace, c.name); got != c.want {
			t.Errorf("%s on %s %s/%s: got %t", c.filters, c.gvk.Kind, c.namespace, c.name, got)
		}
	}
}

func TestFilteredNamespaces(t *testing.T) {
	s := Settings{ResourceFilters: ParseFilters("[*/*,z,*][*,a,*][*,a,*][*,kube-*,*][Pod,b,*][*,c,x*][*/status,d,*][apps/*/*,e,*][*,f][*,,*]")}
	if got := s.FilteredNamespaces(); !slices.Equal(got, []string{"a", "z"}) {
		t.Errorf("got %q", got)
	}
}
