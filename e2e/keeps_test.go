package e2e

import (
	"fmt"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const off = "gpol-reaper.io/cleanup=off"

// kept plants the downstream of a trigger that lacks the opt-in label, and expects it to stay.
func kept(reason api.Reason, prepare func(p *play, policy *scene.Policy, trigger, downstream scene.Ref)) func(*play) {
	return func(p *play) {
		trigger := p.Account(p.Namespace("ns"), "app")
		downstream := p.plant(p.DownstreamOf(trigger), trigger, kyverno)
		policy := &scene.Policy{Resource: "serviceaccounts", Conditions: []string{p.OptIn()}}
		prepare(p, policy, trigger, downstream)
		p.Policy(*policy)
		p.reported(downstream, reason)
		p.Expect(scene.End{Untouched: refs(downstream)})
		p.noCleanupRequest()
	}
}

// except spares a trigger's namespace from the scene's policy.
func (p *play) except(trigger scene.Ref) {
	p.Manifest(fmt.Sprintf(`
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: spare, namespace: %[1]s}
spec:
  policyRefs: [{kind: GeneratingPolicy, name: %[2]s}]
  matchConditions: [{name: here, expression: "object.metadata.namespace == '%[1]s'"}]
`, trigger.Namespace, p.ID))
}

// keepScenarios are about what is kept, with a reason.
var keepScenarios = []scenario{
	{"policy-gone", kept(api.PolicyGone, func(p *play, policy *scene.Policy, _, _ scene.Ref) { policy.Name = p.ID + "-renamed" })},
	{"off-on-policy", kept(api.CleanupOff, func(_ *play, policy *scene.Policy, _, _ scene.Ref) { policy.Cleanup = "off" })},
	{"off-on-trigger", kept(api.CleanupOff, func(p *play, _ *scene.Policy, trigger, _ scene.Ref) { p.Annotate(trigger, off) })},
	{"off-on-downstream", kept(api.CleanupOff, func(p *play, _ *scene.Policy, _, downstream scene.Ref) { p.Annotate(downstream, off) })},
	{"depends-on-request", kept(api.VerdictUnknown, func(_ *play, policy *scene.Policy, _, _ scene.Ref) {
		policy.Conditions = []string{"request.userInfo.username == 'nobody' && object.metadata.namespace == 'depends-on-request-ns'"}
	})},
	{"policy-exception", func(p *play) {
		if p.Exceptions {
			kept(api.VerdictUnknown, func(p *play, _ *scene.Policy, trigger, _ scene.Ref) { p.except(trigger) })(p)
			return
		}
		// Kyverno admits an exception even when it ignores them all.
		trigger := p.Account(p.Namespace("ns"), "app")
		orphan := p.plant(p.DownstreamOf(trigger), trigger, kyverno)
		p.except(trigger)
		p.Policy(scene.Policy{Resource: "serviceaccounts", Conditions: []string{p.OptIn()}})
		p.Expect(scene.End{Gone: refs(orphan)})
	}},
	{"lookup-forbidden", func(p *play) {
		kept(api.ReadFailed, func(p *play, policy *scene.Policy, trigger, _ scene.Ref) {
			policy.Conditions = []string{
				fmt.Sprintf("object.metadata.namespace == '%s'", trigger.Namespace),
				"dyn(resource.Get('v1', 'nodes', '', 'any')) != null && false",
			}
		})(p)
		p.status("the missing permission", func(policy report.Policy) bool {
			return slices.ContainsFunc(policy.MissingPermissions, func(m report.Permission) bool { return m.Resource == "nodes" })
		})
		p.event("PermissionMissing", p.ID)
	}},
	{"namesake-policies-must-agree", kept(api.NotSynchronized, func(p *play, _ *scene.Policy, trigger, _ scene.Ref) {
		p.needsNamespacedPolicies()
		p.Policy(scene.Policy{Namespace: trigger.Namespace, Resource: "serviceaccounts", Conditions: []string{p.OptIn()}, Unsynchronized: true})
	})},
	{"tenant-cannot-reach-out", kept(api.PolicyGone, func(p *play, policy *scene.Policy, _, _ scene.Ref) {
		p.needsNamespacedPolicies()
		policy.Namespace, policy.Cleanup = p.Namespace("tenant").Name, "auto"
	})},
	{"labels-with-anothers-uid", func(p *play) {
		trigger, downstream := p.account(optIn(p))
		// Kyverno deletes by this UID alone, so a request for the orphan would take the other trigger's object.
		impostor := vanished(scene.Ref{Name: trigger.Namespace}, "nobody")
		impostor.UID = trigger.UID
		orphan := p.plant(p.DownstreamOf(impostor), impostor, kyverno)
		p.Expect(scene.End{Gone: refs(orphan), Untouched: refs(downstream)})
		p.noCleanupRequest()
	}},
	{"terminating-trigger", func(p *play) {
		trigger := p.Account(p.Namespace("ns"), "app")
		finalizers := func(list string) {
			p.kubectl("-n", trigger.Namespace, "patch", "serviceaccount", trigger.Name, "--type=merge", "-p", `{"metadata": {"finalizers": `+list+`}}`)
		}
		finalizers(`["example.com/wait"]`)
		p.Delete(trigger)
		downstream := p.plant(p.DownstreamOf(trigger), trigger, kyverno)
		p.Policy(scene.Policy{Resource: "serviceaccounts", Conditions: []string{p.OptIn()}})
		p.Expect(scene.End{Untouched: refs(downstream)})
		finalizers("null")
		p.Expect(scene.End{Gone: refs(downstream)})
	}},
	{"last-sharer-leaves", func(p *play) {
		if !p.KyvernoAtLeast("1.19") {
			p.Skip("skipped: Kyverno 1.18 deletes a shared object as soon as a second trigger wants it")
		}
		first, second, shared := p.shared(p.OptInByKey())
		p.Label(first, p.Off())
		p.Expect(scene.End{Untouched: refs(shared)})
		p.Label(second, p.Off())
		p.Expect(scene.End{Gone: refs(shared)})
	}},
}
