package repair

import (
	"context"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kinds"
	"github.com/gpol-reaper/gpol-reaper/internal/policies"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// obstacle says why a generating UpdateRequest would not help or would do harm, or returns "".
func (r *Repairer) obstacle(ctx context.Context, status api.CleanupStatus, desire *judge.Desire, missing []cel.Key) string {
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
	if futile(status) && !r.scopesByTrigger(ctx) {
		return "Kyverno did not generate it, and before 1.19 each request that fails deletes the policy's other downstreams" + instead
	}
	for kind := range r.Judge.Index.Holdings(desire.Policy) {
		if !slices.ContainsFunc(missing, func(key cel.Key) bool { return key.GroupKind == kind }) && !r.scopesByTrigger(ctx) {
			return "asked for this alone, a Kyverno before 1.19 would delete the policy's objects of other kinds" + instead
		}
	}
	return ""
}

// futile reports whether Kyverno has carried out a request that brought nothing back, or nothing for long.
func futile(status api.CleanupStatus) bool {
	var answered, returns int32
	for _, request := range status.UpdateRequests {
		if state := urwriter.State(request.State); state == urwriter.Completed || state == urwriter.Failed {
			answered++
		}
	}
	for _, e := range status.Downstreams {
		returns = max(returns, e.Returns)
	}
	return answered > returns || returns >= fightRepairs
}

// scopesByTrigger reports whether Kyverno is 1.19 or later. Before that, a request
// that creates nothing of some kind deletes every object of that kind that the
// policy has, for all triggers. 1.19 also added templates, which its CRD shows.
func (r *Repairer) scopesByTrigger(ctx context.Context) bool {
	r.mu.Lock()
	scoped, at := r.scoped, r.scopedAt
	r.mu.Unlock()
	if time.Since(at) < time.Minute {
		return scoped
	}
	crd, err := r.Judge.Index.Reader.Get(ctx, kinds.Definitions, "", "generatingpolicies."+policies.Group)
	if crd == nil || err != nil {
		return false
	}
	versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
	scoped = slices.ContainsFunc(versions, func(version any) bool {
		fields, _ := version.(map[string]any)
		_, found, _ := unstructured.NestedFieldNoCopy(fields,
			"schema", "openAPIV3Schema", "properties", "spec", "properties", "generate", "items", "properties", "template")
		return found
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scoped, r.scopedAt = scoped, time.Now()
	return scoped
}
