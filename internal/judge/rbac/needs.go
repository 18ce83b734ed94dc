// Package rbac works out which permissions the policies call for, and which of them are missing.
package rbac

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// verbs are in the order in which rules list them.
var verbs = []string{"get", "list", "watch", "update", "delete"}

// Needs maps resources to the verbs that are needed on them.
type Needs map[schema.GroupResource][]string

func (n Needs) add(resource schema.GroupResource, needed ...string) {
	n[resource] = slices.DeleteFunc(slices.Clone(verbs), func(verb string) bool {
		return !slices.Contains(needed, verb) && !slices.Contains(n[resource], verb)
	})
}

// Add adds what one policy needs. existing are kinds that it is known to have generated.
func (n Needs) Add(p *cel.Policy, catalog *kube.Catalog, existing ...schema.GroupKind) {
	if p.Err != nil {
		return
	}
	for _, resource := range policies.TriggerResources(p) {
		if p.Covers(resource.WithVersion("")) {
			n.add(resource, "get", "list", "watch")
		}
	}
	for _, lookup := range p.Lookups() {
		if lookup.Resource.Resource != "" {
			n.add(lookup.Resource, lookup.Verb)
		}
	}
	onGenerated := []string{"get", "list", "watch", "delete"}
	if !p.Synchronized {
		// Its downstreams are only ever reported.
		onGenerated = onGenerated[:3]
	}
	outputs := p.Outputs()
	for _, gk := range existing {
		outputs = append(outputs, cel.Output{Group: gk.Group, Kind: gk.Kind})
	}
	for _, output := range outputs {
		switch kind, served := policies.OutputKind(output, catalog); {
		case served:
			n.add(kind.GroupResource(), onGenerated...)
		case output.Resource != "":
			n.add(schema.GroupResource{Group: output.Group, Resource: output.Resource}, onGenerated...)
		case output.Kind != "":
			plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Group: output.Group, Kind: output.Kind})
			n.add(plural.GroupResource(), onGenerated...)
		}
	}
}

// AddLookupWatches adds what it takes to hear at once when a looked-up object changes. Without that, the sweep finds
// the change, so it is no part of Add, whose needs count as missing.
func (n Needs) AddLookupWatches(p *cel.Policy) {
	if p.Err != nil {
		return
	}
	for _, lookup := range p.Lookups() {
		// A subresource cannot be watched, but it changes with its object.
		if lookup.Resource.Resource, _, _ = strings.Cut(lookup.Resource.Resource, "/"); lookup.Resource.Resource != "" {
			n.add(lookup.Resource, "list", "watch")
		}
	}
}

// AddFinalized adds what it takes to free objects on which an earlier release left our finalizer.
func (n Needs) AddFinalized(objects []*downstream.Object, catalog *kube.Catalog) {
	for _, o := range objects {
		if kind, served := catalog.ByKind(o.GroupKind); served {
			n.add(kind.GroupResource(), "get", "list", "watch", "update")
		}
	}
}

// Permissions returns one rule per resource, in a fixed order.
func (n Needs) Permissions() []report.Permission {
	permissions := make([]report.Permission, 0, len(n))
	for _, resource := range slices.SortedFunc(maps.Keys(n), func(a, b schema.GroupResource) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource))
	}) {
		permissions = append(permissions, report.Permission{Group: resource.Group, Resource: resource.Resource, Verbs: n[resource]})
	}
	return permissions
}
