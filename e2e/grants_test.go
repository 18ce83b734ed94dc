package e2e

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// grantScenarios are about generating what Kyverno alone would not.
var grantScenarios = []scenario{
	// Under backfill=off, A is older than the policy. Someone creates and deletes a look-alike of one of its objects. Right end: nothing
	// is generated.
	{"tenant-forces-a-backfill", func(p *play) {
		a, policy := p.Namespace("a", p.On()), optIn(p)
		policy.Generate = "generator.Apply(object.metadata.name, [" + scene.Object("v1", "Secret", "'access'") + "] + " + scene.ConfigMaps("'"+p.ID+"'") + ")"
		p.Policy(policy)
		p.Annotate(scene.Ref{APIVersion: "policies.kyverno.io/v1", Kind: "GeneratingPolicy", Name: p.ID}, "gpol-reaper.io/backfill=off")
		access := scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: a.Name, Name: "access"}
		p.reportedAs("missing", access, api.OlderThanPolicy)
		// With the trigger's true UID, Kyverno's first pass could take it into its cache, and put it back by itself.
		p.Delete(p.generated(p.Plant(p.DownstreamOf(a), a, kyverno, "generate.kyverno.io/trigger-uid=made-up")))
		p.Expect(scene.End{Gone: refs(access, p.DownstreamOf(a))})
		if records := p.Records(); len(records) > 0 {
			p.Errorf("a look-alike made a record: %+v", records[0].Spec)
		}
	}},
	// Each labelled ServiceAccount generates another with that label; then backfill. Right end: one object. Needs 1.19: 1.18 feeds on
	// its own output.
	{"output-matches-its-policy", func(p *play) { p.feed(map[string]string{p.ID: p.ID}) }},
	// Two policies each generate the other's trigger. Right end: one object. Needs 1.19.
	{"policies-feed-each-other", func(p *play) { p.feed(map[string]string{p.ID: p.ID + "-other", p.ID + "-other": p.ID}) }},
}

// feed makes policies that each generate, for a ServiceAccount with their label, one with the label of the next.
func (p *play) feed(next map[string]string) {
	if !p.KyvernoAtLeast("1.19") {
		p.Skip("skipped: before 1.19 Kyverno has no skipBackgroundRequests, and feeds on its output by itself")
	}
	namespace := p.Namespace("ns")
	for name, label := range next {
		// Kyverno's own first pass generates for whatever exists by then, output included. This shows when that is over,
		// as long as our backfill cannot get there first.
		p.Account(namespace, "before"+name[len(p.ID):], name+"=on")
		p.Policy(scene.Policy{
			Name: name, Resource: "serviceaccounts", GenerateExisting: true, Backfill: "off",
			Conditions: []string{fmt.Sprintf("object.metadata.?labels[?'%s'].orValue('') == 'on'", name)},
			Generate: fmt.Sprintf("generator.Apply(object.metadata.namespace, [{'apiVersion': dyn('v1'), 'kind': dyn('ServiceAccount'), "+
				"'metadata': dyn({'name': dyn(object.metadata.name + '-x'), 'labels': dyn({'%s': 'on'})})}])", label),
		})
		p.Generated(scene.Ref{APIVersion: "v1", Kind: "ServiceAccount", Namespace: namespace.Name, Name: "before" + name[len(p.ID):] + "-x"})
		p.kubectl("annotate", "generatingpolicy", name, "gpol-reaper.io/backfill-")
	}
	p.Account(namespace, "app", p.On())
	output := p.Generated(scene.Ref{APIVersion: "v1", Kind: "ServiceAccount", Namespace: namespace.Name, Name: "app-x"})
	p.Expect(scene.End{Untouched: refs(output)})
	p.says(p.command(0, "backfill", "--policy", next[p.ID]), "Nothing is known to be missing")
	for _, record := range p.Records() {
		// A repair for one of the accounts made above is right when Kyverno is slow.
		if strings.HasSuffix(record.Spec.Trigger.Name, "-x") {
			p.Errorf("gpol-reaper asked for something for a generated trigger: %+v", record.Spec)
		}
	}
	if frequentPasses {
		// Each of Kyverno's own passes adds one more.
		return
	}
	var accounts corev1.ServiceAccountList
	p.Must(p.Client.List(p.Context(), &accounts, client.InNamespace(namespace.Name)))
	if i := slices.IndexFunc(accounts.Items, func(a corev1.ServiceAccount) bool { return strings.HasPrefix(a.Name, "app-x-") }); i >= 0 {
		p.Errorf("%s was generated for a generated trigger", accounts.Items[i].Name)
	}
}
