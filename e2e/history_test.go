package e2e

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func (p *play) as(user string, args ...string) (warnings string) {
	p.Helper()
	_, warnings, err := p.Kubectl(p.Context(), append([]string{"--as=" + user, "--as-group=system:masters"}, args...)...)
	p.Must(err)
	return warnings
}

func (p *play) changedBy(trigger scene.Ref, user string) {
	p.Helper()
	p.Eventually(func() string {
		if by := p.Record(trigger, api.Done, "").Spec.ChangedBy; by != user {
			return fmt.Sprintf("%s was changed by %q, want %s", trigger, by, user)
		}
		return ""
	})
}

// approvalByKubectl runs alone, as requestScenarios do: it asserts who deleted the object.
var approvalByKubectl = scenario{"approval-by-kubectl", func(p *play) {
	policy := optInByKey(p)
	policy.Cleanup = "confirm"
	w := p.pair(policy)
	p.Label(w.a, p.Off())
	name := p.Record(w.a, api.Held, api.ConfirmRequired).Name
	p.reported(w.ofA, api.ConfirmRequired)
	p.says(p.kubectl("get", "cleanups", "-A", "--field-selector=status.phase=Held,spec.policy.name="+p.ID, "-l", "gpol-reaper.io/namespace="+w.a.Name), name, "ConfirmRequired")
	approve := func(uids ...string) string {
		list, err := json.Marshal(uids)
		p.Must(err)
		return p.as("carol", "-n", cluster.Namespace, "patch", "cleanup", name, "--type=merge", "-p", `{"spec":{"approved":`+string(list)+`}}`)
	}
	p.says(approve("misspelt"), "releases nothing")
	p.Eventually(func() string {
		if len(p.Record(w.a, api.Held, "").Status.UnknownApprovals) != 1 {
			return "the approval that names nothing is not reported"
		}
		return ""
	})
	p.says(p.command(2, "approve", name, "--shown=0123"), "nothing was approved", "1 ConfigMap")
	approve("misspelt", string(w.ofA.UID))
	p.kubectl("-n", cluster.Namespace, "wait", "--for=condition=Done", "--timeout=90s", "cleanup/"+name)
	explained := p.command(0, "explain", "cm/"+w.ofA.Name, "-n", w.a.Name)
	// Once it is approved, the gate also lets a pass of Kyverno delete it.
	if p.says(explained, "does not exist", name, "by carol"); !frequentPasses {
		p.says(explained, "Deleted by gpol-reaper")
	}
	if found := p.findings(); len(found) > 0 {
		p.Errorf("the findings are %+v", found)
	}
}}

// historyScenarios are about what the operator is told. No sweep runs during them.
var historyScenarios = []scenario{
	{"kept-for-good", func(p *play) {
		w := p.pair(optInByKey(p))
		p.Annotate(w.ofA, "gpol-reaper.io/cleanup=off")
		p.command(0, "keep", "cm/"+w.ofB.Name, "-n", w.b.Name)
		p.Record(w.a, api.Kept, "")
		p.Eventually(func() string { return p.Get(w.ofA).GetAnnotations()["gpol-reaper.io/cleanup"] })
		p.Label(w.a, p.Off())
		p.Label(w.b, p.Off())
		p.reported(w.ofA, api.CleanupOff)
		p.Expect(scene.End{Untouched: refs(w.ofA, w.ofB)})
		p.says(p.command(1, "audit", "-n", w.b.Name), "asked to keep it")
		p.command(0, "keep", "cm/"+w.ofB.Name, "-n", w.b.Name, "--undo")
		p.Expect(scene.End{Untouched: refs(w.ofA), Gone: refs(w.ofB)})
	}},
	{"annotation-taken-back", func(p *play) {
		p.account(scene.Policy{Conditions: []string{p.OptIn()}})
		trigger := vanished(scene.Ref{Name: p.ID + "-ns"}, "gone")
		planted := p.plant(p.DownstreamOf(trigger), trigger, kyverno)
		p.Annotate(planted, "gpol-reaper.io/cleanup=off")
		p.Record(trigger, api.Kept, "")
		p.Expect(scene.End{Untouched: refs(planted)})
		p.Annotate(planted, "gpol-reaper.io/cleanup-")
		p.reported(planted, api.TriggerGone)
	}},
	{"who-relabelled-the-namespace", func(p *play) {
		trigger, _ := p.account(scene.Policy{Constraints: p.Selector("namespaceSelector")})
		p.awaitNamespaceReviews()
		p.as("dana", "label", "namespace", trigger.Namespace, p.Off())
		p.changedBy(trigger, "dana")
	}},
	{"who-deleted-the-trigger", func(p *play) {
		// A selector, since a condition on the object keeps Kyverno 1.18 from hearing of the DELETE.
		trigger, _ := p.account(scene.Policy{Constraints: p.Selector("objectSelector")})
		// What Kyverno has deleted by the time we look gets no record.
		resume := p.PauseBackground()
		defer resume()
		p.as("erin", "-n", trigger.Namespace, "delete", "serviceaccount", trigger.Name)
		p.Eventually(func() string {
			if len(p.Cleanups()) == 0 {
				return "it is not on record"
			}
			return ""
		})
		resume()
		p.changedBy(trigger, "erin")
	}},
	{"who-shrank-the-set", func(p *play) {
		if !p.KyvernoAtLeast("1.19") {
			p.Skip("skipped: Kyverno 1.18 deletes all of a trigger's objects on each update, perhaps before they are on record")
		}
		p.Policy(scene.Policy{Conditions: []string{p.OptIn()}, Generate: byNames()})
		a := p.Namespace("a", p.On(), "names=one.two")
		p.generated(scene.ConfigMap(a.Name, "two"))
		p.as("finn", "label", "namespace", a.Name, "--overwrite", "names=one")
		p.changedBy(a, "finn")
	}},
	{"one-record-for-a-selector", func(p *play) {
		namespace := p.Namespace("ns")
		p.Policy(scene.Policy{Resource: "serviceaccounts", Constraints: p.Selector("objectSelector")})
		var triggers, objects []scene.Ref
		for i := range 12 {
			triggers = append(triggers, p.Account(namespace, fmt.Sprint("app", i), p.On()))
		}
		for _, trigger := range triggers {
			objects = append(objects, p.generated(p.DownstreamOf(trigger)))
		}
		for _, trigger := range triggers {
			p.Label(trigger, p.Off())
		}
		p.Expect(scene.End{Gone: objects})
		p.event("DownstreamDeleted", p.ID)
		if all := p.Cleanups(); len(all) != len(triggers) {
			p.Errorf("%d records for %d triggers", len(all), len(triggers))
		}
		for count := range strings.FieldsSeq(p.kubectl("-n", namespace.Name, "get", "events", "--field-selector=reason=DownstreamDeleted", "-o", "jsonpath={.items[*].count}")) {
			if count != "1" {
				p.Errorf("an Event was repeated %s times", count)
			}
		}
	}},
}

// awaitNamespaceReviews waits until the entry for namespaces reads the scene's label.
func (p *play) awaitNamespaceReviews() {
	p.Helper()
	p.Eventually(func() string {
		condition := p.kubectl("get", "validatingwebhookconfiguration", "gpol-reaper", "-o", `jsonpath={.webhooks[?(@.name=="namespaces.gpol-reaper.io")].matchConditions}`)
		if !strings.Contains(condition, p.ID) && !strings.Contains(condition, `"expression":"true"`) {
			return "the condition is " + condition
		}
		return ""
	})
	p.Must(p.Drain(p.Context()))
}
