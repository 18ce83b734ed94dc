package remedies_test

import (
	"fmt"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const approve = "gpol-reaper approve"

// heldOnLeaving has a trigger leave a policy while the server watches.
func heldOnLeaving(policy scene.Policy) func(*play) {
	return func(p *play) {
		trigger, object := p.generated(policy)
		p.until(served)
		p.leaves(trigger)
		p.mend("orphans", object, gone, approve)
	}
}

// evaluated waits until the server has evaluated the case's trigger.
func (p *play) evaluated() {
	p.Helper()
	p.Eventually(func() string {
		var page struct{ Items []struct{ Triggers int } }
		if p.get("policies?policy="+p.ID, &page); len(page.Items) == 0 || page.Items[0].Triggers == 0 {
			return "the server has not evaluated the trigger"
		}
		return ""
	})
}

func (p *play) leaves(trigger scene.Ref) {
	p.Helper()
	p.evaluated()
	p.Label(trigger, p.Off())
}

// heldBySweep is for an orphan that nobody saw arise.
func (p *play) heldBySweep(trigger, object scene.Ref) {
	p.Helper()
	p.until(hurried)
	p.Record(trigger, api.Held, p.reason)
	p.mend("orphans", object, gone, approve)
}

var holdCases = map[string]func(*play){
	"ConfirmRequired": heldOnLeaving(scene.Policy{Cleanup: "confirm"}),
	"BadAnnotation":   heldOnLeaving(scene.Policy{Cleanup: "Auto"}),
	"Delayed":         heldOnLeaving(scene.Policy{Delay: "1h"}),
	"ProtectedKind": func(p *play) {
		home := p.home()
		p.policy(scene.Policy{Generate: generating(scene.Claim)})
		trigger := p.Account(home, "app", p.On())
		claim := p.Generated(core("PersistentVolumeClaim", home.Name, "data"))
		p.until(served)
		p.leaves(trigger)
		p.follow(p.sees(p.page("orphans", claim), approve))
		p.released(claim)
		p.goes(p.page("orphans", claim), claim, gone)
	},
	"NoUpdateRule": func(p *play) { p.heldBySweep(p.planted(scene.Policy{Operations: "CREATE"})) },
	"MissingKey":   func(p *play) { p.heldBySweep(p.planted(scene.Policy{Conditions: []string{p.OptInByKey()}})) },
	"UnapprovedOverride": func(p *play) {
		trigger := p.Account(p.home(), "app")
		p.Annotate(trigger, "gpol-reaper.io/cleanup=off")
		secret := p.Plant(core("Secret", trigger.Namespace, p.ID), trigger, scene.KyvernoManager)
		p.policy(scene.Policy{Generate: generating(scene.Object("v1", "Secret", "'"+p.ID+"'"))})
		p.heldBySweep(trigger, secret)
	},
	"PossiblyRenamed": func(p *play) {
		trigger := p.Account(p.home(), "app", p.On())
		renamed := p.Plant(scene.ConfigMap(trigger.Namespace, "renamed"), trigger, scene.KyvernoManager)
		p.policy(scene.Policy{})
		p.heldBySweep(trigger, renamed)
	},
	"PossibleSharer": func(p *play) {
		home := p.home()
		p.Account(home, "other", p.On())
		trigger := vanished(home, "app")
		object := p.Plant(p.DownstreamOf(trigger), trigger, scene.KyvernoManager)
		p.policy(scene.Policy{Generate: generating(scene.Object("v1", "ConfigMap", "'"+p.ID+"-' + request.userInfo.username"))})
		p.heldBySweep(trigger, object)
	},
	"UnprovenOrigin": func(p *play) {
		trigger := p.Account(p.home(), "app")
		copied := p.Plant(p.DownstreamOf(trigger), trigger, "kubectl-create")
		p.policy(scene.Policy{})
		p.heldBySweep(trigger, copied)
	},
	// No sweep has given this copy a Cleanup.
	"UnprovenOrigin-unrecorded": func(p *play) {
		trigger := p.Account(p.home(), "app")
		p.policy(scene.Policy{})
		p.until(served)
		p.mend("orphans", p.Plant(p.DownstreamOf(trigger), trigger, "kubectl-create"), gone)
	},
	"OverBudget": func(p *play) {
		home := p.home()
		var orphans []scene.Ref
		for i := range 11 {
			trigger := vanished(home, fmt.Sprint("app-", i))
			orphans = append(orphans, p.Plant(p.DownstreamOf(trigger), trigger, scene.KyvernoManager))
		}
		p.policy(scene.Policy{})
		p.until(hurried)
		for i := range orphans {
			p.Record(vanished(home, fmt.Sprint("app-", i)), api.Held, p.reason)
		}
		p.mend("orphans", orphans[10], gone, approve)
		p.goes(p.page("orphans", orphans[0]), orphans[0], gone)
	},
	// Kyverno deletes a clone with its source, and the gate refuses while the policy asks to confirm.
	"UnprovenDeletion": func(p *play) {
		home, source := p.home(), p.Create(scene.ConfigMap(p.Namespace("source").Name, p.ID))
		p.policy(scene.Policy{Cleanup: "confirm", Generate: generating(fmt.Sprintf("resource.Get('v1', 'configmaps', '%s', '%s')", source.Namespace, source.Name))})
		trigger := p.Account(home, "app", p.On())
		object := p.Generated(scene.ConfigMap(home.Name, p.ID))
		p.until(served)
		p.evaluated()
		p.Delete(source)
		p.Record(trigger, api.Held, api.ConfirmRequired)
		p.kubectl("annotate", "generatingpolicy", p.ID, "gpol-reaper.io/cleanup-")
		p.mend("orphans", object, gone, approve)
		// Kyverno still has it in its cache.
		p.Expect(scene.End{Gone: []scene.Ref{object}})
	},
	"HoldLost": func(p *play) {
		trigger, object := p.planted(scene.Policy{Cleanup: "confirm"})
		p.until(hurried)
		p.Record(trigger, api.Held, api.ConfirmRequired)
		p.until(served)
		p.Delete(object)
		overview := func() *shown {
			var page struct {
				LostHolds struct {
					Items []struct {
						Object scene.Ref
						Remedy shown
					}
				}
			}
			p.get("overview", &page)
			for _, lost := range page.LostHolds.Items {
				if lost.Object.UID == object.UID {
					return &shown{Reason: p.reason, Steps: lost.Remedy.Steps}
				}
			}
			return nil
		}
		p.follow(p.sees(overview))
		p.goes(overview, object, gone)
	},
}
