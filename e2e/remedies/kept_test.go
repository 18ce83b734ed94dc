package remedies_test

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// letGo follows the remedy of an orphan that is kept or undecided. It is then an ordinary one, which two sweeps must agree on.
func (p *play) letGo(object scene.Ref) {
	p.Helper()
	p.until(served)
	p.follow(p.sees(p.page("orphans", object)))
	p.ordinary(object)
}

func (p *play) ordinary(object scene.Ref) {
	p.Helper()
	p.within(func() string {
		if f := p.page("orphans", object)(); f != nil && f.Reason != api.TriggerUnmatched {
			return fmt.Sprintf("it is still listed: %+v", f)
		}
		return ""
	})
}

var keptCases = map[string]func(*play){
	"PolicyGone": func(p *play) {
		trigger := p.Account(p.home(), "app")
		p.mend("orphans", p.Plant(p.DownstreamOf(trigger), trigger, scene.KyvernoManager), gone)
	},
	// prune would skip it.
	"PolicyGone-copy": func(p *play) {
		trigger := p.Account(p.home(), "app")
		p.mend("orphans", p.Plant(p.DownstreamOf(trigger), trigger, "kubectl-create"), gone)
	},
	"NotSynchronized": func(p *play) {
		_, object := p.planted(scene.Policy{Unsynchronized: true})
		p.mend("orphans", object, gone)
	},
	// A Role can have nearly any name.
	"TriggerUnreadable": func(p *play) {
		home := p.home()
		trigger := scene.Ref{APIVersion: "example.com/v1", Kind: "Unserved", Namespace: home.Name, Name: "app", UID: "uid"}
		role := p.Plant(scene.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "Role", Namespace: home.Name, Name: "it's;$(false)"}, trigger, scene.KyvernoManager)
		p.policy(scene.Policy{})
		p.mend("orphans", role, gone)
	},
	"CleanupOff": func(p *play) {
		trigger, object := p.planted(scene.Policy{Cleanup: "off"})
		p.Annotate(trigger, "gpol-reaper.io/cleanup=off")
		p.Annotate(object, "gpol-reaper.io/cleanup=off")
		p.letGo(object)
	},
	// The other answer to a hold, and then the way back from that.
	"CleanupOff-record": func(p *play) {
		trigger, object := p.planted(scene.Policy{Cleanup: "confirm"})
		p.until(hurried)
		p.Record(trigger, api.Held, api.ConfirmRequired)
		p.until(served)
		p.reason = api.ConfirmRequired
		keep := p.sees(p.page("orphans", object), "gpol-reaper keep").Steps
		keep = keep[len(keep)-1:]
		keep[0].Instead, p.reason = false, api.CleanupOff
		p.follow(&shown{Steps: keep})
		f := p.sees(p.page("orphans", object))
		p.kubectl("annotate", "generatingpolicy", p.ID, "gpol-reaper.io/cleanup-")
		p.follow(f)
		p.ordinary(object)
	},
	"VerdictUnknown": func(p *play) {
		_, object := p.planted(scene.Policy{Conditions: []string{"request.userInfo.username == 'nobody'"}})
		p.edit = "s/request.userInfo.username/object.metadata.name/"
		p.letGo(object)
	},
	"SetIncomplete": func(p *play) {
		trigger := p.Account(p.home(), "app", p.On())
		object := p.Plant(p.DownstreamOf(trigger), trigger, scene.KyvernoManager)
		p.policy(scene.Policy{Generate: generating(scene.Object("v1", "ConfigMap", "'"+p.ID+"-' + object.metadata.title"))})
		p.edit = "s/title/name/"
		p.mend("orphans", object, there)
	},
	// A policy that does not compile may want anything, so this one is confined to a namespace.
	"PolicyBroken": func(p *play) {
		trigger := p.Account(p.home(), "app")
		object := p.Plant(p.DownstreamOf(trigger), trigger, scene.KyvernoManager)
		broken := scene.Policy{Name: p.ID, Namespace: trigger.Namespace, Resource: "serviceaccounts", Conditions: []string{"flase"}}
		// Kyverno admits no such policy, except while its webhook is away. It soon registers that again.
		p.Eventually(func() string {
			p.Must(client.IgnoreNotFound(p.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(p.Context(), "kyverno-policy-validating-webhook-cfg", metav1.DeleteOptions{})))
			if err := p.Apply(p.Context(), broken.YAML()); err != nil {
				return err.Error()
			}
			return ""
		})
		p.edit = "s/flase/object.metadata.name==object.kind/"
		p.letGo(object)
	},
}
