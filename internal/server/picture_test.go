package server

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

var confirmed = kubetest.Policy{Name: "p", Annotations: "gpol-reaper.io/cleanup: confirm"}

// unswept runs a test in which only the first sweep happens.
func unswept(t *testing.T, test func(r *rig)) {
	inBubble(t, func(r *rig) {
		r.options.SweepInterval = time.Hour
		test(r)
	})
}

func (r *rig) soon(wantOrphans ...string) {
	r.Helper()
	pass(3 * time.Second)
	found := r.server.Status().Sweep
	r.wantFindings(slices.Concat(found.Orphans, found.Undecided), wantOrphans...)
}

func (r *rig) wantProblems(want ...report.ProblemReason) {
	r.Helper()
	var got []report.ProblemReason
	for _, p := range r.server.health().Problems {
		got = append(got, p.Reason)
	}
	if !slices.Equal(got, want) {
		r.Fatalf("the problems are %+v, want %v", r.server.health().Problems, want)
	}
}

func TestTheFindingsFollowTheIndexesWithoutASweep(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		r.generated("x", "p=on")
		r.generated("y", "p=on")
		r.kyverno(r.obediently)
		r.start(confirmed)
		r.revoke("x")
		r.soon("p-x hold ConfirmRequired")
		r.cluster.Label(accounts, "a/x", "p=on")
		r.soon()
		r.revoke("y")
		r.soon("p-y hold ConfirmRequired")
		r.approve()
		r.soon()

		r.cluster.Apply(kubetest.Policy{Name: "p", Condition: "object.metadata.labels['typo'] == 'on'"}.Object())
		r.soon("p-x hold MissingKey")
		r.cluster.Apply(kubetest.Policy{Name: "p"}.Object())
		r.soon()

		r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/new", "p=on"))
		pass(10 * time.Second)
		if missing := r.server.Status().Sweep.Missing; len(missing) != 1 {
			r.Errorf("this is missing: %+v", missing)
		}
	})
}

func TestFindingsThatDoNotChangeCostNoCall(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		r.orphans(3)
		r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/lacking", "p=on"))
		r.start(kubetest.Policy{Name: "p"})
		pass(10 * time.Second)
		if calls := r.cluster.Calls("(get|list) (configmaps|serviceaccounts|generatingpolicies)", func() { pass(time.Minute) }); len(calls) > 0 {
			r.Errorf("it called %q", calls)
		}
		if age := time.Since(r.server.health().AsOf); age > 2*time.Second {
			r.Errorf("the findings count as %s old", age)
		}
	})
}

func TestAnAPIServerThatFallsSilentIsNoAllClear(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		r.start(kubetest.Policy{Name: "p"})
		r.wantProblems()
		// The watches stay open, as they do when packets are dropped.
		answer := r.cluster.Hold("get leases")
		pass(15 * time.Second)
		r.wantProblems(report.Disconnected)
		pass(time.Minute)
		if h := r.server.health(); h.Current() || time.Since(h.AsOf) < time.Minute {
			r.Errorf("the health is %+v", h)
		}
		answer()
		pass(5 * time.Second)
		r.wantProblems()
	})
}

func TestAReplicaKnowsWhoLeads(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		r.follow(kubetest.Policy{Name: "p"})
		r.wantProblems(report.NoLeader)
		r.cluster.Apply(kubetest.Parse("{kind: Lease, metadata: {namespace: reaper, name: gpol-reaper}, spec: {holderIdentity: other, leaseDurationSeconds: 15, renewTime: %q}}",
			time.Now().UTC().Format(metav1.RFC3339Micro)))
		pass(3 * time.Second)
		if r.wantProblems(); r.server.health().Leader != "other" {
			r.Errorf("the health is %+v", r.server.health())
		}
		pass(20 * time.Second)
		r.wantProblems(report.NoLeader)
	})
}

func TestAPolicyWhoseKindMayNotBeListedIsUnknown(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		r.cluster.Fail("list "+configMaps, kubetest.ErrForbidden)
		r.start(kubetest.Policy{Name: "p"})
		r.wantProblems(report.Incomplete)
		if p := r.server.Status().Policies[0]; p.Cleaning != report.CleaningUnknown || !slices.Equal(p.Unseen, []string{configMaps}) {
			r.Errorf("the policy is %+v", p)
		}
	})
}

func TestPoliciesOfOneNameAreToldApartByTheirTriggers(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		r.generated("x", "p=on")
		r.cluster.Apply(kubetest.Downstream("a/of-a", "p", r.cluster.Label("namespaces", "a", "p=on")))
		r.kyverno(func(string, bool) {})
		r.start(kubetest.Policy{Name: "p", Namespace: "a"}, kubetest.Policy{Name: "p", Resource: "namespaces", Into: "object.metadata.name", Names: "'of-a'"})
		for _, p := range r.server.Status().Policies {
			if p.Downstreams != 1 {
				r.Errorf("policy %s counts %d downstreams", p.Key(), p.Downstreams)
			}
		}
		r.revoke("x")
		r.cluster.Label("namespaces", "a", "p")
		pass(5 * time.Second)
		r.wantRecords(times(2, "Witnessed Done TriggerUnmatched")...)
		r.soon()
	})
}
