package webhook

import (
	"cmp"
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

// review compares the old and the new object under each policy. An error is bad input.
func (h *handler) review(ctx context.Context, request *admissionv1.AdmissionRequest) (warnings []string, err error) {
	if request.Operation != admissionv1.Update || (request.SubResource != "" && request.SubResource != "status") {
		return nil, nil
	}
	resource := schema.GroupVersionResource(request.Resource)
	policies := h.Policies(resource.GroupResource())
	if len(policies) == 0 {
		return nil, nil
	}
	before, err := decode("request.oldObject", request.OldObject.Raw)
	if err != nil {
		return nil, err
	}
	after, err := decode("request.object", request.Object.Raw)
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, reviewDeadline)
	defer cancel()
	namespace := h.Namespace(after.GetNamespace())
	// A Namespace counts as being in itself.
	home := cmp.Or(after.GetNamespace(), after.GetName())
	for _, p := range policies {
		if p.Namespace != "" && p.Namespace != home {
			continue
		}
		// Most updates touch nothing that a policy reads.
		if p.Digest(before) == p.Digest(after) {
			continue
		}
		if ctx.Err() != nil {
			break
		}
		// The old object first: of many policies, it matched few.
		previous := p.Match(ctx, cel.Trigger{Object: before, Resource: resource, Namespace: namespace, Unverified: true}, nil)
		if !previous.MightMatch() {
			continue
		}
		verdict := p.Match(ctx, cel.Trigger{Object: after, Resource: resource, Namespace: namespace, Unverified: true}, nil)
		if !verdict.Lapsed() {
			continue
		}
		nomination := Nomination{Policy: p, Old: before, Verdict: verdict, User: request.UserInfo.Username}
		warnings = append(warnings, h.warning(nomination, previous))
		if p.Synchronized && (request.DryRun == nil || !*request.DryRun) {
			h.Nominate(nomination)
		}
	}
	return warnings, nil
}

func decode(field string, raw []byte) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	// The parser's error is left out: it could quote the object.
	if json.Unmarshal(raw, &object.Object) != nil || object.GetName() == "" {
		return nil, fmt.Errorf("%s must be a JSON object with a metadata.name", field)
	}
	return object, nil
}

func (h *handler) warning(n Nomination, previous cel.Verdict) string {
	lost, consequence := "no longer matches", "gpol-reaper will review what it generated for deletion"
	if previous.Result != cel.Match {
		lost = "does not match"
	}
	if !n.Policy.Synchronized {
		consequence = "the policy is not synchronized, so what it generated stays"
	} else if h.Stays != nil {
		consequence = cmp.Or(h.Stays(n), consequence)
	}
	return fmt.Sprintf("this object %s policy %q (%s); %s", lost, n.Policy.Key(), n.Verdict.Clause, consequence)
}
