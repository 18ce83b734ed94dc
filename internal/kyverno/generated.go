package kyverno

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// maxGenerated bounds what is remembered of finished requests. What is forgotten is only a proof less.
const maxGenerated = 1 << 14

// A namespaced policy's name is in full here, or a tenant's policy could vouch for its namesake.
type (
	generatedFor struct {
		policy  string
		trigger types.UID
	}
	generatedObject struct {
		policy          string
		kind            schema.GroupKind
		namespace, name string
	}
)

// noteGenerated remembers what a request generated, ours too. Labels can be forged, but tenants cannot write UpdateRequests.
func (r *Requests) noteGenerated(request map[string]any) {
	found, _, _ := unstructured.NestedFieldNoCopy(request, "status", "generatedResources")
	objects, _ := found.([]any)
	entries, policy := entriesOf(request), text(request, "spec", "policy")
	// A request that fails does not list what it generated before that.
	generated := len(objects) > 0 || text(request, "status", "state") == "Failed"
	// One that only refills Kyverno's cache names every trigger, and lists whatever has the right labels.
	if !generated || slices.ContainsFunc(entries, func(e map[string]any) bool { return e["cacheRestore"] == true || e["deleteDownstream"] == true }) {
		return
	}
	for _, entry := range entries {
		r.generated.Add(generatedFor{policy, types.UID(text(entry, "trigger", "uid"))}, nil)
	}
	for _, object := range objects {
		o, _ := object.(map[string]any)
		r.generated.Add(generatedObject{policy, schema.FromAPIVersionAndKind(text(o, "apiVersion"), text(o, "kind")).GroupKind(), text(o, "namespace"), text(o, "name")}, nil)
	}
}

// GeneratedFor reports whether a request was seen to generate for a trigger, under a policy named in full.
func (r *Requests) GeneratedFor(policy string, trigger types.UID) bool {
	_, seen := r.generated.Get(generatedFor{policy, trigger})
	return seen
}

// Generated reports whether a request was seen to generate an object, under a policy named in full.
func (r *Requests) Generated(policy string, kind schema.GroupKind, namespace, name string) bool {
	_, seen := r.generated.Get(generatedObject{policy, kind, namespace, name})
	return seen
}
