// Package policies keeps the cluster's generating policies compiled.
package policies

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// Policy is a compiled revision, and its annotations, which change without a new revision.
type Policy struct {
	*cel.Policy
	Cleanup          annotation.Cleanup
	ServerSideApply  bool
	Delay            annotation.Delay
	Backfill         annotation.Cleanup
	Overrides        annotation.Overrides
	Drift            annotation.Drift
	GenerateExisting bool
	// HearsBackground is set if skipBackgroundRequests is off.
	HearsBackground bool
	// Created and Edited, the last change of the spec, are in Unix time. Only a live read knows of an edit.
	Created, Edited int64
	// RendersCleanup is set if the text of its spec has the annotation gpol-reaper.io/cleanup.
	RendersCleanup bool
}

// Annotated pairs a revision with its annotations.
func Annotated(p *cel.Policy, annotations map[string]string) Policy {
	return Policy{
		Policy: p, Cleanup: annotation.OfPolicy(annotations), Delay: annotation.DelayOf(annotations), Backfill: annotation.BackfillOf(annotations),
		Overrides: annotation.Overrides(annotations[annotation.OverridesKey]), Drift: annotation.Drift(annotations[annotation.DriftKey]),
	}
}

// Stored is Annotated, with what else the stored object says.
func Stored(p *cel.Policy, object *unstructured.Unstructured) Policy {
	stored := Annotated(p, object.GetAnnotations())
	stored.ServerSideApply, _, _ = unstructured.NestedBool(object.Object, "spec", "useServerSideApply")
	stored.GenerateExisting, _, _ = unstructured.NestedBool(object.Object, "spec", "evaluation", "generateExisting", "enabled")
	stored.Created = object.GetCreationTimestamp().Unix()
	skips, set, _ := unstructured.NestedBool(object.Object, "spec", "evaluation", "skipBackgroundRequests")
	stored.HearsBackground, stored.Edited = set && !skips, stored.Created
	for _, entry := range object.GetManagedFields() {
		if object.GetGeneration() > 1 && entry.Time != nil && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:spec"`)) {
			stored.Edited = max(stored.Edited, entry.Time.Unix())
		}
	}
	stored.RendersCleanup = strings.Contains(fmt.Sprint(object.Object["spec"]), annotation.Key)
	return stored
}

// Backfills reports whether what the policy lacks is generated without being asked for. Under one that is
// not synchronized a user may delete an object for good, so there generateExisting is not enough.
func (p Policy) Backfills() bool {
	return p.Backfill == annotation.Auto || (p.Backfill == annotation.Unset && p.GenerateExisting && p.Synchronized)
}

// Compares reports whether its downstreams are compared with what it renders, given the server's --drift.
func (p Policy) Compares(server annotation.Drift) bool {
	return p.Synchronized && p.Drift.Or(server) != annotation.DriftOff
}

// Ref names a revision in a record.
func Ref(p *cel.Policy) v1alpha1.PolicyRef {
	return v1alpha1.PolicyRef{Namespace: p.Namespace, Name: p.Name, UID: p.UID, Generation: p.Generation}
}

// Set is the policies at one moment. It never changes.
type Set struct {
	// All has the cluster policies first, and is sorted.
	All        []Policy
	byName     map[string][]Policy
	byResource map[schema.GroupResource][]*cel.Policy
	wildcards  []*cel.Policy
}

// NewSet indexes policies.
func NewSet(all []Policy) *Set {
	slices.SortFunc(all, func(a, b Policy) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	s := &Set{All: all, byName: map[string][]Policy{}, byResource: map[schema.GroupResource][]*cel.Policy{}}
	for _, p := range all {
		s.byName[p.Name] = append(s.byName[p.Name], p)
		resources := TriggerResources(p.Policy)
		if slices.ContainsFunc(resources, func(r schema.GroupResource) bool { return r.Group == "*" || r.Resource == "*" }) {
			s.wildcards = append(s.wildcards, p.Policy)
			continue
		}
		for _, r := range resources {
			s.byResource[r] = append(s.byResource[r], p.Policy)
		}
	}
	return s
}

// Named returns the cluster policy and the namespaced ones that share a name, and so a label.
func (s *Set) Named(name string) []Policy { return s.byName[name] }

// Get finds a policy by its namespace and name.
func (s *Set) Get(namespace, name string) (Policy, bool) {
	for _, p := range s.byName[name] {
		if p.Namespace == namespace {
			return p, true
		}
	}
	return Policy{}, false
}

// LooksAfter reports whether an object is the downstream of one of these policies.
func (s *Set) LooksAfter(o *downstream.Object) bool {
	// A clone inherits the rule-name of a source that a ClusterPolicy generated, so Mixed counts.
	return o.Origin != downstream.Foreign &&
		slices.ContainsFunc(s.byName[o.Subject.Policy], func(p Policy) bool { return p.Namespace == "" || p.Namespace == o.Tenant() })
}

// For returns the policies that may trigger on a resource. Callers must not modify the slice.
func (s *Set) For(resource schema.GroupResource) []*cel.Policy {
	found := slices.Clip(s.byResource[resource])
	for _, p := range s.wildcards {
		if p.Covers(resource.WithVersion("")) {
			found = append(found, p)
		}
	}
	return found
}

// TriggerResources returns what the rules name, with wildcards and without subresources.
func TriggerResources(p *cel.Policy) []schema.GroupResource {
	var all []schema.GroupResource
	for _, rule := range p.Rules() {
		for _, group := range rule.APIGroups {
			for _, name := range rule.Resources {
				base, _, _ := strings.Cut(name, "/")
				if r := (schema.GroupResource{Group: group, Resource: base}); !slices.Contains(all, r) {
					all = append(all, r)
				}
			}
		}
	}
	return all
}

// Version picks the version in which a policy sees a kind: the hinted one if it
// can, else the most preferred that its rules name.
func Version(p *cel.Policy, kind kube.Kind, hint string) (string, bool) {
	for _, version := range append([]string{hint}, kind.Versions...) {
		if kind.Serves(version) && p.Covers(kind.At(version)) {
			return version, true
		}
	}
	return kind.Versions[0], false
}

// OutputKind resolves what a policy's text says that it generates.
func OutputKind(output cel.Output, catalog *kube.Catalog) (kube.Kind, bool) {
	if output.Kind != "" {
		return catalog.ByKind(schema.GroupKind{Group: output.Group, Kind: output.Kind})
	}
	return catalog.ByResource(schema.GroupResource{Group: output.Group, Resource: output.Resource})
}

// MayGenerate reports whether the policy's text leaves it possible that it generates the object.
func MayGenerate(p *cel.Policy, key cel.Key, catalog *kube.Catalog) bool {
	if p.Namespace != "" && p.Namespace != key.Namespace {
		return false
	}
	return p.MayName(key.Name) && slices.ContainsFunc(p.Outputs(), func(output cel.Output) bool {
		kind, served := OutputKind(output, catalog)
		return output == cel.Output{} || (served && kind.GroupKind == key.GroupKind && (output.Name == "" || output.Name == key.Name))
	})
}

// NamesGroup reports whether a policy triggers on, or generates, something of an API group.
func NamesGroup(p *cel.Policy, group string) bool {
	return slices.ContainsFunc(TriggerResources(p), func(r schema.GroupResource) bool { return r.Group == group }) ||
		slices.ContainsFunc(p.Outputs(), func(o cel.Output) bool { return o.Group == group })
}

// Needs reports whether a policy triggers on a resource, may generate it, or cannot be judged without it.
func Needs(p *cel.Policy, resource schema.GroupResource, catalog *kube.Catalog) bool {
	if resource.Resource == "*" {
		return NamesGroup(p, resource.Group)
	}
	return resource.String() == "namespaces" || p.Covers(resource.WithVersion("")) ||
		slices.ContainsFunc(p.Outputs(), func(output cel.Output) bool {
			kind, served := OutputKind(output, catalog)
			return output == cel.Output{} || (served && kind.GroupResource() == resource)
		})
}

func maySpellSecrets(resource string) bool {
	return resource == "secrets" || resource == "*" || resource == ""
}

// ReadsSecrets reports whether anything that the policy renders could come from a Secret.
func ReadsSecrets(p *cel.Policy) bool {
	return slices.ContainsFunc(TriggerResources(p), func(r schema.GroupResource) bool { return maySpellSecrets(r.Resource) }) ||
		slices.ContainsFunc(p.Lookups(), func(l cel.Lookup) bool { return maySpellSecrets(strings.Split(l.Resource.Resource, "/")[0]) })
}

// TouchesSecrets reports whether a message about the policy's evaluation could quote a Secret.
func TouchesSecrets(p *cel.Policy) bool {
	return ReadsSecrets(p) ||
		slices.ContainsFunc(p.Outputs(), func(o cel.Output) bool { return o.Kind == "Secret" || (o.Kind == "" && maySpellSecrets(o.Resource)) })
}
