package main

import (
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const refusal = `
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: team-c-keeps-support}
spec:
  validationActions: [Deny]
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [namespaces], resourceNames: [team-c]}]}
  validations: [{expression: "object.metadata.labels[?'support'].orValue('') == 'on'", message: team-c must keep support=on}]
`

// rescue shows a wrong deletion being stopped: Kyverno acts on an update before it knows that it is stored.
func (d *demo) rescue() error {
	const showUID = "get rolebinding support --namespace team-c --output custom-columns=NAME:.metadata.name,UID:.metadata.uid"
	bindings := d.Kube.RbacV1().RoleBindings("team-c")
	say("team-c tries to opt out, and another policy refuses the update. Kyverno sets out to delete its RoleBinding all the same")
	before, err := bindings.Get(d.ctx, "support", metav1.GetOptions{})
	if err := errors.Join(err, d.kubectl(showUID)); err != nil {
		return err
	}
	if d.kubectl("label namespace team-c support=off --overwrite") == nil {
		return errors.New("the update of team-c should have been refused")
	}
	fmt.Println("Waiting 10 s, until the nomination is withdrawn")
	withdrawn, err := d.record("team-c", api.Withdrawn)
	if err != nil {
		return err
	}
	showTimeline(withdrawn)
	if !slices.ContainsFunc(withdrawn.Spec.Gate, func(review api.GateReview) bool { return !review.Allowed }) {
		return errors.New("the Cleanup of team-c should list a refusal")
	}
	if after, err := bindings.Get(d.ctx, "support", metav1.GetOptions{}); err != nil || after.UID != before.UID {
		return errors.Join(errors.New("the RoleBinding of team-c should have been untouched"), err)
	}
	if err := d.kubectl(showUID); err != nil {
		return err
	}
	fmt.Print("The same UID: gpol-reaper stopped the deletion.\n\n")
	return d.kubectl("get cleanups --namespace " + cluster.Namespace)
}
