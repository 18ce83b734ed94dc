package e2e

import (
	"fmt"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func existing(p *play) scene.Policy {
	return scene.Policy{Conditions: []string{p.OptIn()}, GenerateExisting: true}
}

// gapScenarios are about what is missing, unadopted or left over.
var gapScenarios = []scenario{
	// A ServiceAccount's namespace enters the namespaceSelector. Right end: there.
	{"namespace-opts-in-later", func(p *play) {
		namespace := p.Namespace("ns")
		trigger := p.Account(namespace, "app")
		p.Policy(scene.Policy{Resource: "serviceaccounts", Constraints: p.Selector("namespaceSelector"), GenerateExisting: true})
		p.Label(namespace, p.On())
		p.Expect(scene.End{There: refs(p.DownstreamOf(trigger))})
	}},
	// The Secret to clone is created after the trigger. Right end: reported; then there.
	{"source-appears-later", func(p *play) {
		sources, policy := p.Namespace("ns"), existing(p)
		policy.Generate = fmt.Sprintf("generator.Apply(object.metadata.name, [resource.Get('v1', 'secrets', '%s', 'pull')])", sources.Name)
		p.Policy(policy)
		clone := scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: p.Namespace("a", p.On()).Name, Name: "pull"}
		p.reportedAs("missing", clone, api.SourceMissing)
		p.Create(scene.Ref{APIVersion: "v1", Kind: "Secret", Namespace: sources.Name, Name: "pull"})
		p.Expect(scene.End{There: refs(clone)})
	}},
	// Without generateExisting, A is older than the policy; then backfill. Right end: reported; then there.
	{"older-than-the-policy", func(p *play) {
		ofA := p.DownstreamOf(p.Namespace("a", p.On()))
		p.Policy(optIn(p))
		p.reportedAs("missing", ofA, api.OlderThanPolicy)
		p.command(0, "backfill", "--policy", p.ID, "--dry-run")
		p.Expect(scene.End{Gone: refs(ofA)})
		p.command(0, "backfill", "--policy", p.ID)
		p.Expect(scene.End{There: refs(ofA)})
	}},
	// A is older than the policy, and B has its object; then backfill. Right end: there; on 1.18 only reported. B's untouched.
	{"missing-beside-another", func(p *play) {
		ofA := p.DownstreamOf(p.Namespace("a", p.On()))
		p.Policy(optIn(p))
		ofB := p.generated(p.DownstreamOf(p.Namespace("b", p.On())))
		if p.KyvernoAtLeast("1.19") {
			p.command(0, "backfill", "--policy", p.ID)
			p.Expect(scene.End{There: refs(ofA), Untouched: refs(ofB)})
			return
		}
		p.says(p.command(1, "backfill", "--policy", p.ID), "update the trigger")
		p.Expect(scene.End{Gone: refs(ofA), Untouched: refs(ofB)})
	}},
	// A deleted ClusterPolicy left objects that the policy wants; adopt; A leaves. Right end: reported; then A's gone, B's untouched.
	{"migrated-under-a-new-name", func(p *play) {
		w := p.legacyPair()
		p.Policy(existing(p))
		p.reportedAs("unadopted", w.ofA, api.ClusterPolicyGone)
		p.says(p.command(1, "prune", "--policy", p.ID+"-old", "--yes"), "wants it")
		adopt := []string{"adopt", "--policy", p.ID, "--yes"}
		if p.Protected {
			p.says(p.command(2, adopt...), "--as="+cluster.BackgroundUser, "--replace")
			adopt = append(adopt, "--as="+cluster.BackgroundUser)
		}
		p.says(p.command(0, adopt...), "2 adopted")
		p.command(0, adopt...)
		if p.KyvernoAtLeast("1.19") {
			p.Must(p.Drain(p.Context()))
			p.Label(w.ofB, "edited=by-hand")
			p.Eventually(func() string { return p.Get(w.ofB).GetLabels()["edited"] })
		}
		p.generated(w.ofA)
		p.Label(w.a, p.Off())
		p.Expect(scene.End{Gone: refs(w.ofA), Untouched: refs(w.ofB)})
	}},
	// A deleted ClusterPolicy left objects that no policy wants; prune. Right end: reported; then gone, but not a copy.
	{"legacy-leftover", func(p *play) {
		w := p.legacyPair()
		copied := p.Get(w.ofA)
		copied.SetName("copy")
		copied.SetResourceVersion("")
		copied.SetManagedFields(nil)
		p.Must(p.Planter().Create(p.Context(), copied))
		p.reportedAs("leftovers", w.ofA, api.ClusterPolicyGone)
		p.command(2, "prune", "--policy", p.ID+"-old")
		p.command(0, "prune", "--policy", p.ID+"-old", "--yes", "-n", w.b.Name)
		p.Expect(scene.End{Gone: refs(w.ofB), Untouched: refs(w.ofA)})
		p.says(p.command(1, "prune", "--policy", p.ID+"-old", "--yes"), "1 deleted, 1 skipped", "it may be a copy")
		p.Expect(scene.End{Gone: refs(w.ofA), There: refs(scene.ConfigMap(w.a.Name, "copy"))})
	}},
}

// unheardScenarios run through an outage of Kyverno's admission controller.
var unheardScenarios = []scenario{
	// A is created while the admission controller is down. Right end: there.
	{"created-while-kyverno-is-down", func(p *play) {
		p.Policy(existing(p))
		p.outage()
		a := p.Namespace("a", p.On())
		p.recovery()
		p.Expect(scene.End{There: refs(p.DownstreamOf(a))})
	}},
}

func (p *play) says(out string, words ...string) {
	p.Helper()
	for _, word := range words {
		if !strings.Contains(out, word) {
			p.Errorf("the output lacks %q:\n%s", word, out)
		}
	}
}

// legacyPair has the ClusterPolicy ID-old generate for A and B what the default policy would, and deletes it.
func (p *play) legacyPair() (w pair) {
	p.Helper()
	if p.KyvernoAtLeast("1.20") {
		p.Skip("skipped: Kyverno 1.20 does not execute ClusterPolicies")
	}
	p.ClusterPolicy(p.ID+"-old", p.ID, true)
	w.a, w.b = p.Namespace("a", p.On()), p.Namespace("b", p.On())
	w.ofA, w.ofB = p.Generated(p.DownstreamOf(w.a)), p.Generated(p.DownstreamOf(w.b))
	p.Delete(scene.Ref{APIVersion: "kyverno.io/v1", Kind: "ClusterPolicy", Name: p.ID + "-old"})
	return w
}
