package e2e

import (
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// gateScenarios are about what the operator asked to keep, and Kyverno would delete.
var gateScenarios = []scenario{
	{"confirm-binds-kyverno", func(p *play) {
		w := p.pair(scene.Policy{Conditions: []string{p.OptIn()}, Cleanup: "confirm"})
		p.Label(w.a, p.Off())
		p.Expect(scene.End{Untouched: refs(w.ofA, w.ofB)})
		if alone {
			return
		}
		held := p.Record(w.a, api.Held, api.ConfirmRequired)
		p.deletionRefused(w.a, w.ofA)
		p.approve(held.Name)
		p.Expect(scene.End{Gone: refs(w.ofA), Untouched: refs(w.ofB)})
	}},
	{"delay", func(p *play) {
		const delay = 12 * time.Second
		w := p.pair(scene.Policy{Conditions: []string{p.OptIn()}, Delay: delay.String()})
		start := time.Now()
		p.Label(w.a, p.Off())
		p.Label(w.b, p.Off())
		time.Sleep(time.Until(start.Add(5 * time.Second)))
		p.Label(w.a, p.On())
		if !alone {
			p.Record(w.b, api.Held, api.Delayed)
		}
		p.Eventually(func() string {
			if p.Get(w.ofB) != nil {
				return fmt.Sprintf("orphan: %s is still there", w.ofB)
			}
			return ""
		})
		if after := time.Since(start); after < delay {
			p.Errorf("%s was gone after %s", w.ofB, after)
		}
		p.Expect(p.sparing(scene.End{Gone: refs(w.ofB)}, w.ofA))
		p.deletionRefused(w.a, w.ofA)
	}},
	{"volume-survives-a-label-slip", func(p *play) {
		p.needsDeletionGate()
		a, plain, volume := p.volume(optIn(p))
		p.Label(a, p.Off())
		p.Expect(scene.End{Gone: refs(plain), Untouched: refs(volume)})
		if !alone {
			p.Record(a, api.Held, api.ProtectedKind)
		}
		p.deletionRefused(a, volume)
		p.Label(a, p.On())
		p.Expect(scene.End{There: refs(plain), Untouched: refs(volume)})
		p.allFinished()
	}},
	{"volume-survives-its-policy", func(p *play) {
		p.needsDeletionGate()
		a, plain, volume := p.volume(optIn(p))
		p.kubectl("delete", "generatingpolicy", p.ID)
		p.Expect(scene.End{Gone: refs(plain), Untouched: refs(volume)})
		if alone {
			return
		}
		held := p.Record(a, api.Held, api.ProtectedKind)
		p.deletionRefused(a, volume)
		p.approve(held.Name)
		p.unmount(volume)
		p.Expect(scene.End{Gone: refs(volume)})
	}},
}

// ungatedScenarios run with --gate=recreation: repair is the net under Kyverno's wrong deletions.
var ungatedScenarios = []scenario{
	{"wrong-deletion-repaired", func(p *play) {
		trigger, downstream := p.account(scene.Policy{Operations: "CREATE", Conditions: []string{p.OptIn()}})
		p.provokeDeletion(trigger, downstream, 0)
		p.Expect(scene.End{There: refs(downstream)})
		if !slices.ContainsFunc(p.Records(), func(c api.Cleanup) bool { return c.IsRepair() }) {
			p.Error("no repair is on record")
		}
	}},
	{"repair-fight", func(p *play) {
		trigger, downstream := p.account(scene.Policy{Operations: "CREATE", Conditions: []string{p.OptIn()}})
		for round := range 6 {
			// Two deletions would otherwise count as one repair.
			p.Eventually(func() string {
				if done := slices.DeleteFunc(p.Records(), func(c api.Cleanup) bool { return !c.IsRepair() || c.Status.Phase != api.Done }); len(done) < round {
					return fmt.Sprint("only ", len(done), " repairs are done")
				}
				return ""
			})
			p.provokeDeletion(trigger, downstream, round)
		}
		p.Record(trigger, api.Failed, api.RepairFight)
		p.event("RepairFailed", trigger.Name, p.ID)
	}},
}

// provokeDeletion updates the trigger of a CREATE-only policy, on which Kyverno deletes the downstream.
func (p *play) provokeDeletion(trigger, downstream scene.Ref, round int) {
	p.Helper()
	before := p.Generated(downstream)
	p.Label(trigger, fmt.Sprint("round=", round))
	p.Eventually(func() string {
		if o := p.Get(downstream); o != nil && o.GetUID() == before.UID {
			return "Kyverno has not deleted it"
		}
		return ""
	})
}

// volume has namespace A get a PersistentVolumeClaim beside its ConfigMap.
func (p *play) volume(policy scene.Policy) (a, plain, volume scene.Ref) {
	p.Helper()
	policy.Generate = "generator.Apply(object.metadata.name, [" + scene.Claim + "] + " + scene.ConfigMaps("'"+p.ID+"'") + ")"
	p.Policy(policy)
	a = p.Namespace("a", p.On())
	return a, p.generated(p.DownstreamOf(a)), p.generated(scene.Ref{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: a.Name, Name: "data"})
}

// unmount waits for a claim's deletion, and lets it go as the controller would that a local cluster lacks.
func (p *play) unmount(volume scene.Ref) {
	p.Helper()
	p.Eventually(func() string {
		claim := p.Get(volume)
		if claim == nil {
			return ""
		}
		if claim.GetDeletionTimestamp() == nil {
			return fmt.Sprintf("%s was not deleted", volume)
		}
		claim.SetFinalizers(slices.DeleteFunc(claim.GetFinalizers(), func(name string) bool { return name == "kubernetes.io/pvc-protection" }))
		if err := client.IgnoreNotFound(p.Client.Update(p.Context(), claim)); err != nil {
			return err.Error()
		}
		return ""
	})
}
