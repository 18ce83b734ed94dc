package repair

import (
	"context"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/policies"
)

var definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// obstacle says why a generating UpdateRequest would not help or would do harm, or returns "".
func (r *Repairer) obstacle(ctx context.Context, desire *judge.Desire, missing []cel.Key) string {
	const instead = "; update the trigger to have Kyverno generate it"
	trigger, _ := r.Judge.Index.Catalog.ByKind(desire.Trigger.GroupVersionKind().GroupKind())
	switch {
	case desire.Verdict.Result != cel.Match:
		return desire.Verdict.String() + instead
	case desire.Wanted.Incomplete != "":
		return desire.Wanted.Detail + instead
	case !desire.Policy.GeneratesOn(admissionregistrationv1.Create, trigger.GroupResource()):
		return "Kyverno evaluates a repair as a CREATE, which the policy does not list" + instead
	}
	if desire.Policy.Namespace != "" {
		return ""
	}
	for kind := range r.Judge.Index.Holdings(desire.Policy) {
		if !slices.ContainsFunc(missing, func(key cel.Key) bool { return key.GroupKind == kind }) && !r.scopesByTrigger(ctx) {
			return fmt.Sprintf("asked for this alone, a Kyverno before 1.19 would delete the policy's objects of other kinds%s", instead)
		}
	}
	return ""
}

// scopesByTrigger reports whether Kyverno is 1.19 or later. Before that, a request
// that creates nothing of some kind deletes every object of that kind that the
// policy has, for all triggers. 1.19 also added templates, which its CRD shows.
func (r *Repairer) scopesByTrigger(ctx context.Context) bool {
	crd, err := r.Judge.Index.Reader.Get(ctx, definitions, "", "generatingpolicies."+policies.Group)
	if crd == nil || err != nil {
		return false
	}
	versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
	return slices.ContainsFunc(versions, func(version any) bool {
		fields, _ := version.(map[string]any)
		_, found, _ := unstructured.NestedFieldNoCopy(fields,
			"schema", "openAPIV3Schema", "properties", "spec", "properties", "generate", "items", "properties", "template")
		return found
	})
}
