package remedies

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// example is a finding with capitals for names.
func example(state State, reason api.Reason) problem {
	object := api.ObjectRef{Kind: "kind", Namespace: "NAMESPACE", Name: "NAME", UID: "uid"}
	c := &api.Cleanup{
		ObjectMeta: metav1.ObjectMeta{Name: "CLEANUP"}, Spec: api.CleanupSpec{Policy: api.PolicyRef{Name: "POLICY"}},
		Status: api.CleanupStatus{Downstreams: []api.DownstreamStatus{{ObjectRef: object, Outcome: api.OutcomeHeld}}},
	}
	return problem{NewAdvisor(Site{Namespace: usualNamespace, Cleanups: []*api.Cleanup{c}}), report.Finding{
		Policy: c.Spec.Policy, Trigger: api.ObjectRef{Kind: "kind", Name: "TRIGGER"}, Downstream: object, Reason: reason, Message: "forbidden",
		Particulars: report.Particulars{
			KeptBy: report.KeptBy{Object: true, Record: true}, ClusterPolicy: api.PolicyRef{Name: "OLD"},
			Resource: schema.GroupResource{Resource: "RESOURCE"}, Source: object,
		},
	}, state, c}
}

// Runnable returns the reasons whose remedy has a command that changes something. A test must run each of those.
func Runnable() (all []api.Reason) {
	for _, s := range table {
		for _, r := range s.rows {
			for _, c := range r.causes {
				if slices.ContainsFunc(example(s.state, c.reason).remedy(), report.Step.Changes) {
					all = append(all, c.reason)
				}
			}
		}
	}
	return all
}
