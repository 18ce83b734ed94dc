package webhook

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// maxExpression is below the 100,000 characters that the API server parses.
const maxExpression = 90_000

// confinement returns the condition that keeps each tenant's resources to its namespace, or "" if none
// is needed. It is one expression, since a webhook has at most 64 and all of them must hold.
func confinement(clusterWide []schema.GroupVersionResource, tenants map[string][]schema.GroupVersionResource) (condition string, fits bool) {
	everywhere := objectsOf(clusterWide)
	namespacesOf := map[schema.GroupResource][]string{}
	for namespace, resources := range tenants {
		for _, r := range objectsOf(resources) {
			if !slices.ContainsFunc(everywhere, func(pattern schema.GroupResource) bool { return reaches(pattern, r) }) {
				namespacesOf[r] = append(namespacesOf[r], namespace)
			}
		}
	}
	if len(namespacesOf) == 0 {
		return "", true
	}
	// Tenants mostly have the same policies, so resources share their list of namespaces.
	exact := map[string][]schema.GroupResource{}
	for r, namespaces := range namespacesOf {
		list := listOf(namespaces)
		exact[list] = append(exact[list], r)
	}
	// Failing that, each tenant's namespace gets the resources of all of them.
	pooled := map[string][]schema.GroupResource{
		listOf(slices.Concat(slices.Collect(maps.Values(namespacesOf))...)): slices.Collect(maps.Keys(namespacesOf)),
	}
	for _, byNamespaces := range []map[string][]schema.GroupResource{exact, pooled} {
		terms := resourceTerms(everywhere)
		for _, list := range slices.Sorted(maps.Keys(byNamespaces)) {
			terms = append(terms, fmt.Sprintf("(%s) && has(request.namespace) && request.namespace in %s",
				strings.Join(resourceTerms(byNamespaces[list]), " || "), list))
		}
		if condition = strings.Join(terms, " || "); len(condition) <= maxExpression {
			return condition, true
		}
	}
	return "", false
}

// objectsOf drops versions and subresources.
func objectsOf(resources []schema.GroupVersionResource) []schema.GroupResource {
	unique := map[schema.GroupResource]bool{}
	for _, r := range resources {
		unique[schema.GroupResource{Group: r.Group, Resource: strings.TrimSuffix(r.Resource, "/status")}] = true
	}
	return slices.Collect(maps.Keys(unique))
}

// resourceTerms returns expressions of which one holds if the request is on one of the resources.
func resourceTerms(resources []schema.GroupResource) []string {
	names := map[string][]string{}
	for _, r := range resources {
		field, name := `request.resource.group + "/" + request.resource.resource`, r.Group+"/"+r.Resource
		if r.Group == "*" {
			field, name = "request.resource.resource", r.Resource
		} else if r.Resource == "*" {
			field, name = "request.resource.group", r.Group
		}
		names[field] = append(names[field], name)
	}
	var terms []string
	for _, field := range slices.Sorted(maps.Keys(names)) {
		terms = append(terms, field+" in "+listOf(names[field]))
	}
	return terms
}

// listOf spells a set as a CEL list. CEL reads every escape that Go writes.
func listOf(names []string) string {
	var quoted []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		quoted = append(quoted, strconv.Quote(name))
	}
	return "[" + strings.Join(quoted, ",") + "]"
}
