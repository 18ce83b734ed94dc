package e2e

import (
	"fmt"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// stallScenarios run with no sweep, so only a witnessed change can end them.
var stallScenarios = []scenario{
	// Four of one tenant's triggers take a condition and generate over the CEL limit. Another tenant's trigger, and a cheap one beside
	// the four, lose their label. Right end: both gone, with no approval.
	{"one-tenant-stalls-the-rest", func(p *play) {
		// CEL charges for a search by the length of the text, so this goes over the limit without taking Kyverno long.
		const costly = "object.metadata.?annotations.orValue({}).all(k, !object.metadata.annotations.text.contains('forbidden'))"
		p.Policy(scene.Policy{
			Resource: "serviceaccounts", Conditions: []string{costly + " && " + p.OptInByKey()},
			Generate: costly + " && generator.Apply(object.metadata.namespace, " + scene.ConfigMaps("'"+p.ID+"-' + object.metadata.name") + ")",
		})
		a, b := p.Namespace("a"), p.Namespace("b")
		neighbour, other := p.Account(a, "neighbour", p.On()), p.Account(b, "other", p.On())
		revoked := refs(p.generated(p.DownstreamOf(neighbour)), p.generated(p.DownstreamOf(other)))

		annotations := []string{"text=" + strings.Repeat("x", 200_000)}
		for i := range 60 {
			annotations = append(annotations, fmt.Sprintf("k%d=v", i))
		}
		var heavy, wanted []scene.Ref
		for i := range 4 {
			heavy = append(heavy, p.Account(a, fmt.Sprint("costly", i), p.On()))
			wanted = append(wanted, p.Generated(p.DownstreamOf(heavy[i])))
		}
		for _, trigger := range heavy {
			p.Annotate(trigger, annotations...)
		}
		p.status("that only two triggers are within the limit", func(policy report.Policy) bool {
			return policy.Triggers == 2 && strings.Contains(fmt.Sprint(policy.Errors), "limit")
		})

		p.Label(other, p.Off())
		p.Label(neighbour, p.Off())
		p.Expect(scene.End{Gone: revoked, There: wanted})
		p.Record(other, api.Done, "")
		// Every later policy on ServiceAccounts would read them.
		for _, trigger := range heavy {
			p.Delete(trigger)
		}
	}},
}
