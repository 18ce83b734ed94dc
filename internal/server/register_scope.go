package server

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/webhook"
)

// anyName is no object's name, so only a filter that covers all names covers it.
var anyName = strings.Repeat("\x00", 254)

// narrowing leaves out of the first webhook what Kyverno leaves out of its own.
func (s *server) narrowing() webhook.Narrowing {
	settings := s.Kyverno()
	n := webhook.Narrowing{NamespaceSelector: settings.WebhookNamespaceSelector, Namespaces: settings.FilteredNamespaces()}
	if settings.ResourceFilters == nil {
		n.Namespaces = []string{metav1.NamespaceSystem, corev1.NamespaceNodeLease, s.KyvernoNamespace}
	}
	for _, kind := range s.Catalog.Watchable() {
		namespace := ""
		if kind.Namespaced {
			namespace = anyName
		}
		for _, version := range kind.Versions {
			n.Served = append(n.Served, webhook.ServedResource{
				GroupVersionResource: kind.At(version), Filtered: settings.Filters(kind.WithVersion(version), namespace, anyName),
			})
		}
	}
	return n
}
