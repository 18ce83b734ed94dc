package e2e

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// contentScenarios are about what a generated object says. gpol-reaper has its default settings.
var contentScenarios = []scenario{
	// A binding's subject comes from a label, which changes in 20 namespaces. Right end: all 20 name the new owner.
	{"owner-changes", func(p *play) {
		const count = 20
		p.needsRepairs()
		policy := p.binding("object.metadata.labels.owner", "'view'")
		policy.Constraints = "namespaceSelector: {matchLabels: {many: " + p.ID + "}}"
		p.Scene.Policy(policy)
		var namespaces []scene.Ref
		want := contents{}
		for i := range count {
			namespaces = append(namespaces, p.Namespace(fmt.Sprint(i), p.On(), "many="+p.ID, "owner=ada"))
			want[bindingIn(namespaces[i])] = "view to ada"
		}
		p.reach(want)
		p.Must(p.Drain(p.Context()))
		var all errgroup.Group
		for _, namespace := range namespaces {
			want[bindingIn(namespace)] = "view to bob"
			all.Go(func() error { return p.Edit(namespace, "labels", []string{"owner=bob"}) })
		}
		p.Must(all.Wait())
		p.settle(want)
	}},
	// Its role comes from a label, which goes from admin to view. Right end: view.
	{"role-is-lowered", func(p *play) {
		a, binding := p.admin(p.binding("'ada'", "object.metadata.labels.role"))
		p.Label(a, "role=view")
		if p.settle(contents{binding: "view to ada"}); !p.repairs() {
			// Kyverno 1.18 has deleted and generated it by itself, as it does on every update.
			return
		}
		if !alone && !frequentPasses {
			done := p.Record(a, api.Done, api.Replaced)
			p.says(fmt.Sprint(done.Status.Downstreams[0].Fields), "[roleRef]")
			p.says(p.command(0, "history", "--policy", p.ID), "replaced", `it grants ClusterRole "admin", and should grant ClusterRole "view"`)
		}
		// Kyverno now has the name twice in its cache, which must not bring the binding back for a tenant to keep.
		p.Annotate(a, off)
		p.Label(a, p.ID+"=off")
		p.Expect(scene.End{Gone: refs(binding)})
	}},
	// Another webhook refuses a change of the owner label, five times. Right end: the old owner.
	{"refused-update", func(p *play) {
		p.needsRepairs()
		p.Policy(p.binding("object.metadata.labels.owner", "'view'"))
		a := p.Namespace("a", p.On(), "owner=ada")
		binding := p.generated(bindingIn(a))
		p.refuse(a, "object.metadata.labels.owner == 'ada'", "owner=mallory")
		for range 5 {
			if p.Edit(a, "labels", []string{"owner=mallory"}) == nil {
				p.Fatal("the update was not refused")
			}
			p.Must(p.Drain(p.Context()))
		}
		p.settle(contents{binding: "view to ada"}, binding)
	}},
	// The subject comes from a ConfigMap, which is edited. Right end: the new owner.
	{"looked-up-owner-changes", func(p *play) {
		owners := p.Create(scene.ConfigMap(p.Namespace("source").Name, "owners"), "owner=ada")
		p.Policy(p.binding(read(owners)+".metadata.labels.owner", "'view'"))
		binding := p.generated(bindingIn(p.Namespace("a", p.On())))
		p.Label(owners, "owner=bob")
		if !p.repairs() {
			p.drifted(binding, api.Unrepairable, "subjects")
			p.settle(contents{binding: "view to ada"}, binding)
			return
		}
		p.settle(contents{binding: "view to bob"}, binding)
	}},
	// That ConfigMap takes one of two objects out of the set. Right end: gone, with no sweep.
	{"looked-up-name-changes", func(p *play) {
		p.needsRepairs()
		names := p.Create(scene.ConfigMap(p.Namespace("source").Name, "names"), "names=one.two")
		p.Policy(scene.Policy{Conditions: []string{p.OptIn()}, Generate: strings.Replace(byNames(), "object.metadata.labels", read(names)+".metadata.labels", 1)})
		a := p.Namespace("a", p.On())
		one, two := p.generated(scene.ConfigMap(a.Name, "one")), p.generated(scene.ConfigMap(a.Name, "two"))
		p.Label(names, "names=one")
		p.Expect(scene.End{Gone: refs(two), Untouched: refs(one)})
	}},
	// A Secret is built from another's data, which is rotated. Right end: the new value.
	{"secret-copied-under-another-name", func(p *play) {
		p.needsRepairs()
		source := p.secret(p.Namespace("source"), "old")
		p.Policy(p.generating(scene.Object("v1", "Secret", "'copy'", "'data': dyn("+read(source)+".data)")))
		copied := p.generated(scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: p.Namespace("a", p.On()).Name, Name: "copy"})
		p.rotate(source, "new")
		p.settle(contents{copied: "password=new"}, copied)
	}},
	// A rendered field of a custom resource is edited. Right end: reverted.
	{"custom-resource-edited", func(p *play) {
		p.needsRepairs()
		p.Policy(p.generating(scene.Object("example.com/v1", "Widget", "'w'", "'spec': dyn({'size': 'small'})")))
		widget := p.generated(scene.Ref{APIVersion: "example.com/v1", Kind: "Widget", Namespace: p.Namespace("a", p.On()).Name, Name: "w"})
		p.set(widget, "huge", "spec", "size")
		p.settle(contents{widget: "map[size:small]"}, widget)
	}},
	// A namespaced policy renders another value. Right end: the new value.
	{"namespaced-policy-edited", func(p *play) {
		p.needsRepairs()
		namespace := p.Namespace("ns")
		renders := func(value string) {
			p.Policy(scene.Policy{Namespace: namespace.Name, Resource: "serviceaccounts", Conditions: []string{p.OptIn()},
				Generate: "generator.Apply([" + scene.Object("v1", "ConfigMap", "'settings'", "'data': dyn({'level': '"+value+"'})") + "])"})
		}
		renders("debug")
		p.Account(namespace, "app", p.On())
		settings := p.generated(scene.ConfigMap(namespace.Name, "settings"))
		renders("info")
		p.settle(contents{settings: "level=info"}, settings)
	}},
	// A clone's source has an owner, and is rotated while the garbage collector runs. Right end: one stable clone, without it.
	{"rotation-copies-the-owner", func(p *play) {
		p.needsRepairs()
		stop, err := p.CollectGarbage()
		p.Must(err)
		defer stop()
		from := p.Namespace("source")
		owner, source := p.Create(scene.ConfigMap(from.Name, "owner")), p.secret(from, "old")
		p.kubectl("-n", from.Name, "patch", "secret", source.Name, "-p",
			fmt.Sprintf(`{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": %q}]}}`, owner.UID))
		clone := p.cloneOf(source)
		// The collector runs once it has removed an object whose owner is in another namespace.
		probe := p.Get(source)
		probe.SetNamespace(clone.Namespace)
		probe.SetName("probe")
		probe.SetResourceVersion("")
		p.Must(p.Client.Create(p.Context(), probe))
		p.reach(contents{{APIVersion: "v1", Kind: "Secret", Namespace: clone.Namespace, Name: "probe"}: "missing"})
		p.rotate(source, "new")
		// A busy Kyverno copies the owner only after our repair has brought the new password.
		p.settle(contents{clone: "password=new"})
		p.awaitKyvernosWatch(clone)
		p.settle(contents{clone: "password=new"})
		p.settle(contents{clone: "password=new"}, p.Generated(clone))
	}},
	// A Secret holds random(); then a binding beside it drifts; then approve. Right end: no Cleanup; held, with the same password;
	// repaired.
	{"random-password", func(p *play) {
		p.needsRepairs()
		owners := p.Create(scene.ConfigMap(p.Namespace("source").Name, "owners"), "owner=ada")
		policy := p.binding(read(owners)+".metadata.labels.owner", "'view'")
		policy.Generate += " && " + p.generating(scene.Object("v1", "Secret", "'db'", "'stringData': dyn({'user': 'app', 'password': random('[a-z]{16}')})")).Generate
		p.Policy(policy)
		a := p.Namespace("a", p.On())
		binding, secret := p.generated(bindingIn(a)), p.generated(scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: a.Name, Name: "db"})
		if frequentPasses || alone {
			p.Skip("skipped: each of Kyverno's own passes makes a new password")
		}
		password := p.steady(secret)
		if records := p.Records(); len(records) > 0 {
			p.Errorf("nothing has changed, and there is a Cleanup: %+v", records[0].Spec)
		}
		p.Label(owners, "owner=bob")
		held := p.Record(a, api.Held, api.RandomValue)
		p.settle(contents{secret: password, binding: "view to ada"})
		p.approve(held.Name)
		p.settle(contents{binding: "view to bob"}, binding, secret)
	}},
	// role-is-lowered under drift=report; then without it. Right end: unchanged, and listed; then view.
	{"audit-sees-a-wrong-role", func(p *play) {
		p.needsRepairs()
		policy := p.binding("'ada'", "object.metadata.labels.role")
		policy.Drift = "report"
		a, binding := p.admin(policy)
		p.Label(a, "role=view")
		p.drifted(binding, api.ReportOnly, "roleRef")
		p.settle(contents{binding: "admin to ada"}, binding)
		p.kubectl("annotate", "generatingpolicy", p.ID, "gpol-reaper.io/drift-")
		p.settle(contents{binding: "view to ada"})
	}},
	// audit -f of a policy that binds admin where the cluster's binds view. Right end: listed, with roleRef.
	{"draft-shows-what-would-change", func(p *play) {
		p.Policy(p.binding("'ada'", "'view'"))
		binding := p.generated(bindingIn(p.Namespace("a", p.On())))
		draft := p.binding("'ada'", "'admin'")
		draft.Name = p.ID
		p.audited(binding, "roleRef", "-f", p.file(draft.YAML()))
	}},
	// The first of two triggers that render a ConfigMap differently leaves. Right end: the second one's contents.
	{"shared-object-gets-new-contents", func(p *play) {
		p.needsRepairs()
		namespace := p.Namespace("ns")
		p.Policy(scene.Policy{Resource: "serviceaccounts", Conditions: []string{p.OptInByKey()},
			Generate: "generator.Apply(object.metadata.namespace, [" + scene.Object("v1", "ConfigMap", "'shared'", "'data': dyn({'for': object.metadata.name})") + "])"})
		first := p.Account(namespace, "first", p.On())
		shared := p.generated(scene.ConfigMap(namespace.Name, "shared"))
		p.Account(namespace, "second", p.On())
		p.settle(contents{shared: "for=first"}, shared)
		p.Label(first, p.Off())
		p.settle(contents{shared: "for=second"})
	}},
	// A claim's storage class changes, under cleanup=auto and beside a random password; then approve, twice. Right end: untouched after
	// the first; then replaced.
	{"volume-is-replaced-on-approval", func(p *play) {
		p.needsRepairs()
		classes := p.Create(scene.ConfigMap(p.Namespace("source").Name, "classes"), "class=slow")
		policy := p.generating(scene.Object("v1", "Secret", "'db'", "'stringData': dyn({'password': random('[a-z]{16}')})") + ", " +
			strings.Replace(scene.Claim, "'accessModes'", "'storageClassName': dyn("+read(classes)+".metadata.labels.class), 'accessModes'", 1))
		policy.Cleanup = "auto"
		p.Policy(policy)
		a := p.Namespace("a", p.On())
		claim := p.generated(scene.Ref{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: a.Name, Name: "data"})
		p.steady(scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: a.Name, Name: "db"})
		p.Label(classes, "class=fast")
		if frequentPasses {
			p.Skip("skipped: Kyverno's own pass would show that an update fails, before or after the first approval")
		}
		// Nobody knows yet that an update will fail, so this is no approval of a deletion.
		p.approve(p.Record(a, api.Held, api.RandomValue).Name)
		held := p.Record(a, api.Held, api.ProtectedKind)
		p.Expect(scene.End{Untouched: refs(claim)})
		p.approve(held.Name)
		p.Eventually(func() string {
			// No controller runs here that would take the finalizer off, or put it back after Kyverno's update has dropped it.
			if o := p.Get(claim); o != nil && o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) > 0 {
				p.patch(claim, `{"metadata": {"finalizers": null}}`, "pvc-protection")
			}
			if says := p.say(claim); !strings.Contains(says, "storageClassName:fast") {
				return "the claim says " + says
			}
			return ""
		})
		p.Record(a, api.Done, api.Replaced)
	}},
	// A namespaced policy has generated a name that a cluster policy renders otherwise. Right end: listed, and untouched.
	{"tenants-policy-takes-the-name", func(p *play) {
		p.needsRepairs()
		namespace := p.Namespace("ns")
		renders := func(level string) string {
			return "[" + scene.Object("v1", "ConfigMap", "'limits'", "'data': dyn({'level': '"+level+"'})") + "])"
		}
		p.Policy(scene.Policy{Name: p.ID + "-own", Namespace: namespace.Name, Resource: "serviceaccounts", Generate: "generator.Apply(" + renders("none")})
		p.Account(namespace, "app")
		limits := p.Generated(scene.ConfigMap(namespace.Name, "limits"))
		p.Policy(scene.Policy{Conditions: []string{p.OptIn()}, Generate: "generator.Apply(object.metadata.name, " + renders("strict")})
		p.Label(namespace, p.On())
		p.drifted(limits, api.Unrepairable, "data.level")
		p.Expect(scene.End{Untouched: refs(limits)})
	}},
	// Something keeps changing a custom resource back. Right end: the repairs stop, and name the field and its manager.
	{"never-fights", func(p *play) {
		p.needsRepairs()
		p.Policy(p.generating(scene.Object("example.com/v1", "Widget", "'w'", "'spec': dyn({'size': 'small'})")))
		a := p.Namespace("a", p.On())
		widget := p.generated(scene.Ref{APIVersion: "example.com/v1", Kind: "Widget", Namespace: a.Name, Name: "w"})
		var stopped api.Cleanup
		p.Eventually(func() string {
			p.patch(widget, `{"spec": {"size": "huge"}}`, "resizer")
			if i := slices.IndexFunc(p.Records(), func(c api.Cleanup) bool { return c.Status.Reason == api.ChangedBack }); i >= 0 {
				stopped = p.Records()[i]
				return ""
			}
			return "the repairs have not stopped"
		})
		p.says(stopped.Status.Message, "spec.size", "resizer")
		if !frequentPasses {
			p.settle(contents{widget: "map[size:huge]"})
		}
	}},
}

// Kyverno restarts when a clone is older than the watch cache; then its source is rotated. Right end: the new value.
var sourceRotatesAfterARestart = scenario{"source-rotates-after-a-restart", func(p *play) {
	p.needsRepairs()
	from := p.Namespace("source")
	source := p.secret(from, "old")
	clone := p.cloneOf(source)
	if !frequentPasses {
		p.outliveWatchCache(clone, p.Create(scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: from.Name, Name: "busy"}))
	}
	p.outage()
	p.recovery()
	p.rotate(source, "new")
	p.settle(contents{clone: "password=new"}, clone)
}}

// A subject is added, under Kyverno's field manager, while the background controller is down. Right end: removed.
var editedWhileKyvernoIsDown = scenario{"edited-while-kyverno-is-down", func(p *play) {
	p.needsRepairs()
	_, binding := p.admin(p.binding("'ada'", "object.metadata.labels.role"))
	p.outage()
	p.patch(binding, `{"subjects": [{"kind": "User", "name": "ada"}, {"kind": "User", "name": "mallory"}]}`, kyverno)
	p.recovery()
	p.settle(contents{binding: "admin to ada"}, binding)
}}

// outliveWatchCache writes another Secret until the API server no longer serves a watch from an object's resourceVersion.
func (p *play) outliveWatchCache(old, busy scene.Ref) {
	p.Helper()
	version := p.Get(old).GetResourceVersion()
	// The cache grows instead of dropping an event that is younger than this.
	time.Sleep(76 * time.Second)
	p.Eventually(func() string {
		for range 50 {
			p.Annotate(busy, fmt.Sprint("at=", time.Now().UnixNano()))
		}
		events, err := p.Kube.CoreV1().Secrets(corev1.NamespaceAll).Watch(p.Context(), metav1.ListOptions{ResourceVersion: version})
		p.Must(err)
		defer events.Stop()
		if (<-events.ResultChan()).Type != watch.Error {
			return "the watch cache still reaches back to the clone"
		}
		return ""
	})
}
