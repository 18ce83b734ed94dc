package e2e

import (
	"fmt"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// heldThenApproved uses the missing-key form, since Kyverno deletes nothing on that by itself.
func heldThenApproved(reason api.Reason, edit func(*scene.Policy)) func(*play) {
	return func(p *play) {
		policy := optInByKey(p)
		edit(&policy)
		trigger, downstream := p.account(policy)
		p.Label(trigger, p.Off())
		p.Record(trigger, api.Held, reason)
		p.event("CleanupHeld", trigger.Name, p.ID)
		p.Expect(scene.End{Untouched: refs(downstream)})
		p.noCleanupRequest()
		p.approve("--policy", p.ID)
		p.Expect(scene.End{Gone: refs(downstream)})
	}
}

// holdScenarios are about what waits for an approval.
var holdScenarios = []scenario{
	{"annotated-confirm", heldThenApproved(api.ConfirmRequired, func(p *scene.Policy) { p.Cleanup = "confirm" })},
	{"protected-kind", func(p *play) {
		a, plain, data := p.volume(optInByKey(p))
		p.Label(a, p.Off())
		p.Record(a, api.Held, api.ProtectedKind)
		p.Expect(scene.End{Gone: refs(plain), Untouched: refs(data)})
		p.noCleanupRequest()
	}},
	{"policy-without-update", func(p *play) {
		namespace := p.Namespace("ns")
		trigger := p.Account(namespace, "app")
		policy := scene.Policy{Resource: "serviceaccounts", Operations: "CREATE", Conditions: []string{p.OptIn()}}
		p.Policy(policy)
		orphan := p.plant(p.DownstreamOf(trigger), trigger, kyverno)
		p.Record(trigger, api.Held, api.NoUpdateRule)
		p.Expect(scene.End{Untouched: refs(orphan)})
		p.kubectl("annotate", "generatingpolicy", p.ID, "gpol-reaper.io/cleanup=auto")
		p.Expect(scene.End{Gone: refs(orphan)})
	}},
	{"copied-by-a-person", func(p *play) {
		policy := optInByKey(p)
		policy.Cleanup = "auto"
		trigger, downstream := p.account(policy)
		copied := p.plant(scene.ConfigMap(trigger.Namespace, "copy"), trigger, "kubectl-create")
		p.Label(trigger, p.Off())
		p.Record(trigger, api.Held, api.UnprovenOrigin)
		p.Expect(scene.End{Gone: refs(downstream), Untouched: refs(copied)})
	}},
	{"approval-then-wanted", func(p *play) {
		policy := optInByKey(p)
		policy.Cleanup = "confirm"
		trigger, downstream := p.account(policy)
		p.Label(trigger, p.Off())
		held := p.Record(trigger, api.Held, api.ConfirmRequired)
		p.Label(trigger, p.On())
		p.kubectl("-n", held.Namespace, "patch", "cleanup", held.Name, "--type=merge", "-p", fmt.Sprintf(`{"spec": {"approved": [%q]}}`, downstream.UID))
		p.Expect(p.sparing(scene.End{}, downstream))
		p.noCleanupRequest()
		p.allFinished()
	}},
	{"over-budget", func(p *play) {
		namespace := p.Namespace("ns")
		var orphans []scene.Ref
		for i := range 11 {
			trigger := vanished(namespace, fmt.Sprint("app-", i))
			orphans = append(orphans, p.plant(p.DownstreamOf(trigger), trigger, kyverno))
		}
		p.Policy(scene.Policy{Resource: "serviceaccounts", Conditions: []string{p.OptIn()}})
		var held api.Cleanup
		for i := range orphans {
			held = p.Record(vanished(namespace, fmt.Sprint("app-", i)), api.Held, api.OverBudget)
		}
		p.approve(held.Name)
		p.Expect(scene.End{Gone: orphans[10:], Untouched: orphans[:10]})
		p.approve("--policy", p.ID)
		p.Expect(scene.End{Gone: orphans})
	}},
	{"possibly-renamed", func(p *play) {
		trigger := p.Account(p.Namespace("ns"), "app", p.On())
		renamed := p.plant(scene.ConfigMap(trigger.Namespace, "renamed"), trigger, kyverno)
		p.Policy(scene.Policy{Resource: "serviceaccounts", Conditions: []string{p.OptIn()}})
		p.Record(trigger, api.Held, api.PossiblyRenamed)
		// It must not ask for the missing one either, since it never saw that exist.
		p.Expect(scene.End{Untouched: refs(renamed), Gone: refs(p.DownstreamOf(trigger))})
	}},
	{"possible-sharer", func(p *play) {
		namespace := p.Namespace("ns")
		p.Account(namespace, "other", p.On())
		gone := vanished(namespace, "gone")
		orphan := p.plant(scene.ConfigMap(namespace.Name, "maybe-shared"), gone, kyverno)
		p.Policy(scene.Policy{
			Resource: "serviceaccounts", Conditions: []string{p.OptIn()},
			Generate: "generator.Apply(object.metadata.namespace, " + scene.ConfigMaps("request.userInfo.username") + ")",
		})
		if held := p.Record(gone, api.Held, api.PossibleSharer); !strings.Contains(held.Status.Message, "/other") {
			p.Errorf("the message does not name the sharer: %s", held.Status.Message)
		}
		p.Expect(scene.End{Untouched: refs(orphan)})
	}},
}
