package remedies_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

// home creates the case's namespace, with the ServiceAccount that a controller would add. FirstPass needs one.
func (p *play) home() scene.Ref {
	p.Helper()
	home := p.Namespace("ns", "case="+p.ID)
	p.Account(home, "default")
	return home
}

// policy applies one for the ServiceAccounts that opt in, in the case's namespace alone: otherwise every
// write would have Kyverno evaluate all the policies. Its conditions come after the opt-in.
func (p *play) policy(policy scene.Policy) {
	p.Helper()
	policy.Resource, policy.Constraints = "serviceaccounts", "namespaceSelector: {matchLabels: {case: "+p.ID+"}}"
	if policy.Conditions == nil {
		policy.Conditions = []string{p.OptIn()}
	}
	policy.Name = cmp.Or(policy.Name, p.ID)
	// With fifty policies in its queue, Kyverno's pass would come late enough to mend what the case has broken.
	passed := p.FirstPass(policy)
	// It is left in place, since each deletion would have Kyverno write all its webhooks again.
	p.Must(p.Apply(p.Context(), policy.YAML()))
	passed()
	p.Must(p.WaitPolicy(p.Context(), policy.Namespace, policy.Name))
}

// generating is the expression that generates objects beside the trigger.
func generating(objects ...string) string {
	return "generator.Apply(object.metadata.namespace, [" + strings.Join(objects, ", ") + "])"
}

// generated applies a policy, and has it generate its ConfigMap for one trigger.
func (p *play) generated(policy scene.Policy) (trigger, object scene.Ref) {
	p.Helper()
	home := p.home()
	p.policy(policy)
	trigger = p.Account(home, "app", p.On())
	return trigger, p.Generated(p.DownstreamOf(trigger))
}

// planted applies a policy beside a trigger that has not opted in, and that has a downstream all the same.
func (p *play) planted(policy scene.Policy) (trigger, object scene.Ref) {
	p.Helper()
	trigger = p.Account(p.home(), "app")
	object = p.Plant(p.DownstreamOf(trigger), trigger, scene.KyvernoManager)
	p.policy(policy)
	return trigger, object
}

// vanished is a trigger that does not exist.
func vanished(namespace scene.Ref, name string) scene.Ref {
	return scene.Ref{APIVersion: "v1", Kind: "ServiceAccount", Namespace: namespace.Name, Name: name, UID: types.UID("uid-of-" + name)}
}

func core(kind, namespace, name string) scene.Ref {
	return scene.Ref{APIVersion: "v1", Kind: kind, Namespace: namespace, Name: name}
}

func (p *play) patch(object scene.Ref, patch string) {
	p.Helper()
	p.Must(p.Client.Patch(p.Context(), p.Get(object), client.RawPatch(types.MergePatchType, []byte(patch)), client.FieldOwner("someone")))
}

// released waits for a claim to be deleted, and takes off the finalizer that no controller here would.
func (p *play) released(claim scene.Ref) {
	p.Helper()
	p.within(func() string {
		if o := p.Get(claim); o != nil && o.GetDeletionTimestamp() == nil {
			return claim.String() + " was not deleted"
		} else if o != nil {
			p.patch(claim, `{"metadata": {"finalizers": null}}`)
		}
		return ""
	})
}

// refuse has the API server refuse an operation on the ConfigMaps of the case's namespace, until allow is called.
func (p *play) refuse(operation string) (allow func()) {
	p.Helper()
	probe := p.Create(scene.ConfigMap(p.ID+"-ns", "probe"))
	p.Must(p.Apply(p.Context(), fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {case: %[1]s}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [%[2]s, UPDATE], resources: [configmaps]}]
  validations: [{expression: "false", message: frozen}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, p.ID, operation)))
	await := func(refused bool) {
		p.Eventually(func() string {
			if err := p.Edit(probe, "labels", []string{"a=b"}, client.DryRunAll); (err != nil) != refused {
				return fmt.Sprint("the API server has not followed: ", err)
			}
			return ""
		})
	}
	await(true)
	return func() {
		p.Delete(scene.Ref{APIVersion: "admissionregistration.k8s.io/v1", Kind: "ValidatingAdmissionPolicyBinding", Name: p.ID})
		await(false)
	}
}

// clusterPolicy applies one that generates an object for each ServiceAccount that has the label NAME=on. fields end its generate rule.
func (p *play) clusterPolicy(name string, object scene.Ref, fields string) scene.Ref {
	p.Helper()
	p.ClusterPolicies(fmt.Sprintf(`
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: %[1]s}
spec:
  rules:
  - name: generate
    match: {any: [{resources: {kinds: [ServiceAccount], selector: {matchLabels: {%[1]s: "on"}}}}]}
    generate: {apiVersion: v1, kind: %[2]s, name: %[3]s, namespace: %[4]s, synchronize: true, generateExisting: true, %[5]s}`, name, object.Kind, object.Name, object.Namespace, fields))
	return scene.Ref{APIVersion: "kyverno.io/v1", Kind: "ClusterPolicy", Name: name}
}

const (
	someData = "data: {data: {from: legacy}}"
	staying  = ", orphanDownstreamOnPolicyDelete: true"
)

// inherited has the ClusterPolicy ID-old generate an object, for a trigger that has also opted in to the case's policy.
func (p *play) inherited(kind, fields string) (old, object scene.Ref) {
	p.Helper()
	home := p.home()
	object = core(kind, home.Name, p.ID+"-app")
	p.Account(home, "app", p.On(), p.ID+"-old=on")
	return p.clusterPolicy(p.ID+"-old", object, fields), p.Generated(object)
}

// afterASecond makes what follows younger than an object: timestamps count whole seconds.
func (p *play) afterASecond(object scene.Ref) {
	created := p.Get(object).GetCreationTimestamp()
	time.Sleep(time.Until(created.Add(time.Second)))
}

// givenUp waits until Kyverno has no request left for the case's policy.
func (p *play) givenUp() {
	p.Helper()
	seen := false
	for deadline := time.Now().Add(2 * time.Second); !seen && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		seen = p.requested()
	}
	p.Eventually(func() string {
		if p.requested() {
			return "Kyverno still has a request"
		}
		return ""
	})
}

func (p *play) requested() bool {
	p.Helper()
	list, err := p.Dynamic.Resource(cluster.UpdateRequests).Namespace(cluster.KyvernoNamespace).List(p.Context(), metav1.ListOptions{})
	p.Must(err)
	return slices.ContainsFunc(list.Items, func(request unstructured.Unstructured) bool {
		policy, _, _ := unstructured.NestedString(request.Object, "spec", "policy")
		return policy == p.ID
	})
}
