package kyverno

import "testing"

func TestOnlyAnUpdateThatFailsOnImmutableFieldsAloneNamesItsObject(t *testing.T) {
	const (
		prefix  = "gpol p rule p error for trigger v1/Namespace//a: failed to evaluate policy: "
		binding = `RoleBinding.rbac.authorization.k8s.io "team.a" is invalid: `
		roleRef = `roleRef: Invalid value: {"APIGroup":"rbac.authorization.k8s.io","Kind":"ClusterRole","Name":"view"}: cannot change roleRef`
		frozen  = "data: Forbidden: field is immutable when `immutable` is set"
	)
	for message, want := range map[string]Object{
		binding + roleRef:                     {"RoleBinding", "team.a"},
		`ConfigMap "c" is invalid: ` + frozen: {"ConfigMap", "c"},
		`Secret "s" is invalid: [type: Invalid value: "Opaque": field is immutable, ` + frozen + "]":                                {"Secret", "s"},
		`PersistentVolumeClaim "d" is invalid: spec: Forbidden: spec is immutable after creation except resources.requests` + "\n-": {"PersistentVolumeClaim", "d"},
		`Service "s" is invalid: spec.clusterIPs[0]: Invalid value: ["10.0.0.9"]: may not change once set`:                          {"Service", "s"},
		`StatefulSet.apps "db" is invalid: spec: Forbidden: updates to statefulset spec for fields other than 'replicas'`:           {"StatefulSet", "db"},

		// The new object could not be created either.
		binding + "[subjects[0].name: Required value, " + roleRef + "]":                {},
		binding + "[" + roleRef + `, subjects[0].kind: Unsupported value: "Team"]`:     {},
		binding + `metadata.labels: Invalid value: "-": a valid label must be a word`:  {},
		binding + "this is immutable":                                                  {},
		`admission webhook "guard" denied the request: the field is immutable`:         {},
		`rolebindings.rbac.authorization.k8s.io "a" is forbidden: user may not update`: {},
		"": {},
	} {
		if got := immutableIn(prefix + message); got != want {
			t.Errorf("%s: got %v, want %v", message, got, want)
		}
	}
}
