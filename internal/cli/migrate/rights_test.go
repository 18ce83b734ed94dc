package migrate

import (
	"path"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func TestKyvernoGrantsOnlyWhatItHoldsOrMayBind(t *testing.T) {
	const (
		rules   = "rules: [{apiGroups: [''], resources: [pods, pods/log], verbs: [get]}]"
		role    = "kind: Role, " + rules
		binding = "kind: RoleBinding, roleRef: {kind: Role, name: reader}"
	)
	for _, test := range []struct {
		object, rights string
		may            bool
	}{
		{binding, "create rolebindings, bind roles/reader", true},
		{binding, "create rolebindings, bind roles/another, get pods", false},
		{binding, "create rolebindings, get pods, get pods/log", true},
		{binding, "bind roles/reader", false},
		{"kind: RoleBinding, roleRef: {kind: Role, name: absent}", "create rolebindings, get pods, get pods/log", false},
		{role, "create roles, escalate roles", true},
		{role, "create roles, get pods", false},
		{role, "create roles, get pods, get pods/log", true},
	} {
		inBubble(t, test.rights, func(r *rig) {
			r.cluster.Apply(kubetest.Parse("{metadata: {namespace: a, name: reader}, %s}", role))
			r.kyvernoMay = func(a authorizationv1.ResourceAttributes) bool {
				return a.Namespace == "a" && slices.Contains(strings.Split(test.rights, ", "), a.Verb+" "+path.Join(a.Resource, a.Subresource, a.Name))
			}
			may, err := (&rights{s: r.snapshot()}).mayGenerate(r.Context(), kubetest.Parse("{metadata: {namespace: a, name: new}, %s}", test.object), false)
			if may != test.may || err != nil {
				r.Errorf("%s: got %t, %v", test.object, may, err)
			}
		})
	}
}
