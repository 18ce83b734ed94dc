package judge

import (
	"strings"
	"testing"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func TestWhatASharerRendersIsComparedWithWhatIsGranted(t *testing.T) {
	const (
		binding = `roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}, subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: ada}]`
		role    = `rules: [{resources: [pods], verbs: [get, delete]}]`
		secret  = `type: Opaque, data: {password: b2xk, user: YWRh}`
	)
	for _, c := range []struct {
		live, rendered string
		more           bool
	}{
		{binding, `roleRef: {kind: ClusterRole, name: admin}, subjects: [{kind: User, name: ada}]`, false},
		{binding, `roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: ada}]`, true},
		{binding, `roleRef: {kind: ClusterRole, name: admin}, subjects: [{kind: User, name: bob}]`, true},
		{binding, `roleRef: {kind: ClusterRole, name: admin}, subjects: []`, true},
		{binding, `roleRef: {kind: ClusterRole, name: admin}, subjects: [{kind: User, name: ""}]`, true},
		{binding, `roleRef: {kind: ClusterRole, name: admin}`, true},
		{secret, `stringData: {password: "", user: ada}`, true},
		{role, role, false},
		{role, `rules: [{resources: [pods], verbs: [get]}]`, true},
		{role, `aggregationRule: null, rules: [{resources: [pods], verbs: [get, delete]}]`, false},
		{secret, `stringData: {password: old}, data: {user: YWRh}`, false},
		{secret, `stringData: {password: null, user: ada}`, false},
		{secret, `stringData: {password: new, user: ada}`, true},
		{secret, `data: {user: YWRh}`, true},
	} {
		if got := grantsMore(kubetest.Parse("{kind: Secret, %s}", c.live), kubetest.Parse("{kind: Secret, %s}", c.rendered), !strings.Contains(c.rendered, "password: null")); got != c.more {
			t.Errorf("%s against %s: got %t", c.live, c.rendered, got)
		}
	}
}
