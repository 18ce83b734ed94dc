package faults

import (
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// permissionRevoked takes away the right to write in the middle of a cleanup, and then the right to read.
func permissionRevoked(r *rig) {
	r.Policy(r.tenantConfigMaps(r.ID))
	triggers, p := r.triggers(2), r.start()
	defer r.bind(true, "defaults", "kyverno", "view")

	wait, release := p.hold(func(request proxy.Request) bool { return request.Is("delete", "configmaps") })
	r.optOut(triggers[0])
	wait()
	r.bind(false, "defaults", "kyverno")
	r.until("the right to delete is gone", func() bool { return !r.may("delete") })
	release()
	if c := r.Record(triggers[0], api.Failed, api.PermissionDenied); !strings.Contains(c.Status.Message, `resources: ["configmaps"]`) {
		r.Errorf("the message does not name the rule to add: %s", c.Status.Message)
	}

	r.bind(false, "view")
	r.until("the right to read is gone", func() bool { return !r.may("list") })
	p.api.CutWatches() // An open watch is not authorized again.
	r.optOut(triggers[1])
	r.until("the metrics name what is missing", func() bool {
		return p.metric(`gpol_reaper_missing_permissions{group="",policy="`+r.namespace.Name+"/"+r.ID+`",resource="serviceaccounts",verb="list"}`) == 1
	})
	p.sweepTwice()
}

// bind puts gpol-reaper into some of the chart's ClusterRoleBindings, or takes it out.
func (r *rig) bind(bound bool, roles ...string) {
	r.Helper()
	patch := `{"subjects": []}`
	if bound {
		patch = `{"subjects": [{"kind": "ServiceAccount", "name": "gpol-reaper", "namespace": "` + cluster.Namespace + `"}]}`
	}
	for _, role := range roles {
		_, err := r.Kube.RbacV1().ClusterRoleBindings().Patch(r.Context(), "gpol-reaper:"+role, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		r.Must(err)
	}
}

// may reports whether gpol-reaper may do that to ConfigMaps.
func (r *rig) may(verb string) bool {
	r.Helper()
	review, err := r.Kube.AuthorizationV1().SubjectAccessReviews().Create(r.Context(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + cluster.Namespace + ":gpol-reaper",
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: "configmaps"},
		},
	}, metav1.CreateOptions{})
	r.Must(err)
	return review.Status.Allowed
}
