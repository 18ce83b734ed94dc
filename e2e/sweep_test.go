package e2e

import (
	"fmt"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// sweepScenarios are about changes that no admission review announces, and about repairs.
var sweepScenarios = []scenario{
	{"status-change", func(p *play) {
		namespace := p.Namespace("ns")
		p.Policy(scene.Policy{Group: "example.com", Resource: "widgets", Conditions: []string{"object.?status.?phase.orValue('') != 'Retired'"}})
		widget := p.Create(scene.Ref{APIVersion: "example.com/v1", Kind: "Widget", Namespace: namespace.Name, Name: "w"})
		downstream := p.generated(p.DownstreamOf(widget))
		p.kubectl("-n", namespace.Name, "patch", "widget", "w", "--subresource=status", "--type=merge", "-p", `{"status": {"phase": "Retired"}}`)
		p.Expect(scene.End{Gone: refs(downstream)})
	}},
	{"kind-comes-and-goes", func(p *play) {
		namespace := p.Namespace("ns")
		// Kyverno learns of a kind only when it starts, and until then its webhook refuses the objects.
		// Without admission, a lost match would wait for an approval.
		p.Manifest(scene.Policy{
			Name: p.ID, Group: "later.example.com", Resource: "*", Conditions: []string{p.OptInByKey()}, NoAdmission: true, Cleanup: "auto",
		}.YAML())
		p.Must(p.Apply(p.Context(), crdIn("later.example.com", "Gadget")))
		gadget := func(name string) (trigger, downstream scene.Ref) {
			trigger = p.Create(scene.Ref{APIVersion: "later.example.com/v1", Kind: "Gadget", Namespace: namespace.Name, Name: name}, p.On())
			return trigger, p.plant(scene.ConfigMap(namespace.Name, p.ID+"-"+name), trigger, kyverno)
		}
		trigger, downstream := gadget("first")
		p.status("the trigger", func(policy report.Policy) bool { return policy.Triggers == 1 && policy.Downstreams == 1 })
		p.Label(trigger, p.Off())
		if done := p.Record(trigger, api.Done, ""); done.Spec.Evidence != api.Witnessed {
			p.Errorf("the watch did not see the update: the evidence is %s", done.Spec.Evidence)
		}
		p.Expect(scene.End{Gone: refs(downstream)})
		p.kubectl("delete", "crd", "gadgets.later.example.com")
		// Another name: the gate refuses to let Kyverno, or the planter in its place, put the first one back.
		stranded := p.plant(scene.ConfigMap(namespace.Name, "stranded"), trigger, kyverno)
		p.reported(stranded, api.TriggerUnreadable)
		p.Expect(scene.End{Untouched: refs(stranded)})
	}},
	{"false-beside-request", func(p *play) {
		p.Policy(scene.Policy{Resource: "serviceaccounts", Conditions: []string{"request.userInfo.username != 'nobody'", p.OptInByKey()}})
		trigger := p.Account(p.Namespace("ns"), "app", p.On())
		downstream := p.generatedFor(0, p.DownstreamOf(trigger))
		p.Label(trigger, p.Off())
		p.Expect(scene.End{Gone: refs(downstream)})
	}},
	{"namesake-does-not-match", func(p *play) {
		trigger := p.Account(p.Namespace("ns"), "app")
		orphan := p.plant(p.DownstreamOf(trigger), vanished(scene.Ref{Name: trigger.Namespace}, "app"), kyverno)
		p.Policy(scene.Policy{Resource: "serviceaccounts", Conditions: []string{p.OptIn()}})
		if done := p.Record(trigger, api.Done, api.TriggerUnmatched); done.Spec.Evidence != api.Inferred {
			p.Errorf("the evidence is %s", done.Spec.Evidence)
		}
		p.Expect(scene.End{Gone: refs(orphan)})
	}},
	{"set-changes-kind", func(p *play) {
		namespace := p.Namespace("ns")
		secret := scene.Object("v1", "Secret", "'as-secret'")
		p.Policy(scene.Policy{
			Resource: "serviceaccounts", Conditions: []string{p.OptIn()},
			Generate: "generator.Apply(object.metadata.namespace, 'secret' in object.metadata.labels ? [" + secret + "] : " + scene.ConfigMaps("'as-map'") + ")",
		})
		trigger := p.Account(namespace, "app", p.On(), "secret=yes")
		before := p.generated(scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: namespace.Name, Name: "as-secret"})
		p.Label(trigger, "secret-")
		p.Expect(scene.End{Gone: refs(before), There: refs(scene.ConfigMap(namespace.Name, "as-map"))})
		p.noCleanupRequest()
	}},
	{"namespaced-role-binding", func(p *play) {
		p.needsNamespacedPolicies()
		namespace := p.Namespace("ns")
		// Unlike a ConfigMap, a RoleBinding can be created by an update, such as Kyverno's revert.
		binding := scene.Object("rbac.authorization.k8s.io/v1", "RoleBinding", "'access'",
			"'roleRef': dyn({'apiGroup': 'rbac.authorization.k8s.io', 'kind': 'ClusterRole', 'name': 'view'})")
		p.Policy(scene.Policy{Namespace: namespace.Name, Resource: "serviceaccounts", Conditions: []string{p.OptIn()}, Cleanup: "confirm", Generate: "generator.Apply([" + binding + "])"})
		trigger := p.Account(namespace, "app", p.On())
		access := p.generated(scene.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding", Namespace: namespace.Name, Name: "access"})
		p.Delete(trigger)
		// The approval must also cover what Kyverno puts back under a new UID.
		p.approve(p.Record(trigger, api.Held, api.ConfirmRequired).Name)
		p.Record(trigger, api.Done, api.TriggerGone)
		p.Expect(scene.End{Gone: refs(access)})
	}},
	{"repair-refused", func(p *play) {
		w := p.pair(optIn(p))
		p.Manifest(fmt.Sprintf(`
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: %s}
spec:
  validationActions: [Deny]
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}], namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}}
  validations: [{expression: "false"}]
`, p.ID, w.a.Name))
		p.Eventually(func() string {
			if _, _, err := p.Kubectl(p.Context(), "-n", w.a.Name, "create", "configmap", "probe", "--dry-run=server"); err == nil {
				return "ConfigMaps are not refused yet"
			}
			return ""
		})
		p.Delete(w.ofA)
		p.Record(w.a, api.Failed, api.Unrepairable)
		// On 1.18 each failed request costs B its object, so the requests must stop.
		p.Expect(scene.End{There: refs(w.ofB)})
		p.Expect(scene.End{Untouched: refs(p.Generated(w.ofB))})
	}},
	{"repair-of-one-kind", func(p *play) {
		secret := scene.Object("v1", "Secret", "'key'")
		w := p.pair(scene.Policy{
			Conditions: []string{p.OptIn()},
			Generate:   "generator.Apply(object.metadata.name, [" + secret + "] + " + scene.ConfigMaps("'"+p.ID+"'") + ")",
		})
		key := p.Generated(scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: w.a.Name, Name: "key"})
		if p.KyvernoAtLeast("1.19") {
			p.Delete(key)
			p.Expect(scene.End{There: refs(key), Untouched: refs(w.ofA, w.ofB)})
			return
		}
		// Kyverno 1.18 puts an object back once. Asked for the Secret alone, it would delete every ConfigMap.
		p.Delete(key)
		p.Delete(p.Generated(key))
		p.Record(w.a, api.Failed, api.Unrepairable)
		p.Expect(scene.End{Untouched: refs(w.ofA, w.ofB)})
	}},
}
