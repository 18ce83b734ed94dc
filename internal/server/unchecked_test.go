package server

import (
	"slices"
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

// wantUnchecked takes the reasons for which one list is no all-clear.
func (r *rig) wantUnchecked(list report.List, want ...string) {
	r.Helper()
	var got []string
	for _, u := range r.server.Status().UncheckedIn(list) {
		got = append(got, u.Reason)
	}
	if !slices.Equal(got, want) {
		r.Fatalf("%s are unchecked for %q, want %q", list, got, want)
	}
}

// legacySecret has the ClusterPolicy "old" generate a kind that no GeneratingPolicy uses, after the first scan.
func (r *rig) legacySecret() {
	r.cluster.Apply(kubetest.Parse("{kind: ClusterPolicy, metadata: {name: old}, spec: {rules: [{generate: {kind: Secret, name: token}}]}}"))
	o := kubetest.Downstream("a/token", "old", r.cluster.Get("namespaces", "a"))
	o.SetKind("Secret")
	r.cluster.Apply(o)
	r.cluster.Label("secrets", "a/token", "generate.kyverno.io/rule-name=r", "generate.kyverno.io/trigger-name")
	pass(3 * time.Second)
}

func TestWhatAClusterPolicyLeavesShowsWithoutASweep(t *testing.T) {
	t.Parallel()
	for name, before := range map[string]func(*rig){
		"as it was": func(*rig) {},
		"after its rule was removed": func(r *rig) {
			r.cluster.Edit("clusterpolicies", "old", func(o *kubetest.Object) { o.Object["spec"] = map[string]any{} })
			pass(3 * time.Second)
			r.wantUnchecked(report.Orphans)
		},
	} {
		t.Run(name, func(t *testing.T) {
			unswept(t, func(r *rig) {
				r.start(kubetest.Policy{Name: "p"})
				r.legacySecret()
				r.wantUnchecked(report.Orphans, report.ClusterPolicy)
				before(r)
				r.cluster.Delete("clusterpolicies", "old")
				pass(3 * time.Second)
				r.wantFindings(r.server.Status().Sweep.Leftovers, "token prune ClusterPolicyGone")
				r.wantUnchecked(report.Leftovers)
				r.wantUnchecked(report.Orphans)
			})
		})
	}
}

func TestLeftoversAreNoAllClearUntilTheyWereSearchedFor(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		r.start(kubetest.Policy{Name: "p"})
		r.legacySecret()
		answer := r.cluster.Hold("list secrets")
		r.cluster.Fail("list secrets", kubetest.ErrForbidden)
		r.cluster.Delete("clusterpolicies", "old")
		pass(3 * time.Second)
		r.wantUnchecked(report.Leftovers, report.Searching)
		answer()
		pass(3 * time.Second)
		r.wantUnchecked(report.Leftovers, report.Unsearched)
	})
}

func TestClusterPoliciesThatMayNotBeListedAreNoAllClear(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		allow := r.cluster.Fail("list clusterpolicies", kubetest.ErrForbidden)
		r.start(kubetest.Policy{Name: "p"})
		pass(10 * time.Second)
		r.wantUnchecked(report.Leftovers, report.ClusterPolicyUnread)
		r.wantProblems()
		allow()
		pass(15 * time.Second)
		r.wantUnchecked(report.Orphans)
	})
}

func TestAPolicyThatStopsCompilingLeavesItsDownstreamsUndecided(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		r.generated("x", "p=on")
		r.generated("y", "p=on")
		r.cluster.Edit(configMaps, "a/p-y", func(o *kubetest.Object) { o.Object["data"] = map[string]any{"added": "by hand"} })
		good := kubetest.Policy{Name: "p", Annotations: "gpol-reaper.io/drift: report"}
		r.start(good)
		r.soon()
		r.wantFindings(r.server.Status().Sweep.Drifted, "p-y report ReportOnly")

		r.cluster.Apply(kubetest.Policy{Name: "p", Condition: "object.("}.Object())
		r.soon("p-x keep PolicyBroken", "p-y keep PolicyBroken")
		r.wantFindings(r.server.Status().Sweep.Drifted)
		r.wantUnchecked(report.Missing, report.PolicyBroken)

		r.cluster.Apply(good.Object())
		r.soon()
		r.wantUnchecked(report.Missing)
		r.wantRecords()
		r.wantCount(configMaps, 2)
	})
}

func TestAPolicyThatIsStillBeingEvaluatedIsNoAllClear(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/x", "p=on"))
		r.start(kubetest.Policy{Name: "other"})
		answer := r.cluster.Hold("get secrets")
		r.cluster.Apply(kubetest.Policy{Name: "p", Condition: lookup}.Object())
		pass(2 * time.Second)
		r.wantUnchecked(report.Missing, report.Evaluating)
		answer()
		pass(10 * time.Second)
		r.wantUnchecked(report.Missing)
	})
}
