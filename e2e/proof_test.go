package e2e

import (
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// proofScenarios are about facts that look as if they proved an orphan, and do not.
var proofScenarios = []scenario{
	// A second policy, whose data is random, generates the same object; the first trigger leaves. Right end: untouched until both have
	// left.
	{"sharer-is-random", func(p *play) {
		if !p.KyvernoAtLeast("1.19") {
			p.Skip("skipped: Kyverno 1.18 deletes a shared object as soon as a second trigger wants it")
		}
		namespace := p.Namespace("ns")
		apply := func(fields ...string) string {
			return "generator.Apply(object.metadata.namespace, [" + scene.Object("v1", "ConfigMap", "'shared'", fields...) + "])"
		}
		p.Policy(scene.Policy{Resource: "serviceaccounts", Conditions: []string{p.OptInByKey()}, Generate: apply()})
		first := p.Account(namespace, "first", p.On())
		shared := p.generated(scene.ConfigMap(namespace.Name, "shared"))
		p.Policy(scene.Policy{
			Name: p.ID + "-other", Resource: "serviceaccounts", Conditions: []string{"object.metadata.name == 'second'"},
			Generate: apply("'data': dyn({'by': request.userInfo.username, 'password': random('[a-z]{8}')})"),
		})
		second := p.Account(namespace, "second")
		p.Must(p.Drain(p.Context()))
		p.Label(first, p.Off())
		p.Expect(scene.End{Untouched: refs(shared)})
		p.Delete(second)
		p.Expect(scene.End{Gone: refs(shared)})
	}},
	// Velero restores a downstream first. Right end: held; once the trigger is back, revoked without approval.
	{"restored-before-its-trigger", func(p *play) {
		namespace := p.Namespace("ns")
		p.Policy(scene.Policy{Resource: "serviceaccounts", Conditions: []string{p.OptIn()}})
		backedUp := vanished(namespace, "app")
		restored := p.Plant(p.DownstreamOf(backedUp), backedUp, scene.KyvernoManager, "velero.io/restore-name=nightly")
		p.Record(backedUp, api.Held, api.UnprovenOrigin)
		trigger := p.Account(namespace, "app", p.On())
		p.Expect(scene.End{Untouched: refs(restored)})
		// An ordinary revocation needs no approval.
		p.Label(trigger, p.Off())
		p.Expect(scene.End{Gone: refs(restored)})
	}},
	// On 1.18, a policy that applies to request.namespace loses A's object. Right end: reported, and B's untouched.
	{"repair-without-a-request", func(p *play) {
		if p.KyvernoAtLeast("1.19") {
			p.Skip("skipped: from Kyverno 1.19 a request that fails deletes nothing")
		}
		w := p.pair(scene.Policy{Conditions: []string{p.OptIn()}, Generate: "generator.Apply(request.namespace, " + scene.ConfigMaps("'"+p.ID+"'") + ")"})
		// Kyverno watches an object only once the request that generated it has ended.
		p.Must(p.Drain(p.Context()))
		p.Delete(w.ofA)
		p.Delete(p.Generated(w.ofA))
		// Kyverno 1.18 puts an object back once. Our request would have no namespace, and fail.
		if failed := p.Record(w.a, api.Failed, api.Unrepairable); len(failed.Status.UpdateRequests) > 0 {
			p.Errorf("it asked all the same: %+v", failed.Status.UpdateRequests)
		}
		p.Expect(scene.End{Untouched: refs(w.ofB)})
	}},
}
