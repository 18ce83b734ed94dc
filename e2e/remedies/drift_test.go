package remedies_test

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// setting creates a ConfigMap for the case's policy to read, and the expression that reads its label. Kyverno does not follow that.
func (p *play) setting(value string) (setting scene.Ref, read string) {
	p.Helper()
	setting = p.Create(scene.ConfigMap(p.Namespace("source").Name, "setting"), "value="+value)
	return setting, fmt.Sprintf("dyn(resource.Get('v1', 'configmaps', '%s', 'setting')).metadata.labels.value", setting.Namespace)
}

// following generates a ConfigMap from a setting, and the other objects beside it.
func (p *play) following(policy scene.Policy, others ...string) (setting, object scene.Ref) {
	p.Helper()
	setting, read := p.setting("old")
	policy.Generate = generating(append(others, scene.Object("v1", "ConfigMap", "'"+p.ID+"-app'", "'data': dyn({'value': "+read+"})"))...)
	_, object = p.generated(policy)
	return setting, object
}

// mended follows the remedy of a drifted object, and waits until a field has its new value.
func (p *play) mended(v view, f *shown, object scene.Ref, want string, field ...string) {
	p.Helper()
	p.follow(f)
	p.goes(v, object, there)
	p.within(func() string {
		if o := p.Get(object); o == nil {
			return "it is gone"
		} else if got, _, _ := unstructured.NestedString(o.Object, field...); got != want {
			return fmt.Sprintf("it has %q, want %q", got, want)
		}
		return ""
	})
}

// drifts changes the setting, and mends the ConfigMap.
func (p *play) drifts(v view, setting, object scene.Ref, word ...string) {
	p.Helper()
	p.Label(setting, "value=new")
	p.mended(v, p.sees(v, word...), object, "new", "data", "value")
}

var driftCases = map[string]func(*play){
	// A server would repair it by itself.
	"Drifted": func(p *play) {
		setting, object := p.following(scene.Policy{})
		p.drifts(p.printed("gpol-reaper audit -n "+object.Namespace), setting, object)
	},
	"ReportOnly": func(p *play) {
		setting, object := p.following(scene.Policy{Drift: "report"})
		p.until(served)
		p.drifts(p.page("drifted", object), setting, object)
	},
	// The repair command would skip it. The first remedy leads to a hold, and the second releases that.
	"ReportOnly-held": func(p *play) {
		setting, read := p.setting("view")
		home := p.home()
		p.policy(scene.Policy{Cleanup: "confirm", Drift: "report", Generate: generating(scene.Binding("'"+p.ID+"'", "'ada'", read))})
		p.Account(home, "app", p.On())
		binding := p.Generated(scene.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding", Namespace: home.Name, Name: p.ID})
		p.until(served)
		p.Label(setting, "value=edit")
		v := p.page("drifted", binding)
		p.follow(p.sees(v, "drift=repair"))
		p.reason = api.ConfirmRequired
		p.mended(v, p.sees(v, approve), binding, "edit", "roleRef", "name")
	},
	"RandomValue": func(p *play) {
		setting, object := p.following(scene.Policy{}, scene.Object("v1", "Secret", "'"+p.ID+"'", "'stringData': dyn({'password': random('[a-z]{16}')})"))
		p.until(served)
		p.drifts(p.page("drifted", object), setting, object, approve)
	},
	"ConfirmRequired-drift": func(p *play) {
		setting, read := p.setting("view")
		home := p.home()
		p.policy(scene.Policy{Cleanup: "confirm", Generate: generating(scene.Binding("'"+p.ID+"'", "'ada'", read))})
		p.Account(home, "app", p.On())
		binding := p.Generated(scene.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding", Namespace: home.Name, Name: p.ID})
		p.until(served)
		p.Label(setting, "value=edit")
		v := p.page("drifted", binding)
		p.mended(v, p.sees(v, approve), binding, "edit", "roleRef", "name")
	},
	"ReplacedOnApproval": func(p *play) {
		setting, read := p.setting("10.96.0.20")
		home := p.home()
		p.policy(scene.Policy{Generate: generating(scene.Object("v1", "Service", "'"+p.ID+"'", "'spec': dyn({'clusterIP': dyn("+read+"), 'ports': dyn([{'port': 80}])})"))})
		p.Account(home, "app", p.On())
		service := p.Generated(core("Service", home.Name, p.ID))
		p.until(served)
		p.Label(setting, "value=10.96.0.21")
		v := p.page("drifted", service)
		p.mended(v, p.sees(v, approve), service, "10.96.0.21", "spec", "clusterIP")
	},
	// The trigger is older than the policy, so Kyverno has never seen it.
	"UnprovenGeneration": func(p *play) {
		trigger := p.Account(p.home(), "app", p.On())
		object := p.DownstreamOf(trigger)
		p.afterASecond(trigger)
		p.policy(scene.Policy{Generate: generating(scene.Object("v1", "ConfigMap", "'"+object.Name+"'", "'data': dyn({'value': 'new'})"))})
		p.until(served)
		p.Plant(object, trigger, scene.KyvernoManager)
		v := p.page("drifted", object)
		p.mended(v, p.sees(v), object, "new", "data", "value")
	},
	"Unrepairable-drift": func(p *play) {
		setting, object := p.following(scene.Policy{})
		allow := p.refuse("CREATE")
		p.until(served)
		p.Label(setting, "value=new")
		v := p.page("drifted", object)
		f := p.sees(v)
		allow()
		p.mended(v, f, object, "new", "data", "value")
	},
	// Kyverno itself would undo an edit of a built-in kind.
	"ChangedBack": func(p *play) {
		home := p.home()
		p.policy(scene.Policy{Generate: generating(scene.Object("example.com/v1", "Widget", "'w'", "'spec': dyn({'size': 'small'})"))})
		p.Account(home, "app", p.On())
		widget := p.Generated(scene.Ref{APIVersion: "example.com/v1", Kind: "Widget", Namespace: home.Name, Name: "w"})
		p.until(served)
		v := p.page("drifted", widget)
		f := p.sees(func() *shown {
			p.patch(widget, `{"spec": {"size": "huge"}}`)
			return v()
		})
		p.Record(vanished(home, "app"), api.Failed, p.reason)
		p.mended(v, f, widget, "small", "spec", "size")
	},
}

const widgets = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: widgets, labels: {rbac.kyverno.io/aggregate-to-background-controller: "true"}}
rules: [{apiGroups: [example.com], resources: [widgets], verbs: [get, list, watch, create, update, delete]}]`
