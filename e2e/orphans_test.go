package e2e

import (
	"fmt"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// watchScenarios need more than an admission review and an UpdateRequest.
var watchScenarios = []scenario{
	{"parent-namespace-relabelled", func(p *play) { relabelParent(p) }},
	{"wanted-again", func(p *play) {
		parent, downstream := relabelParent(p)
		p.Label(parent, p.On())
		p.Expect(scene.End{There: refs(downstream)})
	}},
	{"protected-namespaced-policy", func(p *play) {
		p.needsNamespacedPolicies()
		trigger, downstream := p.account(scene.Policy{Namespace: p.ID + "-ns", Conditions: []string{p.OptIn()}})
		p.Label(trigger, p.Off())
		p.Expect(scene.End{Gone: refs(downstream)})
		p.recreationRefused(trigger, downstream)
		p.Label(trigger, p.On())
		p.Expect(scene.End{There: refs(downstream)})
	}},
	{"desired-set-shrinks", shrinks},
}

// orphanScenarios are about changes that only a sweep finds.
var orphanScenarios = []scenario{
	{"looked-up-object-changes", func(p *play) {
		toggle := p.Create(scene.ConfigMap(p.Namespace("config").Name, "switch"), p.On())
		_, downstream := p.account(when(p.OptIn(), p.switchedOn(scene.Ref{Name: toggle.Namespace})))
		p.Label(toggle, p.Off())
		p.Expect(scene.End{Gone: refs(downstream)})
	}},
	{"protected-lookup-shrinks", func(p *play) {
		config := p.Namespace("config")
		toggle := p.Create(scene.ConfigMap(config.Name, "switch"), p.On())
		p.Policy(scene.Policy{
			Conditions: []string{p.OptIn()},
			Generate: fmt.Sprintf("generator.Apply(object.metadata.name, %s ? %s : %s)",
				p.switchedOn(config), scene.ConfigMaps("'base'", "'extra'"), scene.ConfigMaps("'base'")),
		})
		a := p.Namespace("a", p.On())
		base, extra := p.generated(scene.ConfigMap(a.Name, "base")), p.Generated(scene.ConfigMap(a.Name, "extra"))
		p.Label(toggle, p.Off())
		p.Expect(scene.End{Gone: refs(extra), Untouched: refs(base)})
	}},
	{"policy-narrowed", func(p *play) {
		w := p.pair(optIn(p))
		p.Policy(when(p.OptIn(), fmt.Sprintf("object.metadata.name != '%s'", w.a.Name)))
		p.Expect(p.sparing(scene.End{Gone: refs(w.ofA)}, w.ofB))
	}},
}

// restartScenarios share a restart of Kyverno's background controller, which empties its memory.
var restartScenarios = []scenario{
	{"unmatch-after-restart", func(p *play) {
		w := p.pair(optIn(p))
		p.restarted()
		p.Label(w.a, p.Off())
		p.Expect(scene.End{Gone: refs(w.ofA), Untouched: refs(w.ofB)})
	}},
	{"trigger-deleted-after-restart", func(p *play) {
		trigger, downstream := p.account(optIn(p))
		p.restarted()
		p.Delete(trigger)
		p.Expect(scene.End{Gone: refs(downstream)})
	}},
	{"desired-set-shrinks-after-restart", shrinks},
}

// downtimeScenarios share a time in which the background controller and gpol-reaper are down.
var downtimeScenarios = []scenario{
	{"unmatch-while-everything-is-down", aLeaves(func(p *play) scene.Policy { return scene.Policy{Constraints: p.Selector("namespaceSelector")} })},
	{"condition-false-while-down", aLeaves(optIn)},
	{"key-missing-while-down", func(p *play) {
		if alone {
			p.Skip("skipped: it is about an approval")
		}
		w := p.pair(optInByKey(p))
		p.outage()
		p.Label(w.a, p.Off())
		p.recovery()
		held := p.Record(w.a, api.Held, api.MissingKey)
		p.Expect(scene.End{Untouched: refs(w.ofA, w.ofB)})
		p.approve(held.Name)
		p.Expect(scene.End{Gone: refs(w.ofA), Untouched: refs(w.ofB)})
	}},
}

// restarted returns when the group's restart is over, and Kyverno has filled its memory as far as it does.
func (p *play) restarted() {
	if p.outage != nil {
		p.outage()
		p.recovery()
		p.Expect(scene.End{})
	}
}

func (p *play) needsNamespacedPolicies() {
	if !p.KyvernoAtLeast("1.19") {
		p.Skip("skipped: Kyverno 1.18's webhook never lists a namespaced policy")
	}
}

func relabelParent(p *play) (parent, downstream scene.Ref) {
	trigger, downstream := p.account(scene.Policy{Constraints: p.Selector("namespaceSelector") + ", " + p.Selector("objectSelector")})
	parent = scene.Ref{APIVersion: "v1", Kind: "Namespace", Name: trigger.Namespace}
	p.Label(parent, p.Off())
	p.Expect(scene.End{Gone: refs(downstream)})
	return parent, downstream
}

func shrinks(p *play) {
	w := p.pair(scene.Policy{Conditions: []string{p.OptIn()}, Generate: byNames()}, "names="+p.ID+".extra")
	extraOfA, extraOfB := p.Generated(scene.ConfigMap(w.a.Name, "extra")), p.Generated(scene.ConfigMap(w.b.Name, "extra"))
	p.restarted()
	p.Label(w.a, "names="+p.ID)
	p.Expect(p.sparing(scene.End{Gone: refs(extraOfA)}, w.ofA, w.ofB, extraOfB))
	p.noCleanupRequest()
}
