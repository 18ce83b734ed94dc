package server

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

var backfilled = kubetest.Policy{Name: "p", Annotations: "gpol-reaper.io/backfill: auto"}

// lacking runs a test in which the trigger a/x matches and has nothing, and Kyverno filters no trigger.
func lacking(t *testing.T, test func(r *rig)) {
	inBubble(t, func(r *rig) {
		r.options.KyvernoOverrides.ResourceFilters = kyverno.ParseFilters("[Node,*,*]")
		r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/x", "p=on"))
		test(r)
	})
}

// wantFindings takes each as "<name> <action> <reason>".
func (r *rig) wantFindings(got []report.Finding, want ...string) {
	r.Helper()
	var all []string
	for _, f := range got {
		all = append(all, fmt.Sprint(f.Downstream.Name, " ", f.Action, " ", f.Reason))
	}
	if strings.Join(all, ", ") != strings.Join(want, ", ") {
		r.Fatalf("the findings are %q, want %q", all, want)
	}
}

func TestWhatIsMissingIsGeneratedAfterTheSecondSweep(t *testing.T) {
	t.Parallel()
	lacking(t, func(r *rig) {
		r.kyverno(r.obediently)
		r.start(backfilled)
		pass(sweepEvery / 2)
		r.wantFindings(r.server.Status().Sweep.Missing, "p-x generate OlderThanPolicy")
		r.wantCount(configMaps, 0)
		pass(sweepEvery)
		r.wantRecords("Inferred Done Restored")
		r.wantFindings(r.server.Status().Sweep.Missing)
	})
}

func TestANamespaceThatOptsInNeedsNoSweep(t *testing.T) {
	t.Parallel()
	lacking(t, func(r *rig) {
		p := backfilled
		p.Constraints = "namespaceSelector: {matchLabels: {opted: in}}"
		r.kyverno(r.obediently)
		r.start(p)
		r.cluster.Label("namespaces", "a", "opted=in")
		pass(5 * time.Second)
		r.wantRecords("Witnessed Done Restored")
	})
}

func TestBackfillGrantsNothingInDoubt(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		reported int
		change   func(*rig, *kubetest.Policy)
	}{
		"not asked for":   {1, func(_ *rig, p *kubetest.Policy) { p.Annotations = "" }},
		"observe mode":    {1, func(r *rig, _ *kubetest.Policy) { r.options.Observe = true }},
		"unknown filters": {1, func(r *rig, _ *kubetest.Policy) { r.options.KyvernoOverrides.ResourceFilters = nil }},
		"unsafe on 1.18": {1, func(r *rig, _ *kubetest.Policy) {
			r.options.KyvernoOverrides.Version = version.MustParseSemantic("1.18.2")
			r.generated("y", "p=on")
		}},
		"unknown verdict": {0, func(_ *rig, p *kubetest.Policy) { p.Condition = "request.userInfo.username != 'someone'" }},
		"filtered": {0, func(r *rig, _ *kubetest.Policy) {
			r.options.KyvernoOverrides.ResourceFilters = kyverno.ParseFilters("[*/*,a,*]")
		}},
		"unlisted kind": {0, func(r *rig, _ *kubetest.Policy) { r.cluster.Fail("list "+configMaps, kubetest.ErrForbidden) }},
		"unlabelled":    {0, func(r *rig, _ *kubetest.Policy) { r.cluster.Apply(kubetest.Plain("ConfigMap", "a/p-x")) }},
		"excepted": {0, func(r *rig, _ *kubetest.Policy) {
			r.cluster.Apply(kubetest.Parse("{kind: PolicyException, metadata: {namespace: a, name: all}, spec: {policyRefs: [{kind: GeneratingPolicy, name: p}]}}"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			lacking(t, func(r *rig) {
				p := backfilled
				test.change(r, &p)
				sent := r.cluster.Calls("create "+requests, func() { r.start(p); pass(3 * sweepEvery) })
				if missing := r.server.Status().Sweep.Missing; len(sent) > 0 || len(missing) != test.reported {
					r.Errorf("%d requests were written, and this is missing: %+v", len(sent), missing)
				}
			})
		})
	}
}

func TestABackfillThatKeepsFailingBacksOff(t *testing.T) {
	t.Parallel()
	lacking(t, func(r *rig) {
		r.kyverno(func(string, bool) {})
		r.start(backfilled)
		pass(30 * time.Minute)
		r.wantRecords("Inferred Failed Unrepairable")
		if sent := r.cluster.Calls("create "+requests, func() { pass(30 * time.Minute) }); len(sent) == 0 || len(sent) > 3 {
			r.Errorf("%d requests were written in half an hour", len(sent))
		}
	})
}

func TestAHealthyClusterCostsASweepNoRead(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.generated("x", "p=on")
		r.start(backfilled)
		if calls := r.cluster.Calls("(get|list) (configmaps|serviceaccounts|clusterpolicies)", func() { pass(3 * sweepEvery) }); len(calls) > 0 {
			r.Errorf("it called %q", calls)
		}
	})
}

func TestAClusterPolicysObjectsAreUnadoptedOrLeftOver(t *testing.T) {
	t.Parallel()
	lacking(t, func(r *rig) {
		trigger := r.cluster.Get(accounts, "a/x")
		for _, name := range []string{"p-x", "unwanted"} {
			r.cluster.Apply(kubetest.Downstream("a/"+name, "old", trigger))
			r.cluster.Label(configMaps, "a/"+name, "generate.kyverno.io/rule-name=r", "generate.kyverno.io/trigger-name")
		}
		r.cluster.Apply(kubetest.Parse("{kind: ClusterPolicy, metadata: {name: old}}"))
		r.start(backfilled)
		r.wantFindings(r.server.Status().Sweep.Unadopted, "p-x report ClusterPolicyExists")
		r.wantFindings(r.server.Status().Sweep.Leftovers)

		r.cluster.Delete("clusterpolicies", "old")
		pass(3 * sweepEvery)
		r.wantFindings(r.server.Status().Sweep.Unadopted, "p-x adopt ClusterPolicyGone")
		r.wantFindings(r.server.Status().Sweep.Leftovers, "unwanted prune ClusterPolicyGone")
		r.wantRecords()
		r.wantCount(configMaps, 2)
	})
}

func TestTheWarningPromisesNoCleanupWhereThereIsNone(t *testing.T) {
	t.Parallel()
	lacking(t, func(r *rig) {
		r.generated("ours", "p=on")
		r.cluster.Apply(kubetest.Downstream("a/p-renamed", "old", r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/renamed", "p=on"))))
		r.start(kubetest.Policy{Name: "p"})
		for name, want := range map[string]string{"ours": "", "x": "generated nothing", "renamed": "never adopted"} {
			got := r.server.stays(webhook.Nomination{Policy: r.server.Policies.Set().All[0].Policy, Old: r.cluster.Get(accounts, "a/"+name)})
			if !strings.Contains(got, want) || (want == "") != (got == "") {
				r.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
	})
}

func TestATriggerWhoseGenerateFailsIsNoAllClear(t *testing.T) {
	t.Parallel()
	lacking(t, func(r *rig) {
		r.start(kubetest.Policy{Name: "p", Names: "object.metadata.labels.team"})
		r.wantFindings(r.server.Status().Sweep.Unevaluated, " report SetIncomplete")
	})
}

func TestACloneWithAClusterPolicysRuleNameIsStillItsPolicys(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.generated("wanted", "p=on")
		r.generated("unwanted")
		for _, name := range []string{"a/p-wanted", "a/p-unwanted"} {
			r.cluster.Label(configMaps, name, "generate.kyverno.io/rule-name=inherited")
		}
		r.start(kubetest.Policy{Name: "p"})
		found := r.server.Status().Sweep
		r.wantFindings(append(found.Unadopted, found.Leftovers...))
		if ruling := r.server.Judge.CachedFor(judge.Case{By: decide.Prune}, r.server.Index.Legacy()[0]); ruling.Action != decide.Keep {
			r.Errorf("prune would %s it", ruling.Action)
		}
	})
}

func TestBackfillDoesNotResetWhatAUserMayHaveEdited(t *testing.T) {
	t.Parallel()
	lacking(t, func(r *rig) {
		p := backfilled
		p.Names = "'edited'; 'absent'"
		unsynchronized := p.Object()
		unstructured.RemoveNestedField(unsynchronized.Object, "spec", "evaluation")
		r.cluster.Apply(unsynchronized)
		r.cluster.Apply(kubetest.Downstream("a/edited", "p", r.cluster.Get(accounts, "a/x")))
		if sent := r.cluster.Calls("create "+requests, func() { r.start(); pass(3 * sweepEvery) }); len(sent) > 0 {
			r.Errorf("%d requests were written", len(sent))
		}
		r.wantFindings(r.server.Status().Sweep.Missing, "absent report OlderThanPolicy")
	})
}
