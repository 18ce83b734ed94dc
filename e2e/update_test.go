package e2e

import (
	"fmt"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

func aLeaves(policy func(*play) scene.Policy) func(*play) {
	return func(p *play) {
		w := p.pair(policy(p))
		if p.outage != nil {
			p.outage()
		}
		p.Label(w.a, p.Off())
		if p.recovery != nil {
			p.recovery()
		}
		p.Expect(scene.End{Gone: refs(w.ofA), Untouched: refs(w.ofB)})
	}
}

func optIn(p *play) scene.Policy      { return when(p.OptIn()) }
func optInByKey(p *play) scene.Policy { return when(p.OptInByKey()) }

// updateScenarios are about one trigger's update.
var updateScenarios = []scenario{
	{"condition-turns-false", aLeaves(optIn)},
	{"condition-key-missing", aLeaves(optInByKey)},
	{"object-selector", aLeaves(func(p *play) scene.Policy { return scene.Policy{Constraints: p.Selector("objectSelector")} })},
	{"namespace-selector", aLeaves(func(p *play) scene.Policy { return scene.Policy{Constraints: p.Selector("namespaceSelector")} })},
	{"one-of-two-policies", func(p *play) {
		other := p.ID + "-other"
		p.Policy(scene.Policy{Name: other, Constraints: strings.Replace(p.Selector("objectSelector"), p.ID, other, 1)})
		p.Policy(scene.Policy{Constraints: p.Selector("objectSelector")})
		a := p.Namespace("a", p.On(), other+"=on")
		leaves, stays := p.generated(p.DownstreamOf(a)), p.Generated(scene.ConfigMap(a.Name, other))
		p.Label(a, p.Off())
		p.Expect(p.sparing(scene.End{Gone: refs(leaves)}, stays))
	}},
	{"legacy-policy-of-same-name", func(p *play) {
		if p.KyvernoAtLeast("1.20") {
			p.Skip("skipped: Kyverno 1.20 does not execute ClusterPolicies")
		}
		p.Manifest(fmt.Sprintf(`
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: %[1]s}
spec:
  rules:
  - name: legacy
    match: {any: [{resources: {kinds: [Namespace], names: [%[1]s-a]}}]}
    generate: {apiVersion: v1, kind: ConfigMap, name: legacy, namespace: %[1]s-a, synchronize: true, data: {data: {k: v}}}
`, p.ID))
		_, _, err := p.Kubectl(p.Context(), "wait", "--for=condition=Ready", "--timeout=90s", "clusterpolicy/"+p.ID)
		p.Must(err)
		p.Policy(optIn(p))
		a := p.Namespace("a", p.On())
		ours, legacy := p.generated(p.DownstreamOf(a)), p.Generated(scene.ConfigMap(a.Name, "legacy"))
		p.Label(a, p.Off())
		p.Expect(scene.End{Gone: refs(ours), Untouched: refs(legacy)})
	}},
	{"dry-run", func(p *play) {
		w := p.pair(optIn(p))
		p.Must(p.Edit(w.a, "labels", []string{p.Off()}, client.DryRunAll))
		p.Expect(scene.End{Untouched: refs(w.ofA, w.ofB)})
		p.noRecord()
	}},
	{"synchronize-off", func(p *play) {
		w := p.pair(scene.Policy{Conditions: []string{p.OptIn()}, Unsynchronized: true})
		p.Label(w.a, p.Off())
		p.Expect(scene.End{Untouched: refs(w.ofA, w.ofB)})
		p.noRecord()
	}},
}

func (p *play) noRecord() {
	p.Helper()
	if p.noCleanupRequest(); !alone && len(p.Cleanups()) > 0 {
		p.Error("there is a Cleanup")
	}
}
