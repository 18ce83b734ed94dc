// Package urwriter writes Kyverno UpdateRequests, batches them, and follows
// each one to its end.
package urwriter

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// ownerLabel tells our requests from Kyverno's own.
const (
	ownerLabel = "app.kubernetes.io/managed-by"
	owner      = "gpol-reaper"
)

var updateRequests = schema.GroupVersionResource{Group: "kyverno.io", Version: "v2", Resource: "updaterequests"}

// Trigger identifies the object whose downstreams a request is about.
type Trigger struct {
	APIVersion string
	Kind       string
	Namespace  string
	Name       string
	UID        types.UID
}

// Request is what is asked of Kyverno. Equal Requests share an UpdateRequest.
type Request struct {
	// Policy is "name", or "namespace/name" for a NamespacedGeneratingPolicy.
	Policy string
	// Delete asks to delete the downstreams. Otherwise Kyverno generates the missing ones.
	Delete bool
	// ByName has Kyverno generate for whatever has each trigger's name. Given a UID, Kyverno up to 1.19.1 lists
	// the trigger's whole kind for each one. The UID then stands in the entry's rule, which Kyverno does not read.
	ByName bool
}

// Manifest returns the UpdateRequest that carries r for the triggers.
func (r Request) Manifest(namespace, name string, triggers ...Trigger) *unstructured.Unstructured {
	entries := make([]any, len(triggers))
	for i, t := range triggers {
		trigger := map[string]any{"apiVersion": t.APIVersion, "kind": t.Kind, "name": t.Name, "uid": string(t.UID)}
		if t.Namespace != "" {
			trigger["namespace"] = t.Namespace
		}
		rule := ""
		if r.ByName && !r.Delete {
			rule = string(t.UID)
			delete(trigger, "uid")
		}
		// With synchronize set on a generating request, Kyverno 1.18 first deletes everything.
		entries[i] = map[string]any{"rule": rule, "deleteDownstream": r.Delete, "synchronize": r.Delete, "trigger": trigger}
	}
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": updateRequests.GroupVersion().String(),
		"kind":       "UpdateRequest",
		"metadata":   map[string]any{"namespace": namespace, "name": name, "labels": map[string]any{ownerLabel: owner}},
		"spec": map[string]any{
			"requestType": "cel-generate",
			"policy":      r.Policy,
			"ruleContext": entries,
			// Unused by this request type, but Kyverno serializes them.
			"rule":             "",
			"deleteDownstream": false,
			"resource":         map[string]any{},
			"context":          map[string]any{},
		},
	}}
}
