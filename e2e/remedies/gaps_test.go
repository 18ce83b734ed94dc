package remedies_test

import (
	"fmt"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// causeGoes checks that the row follows a fix by itself, and that Kyverno's error from before does not take its place.
func (p *play) causeGoes(v view) {
	p.Helper()
	p.within(func() string {
		f := v()
		if f != nil && f.Reason == api.RequestFailed {
			p.Fatalf("it shows an error from before the fix: %s", f.Message)
		} else if f != nil && f.Reason == p.reason {
			return "it still has its old cause: " + f.Message
		}
		return ""
	})
}

// mendCause follows all but the last step, sees the cause go, and then follows that.
func (p *play) mendCause(object scene.Ref, byHand func()) {
	p.Helper()
	v := p.page("missing", object)
	f := p.sees(v)
	last := len(f.Steps) - 1
	byHand()
	p.follow(&shown{Steps: f.Steps[:last]})
	p.causeGoes(v)
	p.follow(&shown{Steps: f.Steps[last:]})
	p.goes(v, object, there)
}

// ungranted has Kyverno fail on a kind, while the server watches.
func (p *play) ungranted(policy scene.Policy, apiVersion, kind string, fields ...string) scene.Ref {
	p.Helper()
	home := p.home()
	policy.Generate = generating(scene.Object(apiVersion, kind, "'"+p.ID+"'", fields...))
	p.policy(policy)
	p.until(served)
	p.Account(home, "app", p.On())
	return scene.Ref{APIVersion: apiVersion, Kind: kind, Namespace: home.Name, Name: p.ID}
}

const pods = "'template': dyn({'metadata': dyn({'labels': {'a': 'b'}}), 'spec': dyn({'containers': [{'name': 'a', 'image': 'a'}]})})"

var gapCases = map[string]func(*play){
	// audit is all that is needed: no server runs yet.
	"OlderThanPolicy": func(p *play) {
		object := p.DownstreamOf(p.Account(p.home(), "app", p.On()))
		p.policy(scene.Policy{})
		audit := p.printed("gpol-reaper audit -n " + object.Namespace)
		p.follow(p.sees(audit))
		p.goes(audit, object, there)
	},
	// The policy reads the admission request, so only an update of the trigger will do.
	"OlderThanPolicy-request": func(p *play) {
		object := p.DownstreamOf(p.Account(p.home(), "app", p.On()))
		p.policy(scene.Policy{Generate: generating(scene.Object("v1", "ConfigMap", "'"+object.Name+"'", "'data': dyn({'by': request.userInfo.username})"))})
		p.mend("missing", object, there, "kubectl annotate")
	},
	// Kyverno fails before any server could hear why.
	"Missing": func(p *play) {
		home := p.home()
		allow := p.refuse("CREATE")
		p.policy(scene.Policy{})
		p.afterASecond(scene.Ref{APIVersion: "policies.kyverno.io/v1", Kind: "GeneratingPolicy", Name: p.ID})
		object := p.DownstreamOf(p.Account(home, "app", p.On()))
		p.givenUp()
		allow()
		p.mend("missing", object, there)
	},
	"RequestFailed": func(p *play) {
		home := p.home()
		allow := p.refuse("CREATE")
		p.policy(scene.Policy{})
		p.until(served)
		object := p.DownstreamOf(p.Account(home, "app", p.On()))
		f := p.sees(p.page("missing", object))
		allow()
		p.follow(f)
		p.goes(p.page("missing", object), object, there)
	},
	"KyvernoNotPermitted": func(p *play) {
		p.mendCause(p.ungranted(scene.Policy{}, "v1", "ReplicationController", "'spec': dyn({"+pods+"})"), func() {})
	},
	// The server's own backfill has failed, and the grant alone must be enough.
	"KyvernoNotPermitted-backfilled": func(p *play) {
		object := p.ungranted(scene.Policy{GenerateExisting: true}, "apps/v1", "ReplicaSet", "'spec': dyn({'selector': dyn({'matchLabels': {'a': 'b'}}), "+pods+"})")
		v := p.page("missing", object)
		f := p.sees(v)
		p.Record(vanished(scene.Ref{Name: object.Namespace}, "app"), api.Failed, api.Unrepairable)
		p.follow(&shown{Steps: f.Steps[:len(f.Steps)-1]})
		p.goes(v, object, there)
	},
	"SourceMissing": func(p *play) {
		home, source := p.home(), core("Secret", p.Namespace("source").Name, p.ID)
		p.policy(scene.Policy{Generate: generating(fmt.Sprintf("resource.Get('v1', 'secrets', '%s', '%s')", source.Namespace, source.Name))})
		p.until(served)
		p.Account(home, "app", p.On())
		p.mendCause(core("Secret", home.Name, p.ID), func() { p.Create(source) })
	},
	"NamespaceMissing": func(p *play) {
		home, object := p.home(), scene.ConfigMap(p.ID+"-later", p.ID)
		p.policy(scene.Policy{Generate: fmt.Sprintf("generator.Apply('%s', %s)", object.Namespace, scene.ConfigMaps("'"+p.ID+"'"))})
		p.until(served)
		p.Account(home, "app", p.On())
		p.mendCause(object, func() {})
	},
	// The trigger has the labels of a generated object, which anyone could have written.
	"MayBeExcluded": func(p *play) {
		home := p.home()
		trigger := p.Plant(core("ServiceAccount", home.Name, "app"), home, "kubectl-create", p.On(), "generate.kyverno.io/policy-name=another")
		p.policy(scene.Policy{})
		p.mend("missing", p.DownstreamOf(trigger), there)
	},

	// Deleting the old policy first would destroy the object.
	"ClusterPolicyExists": func(p *play) {
		_, object := p.inherited("ConfigMap", someData)
		p.policy(scene.Policy{})
		p.until(served)
		v := p.page("unadopted", object)
		out := p.follow(p.sees(v))
		p.goes(v, object, there)
		_, deletion, found := strings.Cut(out, "You can delete it now.\n")
		if printed, code := p.sh(p.TempDir(), deletion); !found || code != 0 {
			p.Fatalf("after:\n%s\ncame:\n%s", out, printed)
		}
		p.Expect(scene.End{Untouched: []scene.Ref{object}})
	},
	// A tenant has put a ClusterPolicy's labels on its own object, which must not get that policy changed.
	"ClusterPolicyExists-copy": func(p *play) {
		trigger := p.Account(p.home(), "app", p.On())
		old := p.clusterPolicy(p.ID+"-old", core("ConfigMap", trigger.Namespace, "other"), someData)
		object := p.Plant(p.DownstreamOf(trigger), trigger, "kubectl-create", "generate.kyverno.io/rule-name=generate", "generate.kyverno.io/policy-name="+old.Name)
		p.policy(scene.Policy{})
		p.mend("unadopted", object, there, "kubectl delete")
	},
	"ClusterPolicyGone-unadopted": func(p *play) {
		old, object := p.inherited("ConfigMap", someData+staying)
		p.Delete(old)
		p.policy(scene.Policy{})
		p.mend("unadopted", object, there)
	},
	// explain has the remedy too.
	"Unlabelled": func(p *play) {
		object := p.Create(p.DownstreamOf(p.Account(p.home(), "app", p.On())))
		p.policy(scene.Policy{})
		p.until(served)
		p.sees(p.page("unadopted", object))
		p.follow(p.sees(p.printed("gpol-reaper explain configmap/" + object.Name + " -n " + object.Namespace)))
		p.goes(p.page("unadopted", object), object, there)
	},

	"ClusterPolicyGone": func(p *play) {
		old, object := p.inherited("ConfigMap", someData+staying)
		p.Delete(old)
		p.mend("leftovers", object, gone)
	},
	"ProtectedKind-leftover": func(p *play) {
		old, claim := p.inherited("PersistentVolumeClaim", "data: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}"+staying)
		p.Delete(old)
		p.until(served)
		p.follow(p.sees(p.page("leftovers", claim)))
		p.released(claim)
		p.goes(p.page("leftovers", claim), claim, gone)
	},
	// Another ClusterPolicy may generate it, so prune would skip it.
	"PossibleSharer-leftover": func(p *play) {
		old, object := p.inherited("ConfigMap", someData+staying)
		p.Delete(old)
		p.clusterPolicy(p.ID+"-other", object, someData)
		p.mend("leftovers", object, gone)
	},
	// A tenant has copied an object with a ClusterPolicy's labels.
	"UnprovenOrigin-leftover": func(p *play) {
		trigger := p.Account(p.home(), "app")
		p.mend("leftovers", p.Plant(p.DownstreamOf(trigger), trigger, "kubectl-create", "generate.kyverno.io/rule-name=generate"), gone)
	},
}
