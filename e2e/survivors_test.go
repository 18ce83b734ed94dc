package e2e

import (
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// survivorScenarios are about what must still be there.
var survivorScenarios = []scenario{
	{"desired-set-goes-empty", func(p *play) {
		w := p.pair(scene.Policy{Conditions: []string{p.OptIn()}, Generate: byNames()}, "names="+p.ID)
		p.Label(w.a, "names=none")
		p.Expect(p.sparing(scene.End{Gone: refs(w.ofA)}, w.ofB))
	}},
	{"bystander-updated", func(p *play) {
		bystander := p.Namespace("bystander")
		p.Create(scene.ConfigMap(bystander.Name, "switch"), p.On())
		w := p.pair(when(p.OptIn() + " && " + p.switchedOn(bystander)))
		p.Label(bystander, "unrelated=yes")
		p.Expect(p.sparing(scene.End{}, w.ofA, w.ofB))
		p.noRecord()
	}},
	{"flapping", func(p *play) {
		w := p.pair(optIn(p))
		for range 8 {
			p.Label(w.a, p.Off())
			time.Sleep(25 * time.Millisecond)
			p.Label(w.a, p.On())
		}
		p.Must(p.Drain(p.Context()))
		p.Expect(p.sparing(scene.End{There: refs(w.ofA)}, w.ofB))
	}},
	{"generated-on-delete", func(p *play) {
		namespace := p.Namespace("ns")
		p.Policy(scene.Policy{
			Resource: "serviceaccounts", Operations: "DELETE", Constraints: p.Selector("objectSelector"),
			Generate: "generator.Apply(oldObject.metadata.namespace, " + scene.ConfigMaps("'tombstone'") + ")",
		})
		p.Delete(p.Account(namespace, "app", p.On()))
		tombstone := p.generatedFor(0, scene.ConfigMap(namespace.Name, "tombstone"))
		p.Expect(scene.End{Untouched: refs(tombstone)})
		p.Account(namespace, "app")
		p.Expect(scene.End{Untouched: refs(tombstone)})
		p.noRecord()
	}},
	{"restored-from-backup", func(p *play) {
		a := p.Namespace("a", p.On())
		stale := a
		stale.UID = "11111111-1111-1111-1111-111111111111"
		restored := p.plant(p.DownstreamOf(a), stale, kyverno)
		p.Policy(optIn(p))
		p.Expect(scene.End{Untouched: refs(restored)})
		p.noRecord()
	}},
}

// wrongDeletionScenarios are those in which Kyverno sets out to delete what is wanted.
var wrongDeletionScenarios = []scenario{
	{"shared-object", func(p *play) {
		first, second, shared := p.shared(p.OptIn())
		p.Label(first, p.Off())
		p.Expect(p.sparing(scene.End{}, shared))
		p.deletionRefused(first, shared)
		p.noCleanupRequest()
		p.Label(second, p.Off())
		p.Expect(scene.End{Gone: refs(shared)})
	}},
	{"create-only-update", func(p *play) {
		w := p.pair(scene.Policy{Conditions: []string{p.OptIn()}, Operations: "CREATE"})
		p.Label(w.a, "unrelated=yes")
		p.Expect(p.sparing(scene.End{}, w.ofA, w.ofB))
		if alone || !p.gatesDeletion() {
			p.noRecord()
			return
		}
		if spec := p.Record(w.a, api.Withdrawn, api.Wanted).Spec; spec.Evidence != api.Requested || spec.Reason != api.KyvernoDeletion {
			p.Errorf("the record does not say that Kyverno asked: %+v", spec)
		}
		p.deletionRefused(w.a, w.ofA)
		p.noCleanupRequest()
	}},
	{"update-denied", func(p *play) {
		w := p.pair(optIn(p))
		p.refuseOptOut(w.a)
		if p.Edit(w.a, "labels", []string{p.Off()}) == nil {
			p.Fatal("the update was not refused")
		}
		if !alone {
			p.Record(w.a, api.Withdrawn, api.NeverLanded)
		}
		p.Expect(p.sparing(scene.End{Untouched: refs(w.ofB)}, w.ofA))
		p.deletionRefused(w.a, w.ofA)
		p.noCleanupRequest()
	}},
}

func sharing(condition string) scene.Policy {
	return scene.Policy{
		Resource: "serviceaccounts", Conditions: []string{condition},
		Generate: "generator.Apply(object.metadata.namespace, " + scene.ConfigMaps("'shared'") + ")",
	}
}

// shared has two ServiceAccounts generate one ConfigMap, whose labels name the first.
func (p *play) shared(condition string) (first, second, shared scene.Ref) {
	namespace := p.Namespace("ns")
	p.Policy(sharing(condition))
	first = p.Account(namespace, "first", p.On())
	shared = p.generated(scene.ConfigMap(namespace.Name, "shared"))
	second = p.Account(namespace, "second", p.On())
	return first, second, p.generatedFor(2, shared)
}

// refuseOptOut has Kyverno's validating webhook refuse to let a namespace lose its label.
func (p *play) refuseOptOut(namespace scene.Ref) {
	if !alone {
		// Only our webhook hears of a refused update, so the API server must call it by then.
		p.optOutWarns(namespace, "server")
	}
	p.refuse(namespace, p.OptIn(), p.Off())
}

// refuse has Kyverno refuse the updates of a namespace that fail a condition, such as one change of its labels.
func (p *play) refuse(namespace scene.Ref, condition, change string) {
	p.Manifest(fmt.Sprintf(`
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: %s}
spec:
  validationActions: [Deny]
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [namespaces], resourceNames: [%s]}]}
  validations: [{expression: %q}]
`, p.ID, namespace.Name, condition))
	p.Eventually(func() string {
		if p.Edit(namespace, "labels", []string{change}, client.DryRunAll) == nil {
			return "the update is not refused yet"
		}
		return ""
	})
}
