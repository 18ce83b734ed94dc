package e2e

import (
	"fmt"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

// asAnother may do anything, but with --as the dry runs are not made under Kyverno's account.
var asAnother = []string{"--as=someone", "--as-group=system:masters"}

// migrateScenarios are about what adopt and prune must not harm, and must not claim.
var migrateScenarios = []scenario{
	// A team edited a ClusterPolicy's ConfigMap. It is adopted by a policy that is not synchronized. Right end: the edit stays.
	{"adopt-keeps-edits", func(p *play) {
		w := p.legacyPair()
		p.set(w.ofA, "team", "data", "from")
		p.Policy(scene.Policy{Conditions: []string{p.OptIn()}, Unsynchronized: true})
		if p.KyvernoAtLeast("1.19") {
			p.says(p.command(1, "adopt", "--policy", p.ID, "--yes", "--replace"), "2 skipped", "not synchronized")
		}
		p.says(p.adopt(0), "2 adopted")
		p.says(p.adopt(0), "is not known to want any object")
		p.has(w.ofA, p.ID, "team", "data", "from")
		p.Expect(scene.End{Untouched: refs(w.ofA, w.ofB)})
	}},
	// An object is adopted by a policy that renders random(). Right end: adopt causes no new value.
	{"adopt-keeps-a-password", func(p *play) {
		if frequentPasses {
			p.Skip("skipped: each of Kyverno's own passes makes a new password")
		}
		a := p.Namespace("a", p.On())
		db := p.Create(scene.ConfigMap(a.Name, "db"))
		p.set(db, "old", "data", "password")
		p.Policy(p.generating(scene.Object("v1", "ConfigMap", "'db'", "'data': dyn({'password': random('[a-z]{16}')})")))
		p.says(p.adopt(0, "-n", a.Name, "cm/db"), "1 adopted", "keeps its contents")
		p.Must(p.Drain(p.Context()))
		p.has(db, p.ID, "old", "data", "password")
	}},
	// adopt --replace, where the trigger's name has 70 characters. Right end: refused; untouched.
	{"replace-under-a-long-name", func(p *play) {
		namespace := p.Namespace("ns")
		long, short := p.Account(namespace, strings.Repeat("n", 70), p.On()), p.Account(namespace, "app", p.On())
		ofLong, ofShort := p.Create(p.DownstreamOf(long)), p.Create(p.DownstreamOf(short))
		p.Policy(scene.Policy{Resource: "serviceaccounts", Conditions: []string{p.OptIn()}})
		out := p.command(1, "adopt", "--policy", p.ID, "--yes", "--replace", "--backup", filepath.Join(p.TempDir(), "backup.yaml"),
			"-n", namespace.Name, "cm/"+ofLong.Name, "cm/"+ofShort.Name)
		if p.KyvernoAtLeast("1.19") {
			p.says(out, "1 replaced, 1 skipped", "trigger-name is not valid")
		} else {
			p.says(out, "2 skipped", "before 1.19")
		}
		p.Expect(scene.End{Untouched: refs(ofLong), There: refs(ofShort)})
	}},
	// adopt --replace of an invalid object, and of a Role that Kyverno may not grant. Right end: refused; untouched. Needs 1.19.
	{"replace-what-would-be-refused", func(p *play) {
		p.needs119("--replace")
		const rbac = "rbac.authorization.k8s.io/v1"
		a := p.Namespace("a", p.On())
		role := func(name, verb string) string {
			return scene.Object(rbac, "Role", "'"+name+"'", "'rules': dyn([{'apiGroups': [''], 'resources': ['pods'], 'verbs': ['"+verb+"']}])")
		}
		invalid := p.Create(scene.ConfigMap(a.Name, "invalid"))
		escalates := p.Create(scene.Ref{APIVersion: rbac, Kind: "Role", Namespace: a.Name, Name: "escalates"})
		p.Create(scene.Ref{APIVersion: rbac, Kind: "Role", Namespace: a.Name, Name: "reads"})
		p.Policy(scene.Policy{Conditions: []string{p.OptIn()}, Generate: fmt.Sprintf("generator.Apply(object.metadata.name, [%s, %s, %s])",
			scene.Object("v1", "ConfigMap", "'invalid'", "'data': dyn({'not a key': 'x'})"), role("escalates", "deletecollection"), role("reads", "get"))})
		replace := []string{"adopt", "--policy", p.ID, "--yes", "--replace", "-n", a.Name, "cm/invalid", "role/escalates", "role/reads"}
		p.says(p.command(1, append(replace, "--dry-run")...), "1 planned, 2 skipped", "not a key", "attempting to grant")
		p.says(p.command(1, append(replace, asAnother...)...), "1 replaced, 2 skipped", "not a key", "may not create this Role")
		p.Expect(scene.End{Untouched: refs(invalid, escalates)})
	}},
	// A bound PVC and a ConfigMap are adopted; the trigger leaves. Right end: both adopted; then the PVC untouched, the ConfigMap gone.
	{"adopt-a-bound-claim", func(p *play) {
		a := p.Namespace("a", p.On())
		p.Manifest(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: %s, name: data},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: %[1]s}}`, a.Name))
		claim := p.Generated(scene.Ref{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: a.Name, Name: "data"})
		other := p.Create(scene.ConfigMap(a.Name, "other"))
		p.Policy(scene.Policy{Conditions: []string{p.OptIn()}, Generate: fmt.Sprintf("generator.Apply(object.metadata.name, [%s, %s])",
			scene.Object("v1", claim.Kind, "'data'", "'spec': dyn({'accessModes': dyn(['ReadWriteOnce']), 'resources': dyn({'requests': {'storage': '1Gi'}})})"),
			scene.Object("v1", "ConfigMap", "'other'", "'data': dyn({'from': 'new'})"))})
		out := p.adopt(0, "-n", a.Name, "pvc/data", "cm/other")
		p.says(out, "2 adopted", "not synchronized")
		p.says(p.adopt(0), "is not known to want any object")
		p.has(claim, p.ID, a.Name, "spec", "volumeName")
		if p.KyvernoAtLeast("1.19") {
			p.says(out, "immutable", "will fail on PersistentVolumeClaim")
			p.has(other, p.ID, "new", "data", "from")
		}
		p.awaitGate(claim)
		p.Label(a, p.Off())
		p.Expect(scene.End{Gone: refs(other), Untouched: refs(claim)})
	}},
	// adopt, twice, under useServerSideApply. Right end: rendered; then nothing to do. Needs 1.19.
	{"adopt-by-server-side-apply", func(p *play) {
		p.needs119("taking an object over")
		a := p.Namespace("a", p.On())
		ofA := p.Create(p.DownstreamOf(a))
		p.Policy(scene.Policy{Conditions: []string{p.OptIn()},
			Generate: "generator.Apply(object.metadata.name, [" + scene.Object("v1", "ConfigMap", "'"+ofA.Name+"'", "'data': dyn({'from': 'new'})") + "])"})
		_, _, err := p.Kubectl(p.Context(), "patch", "generatingpolicy", p.ID, "--type=merge", "-p", `{"spec":{"useServerSideApply":true}}`)
		p.Must(err)
		p.Must(p.WaitPolicy(p.Context(), "", p.ID))
		p.Must(p.Drain(p.Context()))
		p.says(p.adopt(0, "-n", a.Name, "cm/"+ofA.Name), "1 adopted")
		p.has(ofA, p.ID, "new", "data", "from")
		// An apply leaves the annotation that says that an object waits to be rendered.
		if _, marked := p.Get(ofA).GetAnnotations()["gpol-reaper.io/adopted-from"]; !marked {
			p.Error("Kyverno did not use server-side apply")
		}
		p.says(p.adopt(0), "is not known to want any object")
	}},
	// prune, then adopt, of a deleted namespaced policy's object. Right end: both exit 1 with the cause. Needs 1.19.
	{"kyverno-undoes-a-prune", func(p *play) {
		p.needs119("a cache that outlasts the policy")
		// This one keeps Kyverno watching ConfigMaps, and wants the other's object once the trigger has its label.
		namespace := p.Namespace("ns")
		p.Policy(scene.Policy{Resource: "serviceaccounts", Conditions: []string{p.OptIn()}})
		p.Generated(p.DownstreamOf(p.Account(namespace, "first", p.On())))
		p.Policy(scene.Policy{Name: p.ID + "-old", Namespace: namespace.Name, Resource: "serviceaccounts", Conditions: []string{"object.metadata.name == 'app'"},
			Generate: "generator.Apply(" + scene.ConfigMaps("'"+p.ID+"-app'") + ")"})
		trigger := p.Account(namespace, "app")
		left := p.Generated(p.DownstreamOf(trigger))
		p.Delete(scene.Ref{APIVersion: "policies.kyverno.io/v1", Kind: "NamespacedGeneratingPolicy", Namespace: namespace.Name, Name: p.ID + "-old"})
		p.says(p.command(1, "prune", "--policy", namespace.Name+"/"+p.ID+"-old", "--yes"), "1 failed", "is back", "rollout restart")
		p.Generated(left)
		p.Label(trigger, p.On())
		p.Must(p.Drain(p.Context()))
		p.says(p.adopt(1), "1 failed", "back as it was", "rollout restart")
	}},
	// prune and adopt --replace, with Off on one object and confirm on the other's trigger. Right end: untouched.
	{"prune-obeys-annotations", func(p *play) {
		w := p.legacyPair()
		// Kyverno reverts an edit for as long as it still has requests of the deleted ClusterPolicy.
		p.Eventually(func() string {
			p.Annotate(w.ofA, "gpol-reaper.io/cleanup=Off")
			if p.Must(p.Drain(p.Context())); len(p.Get(w.ofA).GetAnnotations()) == 0 {
				return "Kyverno strips the annotation"
			}
			return ""
		})
		p.Annotate(w.b, "gpol-reaper.io/cleanup=confirm")
		p.says(p.command(1, "prune", "--policy", p.ID+"-old", "--yes"), "2 skipped", "its trigger has the annotation")
		if p.KyvernoAtLeast("1.19") {
			p.Policy(optIn(p))
			p.says(p.command(1, "adopt", "--policy", p.ID, "--yes", "--replace"), "2 skipped", "its trigger has the annotation")
		}
		p.Expect(scene.End{Untouched: refs(w.ofA, w.ofB)})
	}},
}

func (p *play) needs119(what string) {
	if !p.KyvernoAtLeast("1.19") {
		p.Skipf("skipped: %s needs Kyverno 1.19", what)
	}
}

// adopt runs it in place, under Kyverno's account where labels are protected.
func (p *play) adopt(exitCode int, args ...string) string {
	p.Helper()
	if p.Protected {
		args = append(args, "--as="+cluster.BackgroundUser)
	}
	return p.command(exitCode, append([]string{"adopt", "--policy", p.ID, "--yes"}, args...)...)
}

// set edits one field, once Kyverno is idle.
func (p *play) set(ref scene.Ref, value string, field ...string) {
	p.Helper()
	p.Must(p.Drain(p.Context()))
	o := p.Get(ref)
	p.Must(unstructured.SetNestedField(o.Object, value, field...))
	p.Must(p.Client.Update(p.Context(), o))
}

// has checks an object's policy label and one field.
func (p *play) has(ref scene.Ref, policy, value string, field ...string) {
	p.Helper()
	o := p.Get(ref)
	if got, _, _ := unstructured.NestedString(o.Object, field...); got != value || o.GetLabels()["generate.kyverno.io/policy-name"] != policy {
		p.Errorf("%s has %q in %v and the labels %v, want %q under policy %s", ref, got, field, o.GetLabels(), value, policy)
	}
}
