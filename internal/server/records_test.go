package server

import (
	"testing"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

func (r *rig) review(trigger, user string) {
	r.server.nominator.Nominate(webhook.Nomination{Policy: r.server.Policies.Set().Named("p")[0].Policy, Old: r.cluster.Get(accounts, "a/"+trigger), User: user})
}

func TestAReviewAloneDeletesNothing(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.generated("x", "p=on")
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"})
		r.review("x", "ada")
		pass(3 * time.Second)
		r.wantRecords("Reviewed Pending AwaitingUpdate")
		pass(time.Minute)
		r.wantRecords("Reviewed Withdrawn NeverLanded")
		r.wantCount(configMaps, 1)
	})
}

func TestTheReviewAndEveryReplicasWatchAgreeOnOneRecord(t *testing.T) {
	t.Parallel()
	for name, landing := range map[string]time.Duration{"at once": time.Millisecond, "late": 5 * time.Second} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.generated("x", "p=on")
				r.kyverno(r.obediently)
				r.start(kubetest.Policy{Name: "p"})
				r.follow()
				r.review("x", "ada")
				pass(landing)
				r.revoke("x")
				pass(10 * time.Second)
				r.wantRecords("Witnessed Done TriggerUnmatched")
				if by := r.server.records.All()[0].Spec.ChangedBy; by != "ada" {
					r.Errorf("it was changed by %q", by)
				}
			})
		})
	}
}

func TestALeaderWhoseRecordSomeoneElseHasWrittenDeletesNothing(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.generated("x", "p=on")
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"})
		r.cluster.Before("update cleanups/status", func() error {
			r.cluster.Edit("cleanups", r.cluster.Keys("cleanups")[0], func(o *kubetest.Object) { o.Object["status"] = map[string]any{"phase": string(api.Withdrawn)} })
			return nil
		})
		r.revoke("x")
		pass(500 * time.Millisecond)
		r.wantRecords("Witnessed Withdrawn ")
		r.wantCount(configMaps, 1)
	})
}

func TestANewLeaderFirstTakesBackTheRequestsOfTheOld(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.generated("x", "p=on")
		r.start(kubetest.Policy{Name: "p"})
		r.revoke("x")
		pass(time.Second)
		lift := r.cluster.Fail("delete|update", kubetest.ErrUnavailable)
		r.stop()
		lift()
		r.wantCount(requests, 1)
		r.cluster.Label(accounts, "a/x", "p=on")
		r.start()
		r.wantCount(requests, 0)
		r.wantRecords("Witnessed Withdrawn Wanted")
	})
}

func TestObserveModeWritesOnlyRecords(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.options.Observe = true
		r.generated("revoked", "p=on")
		r.generated("lost", "p=on")
		r.orphans(1)
		writes := r.cluster.Calls("(create|update|patch|delete) (configmaps|updaterequests|serviceaccounts)", func() {
			r.start(kubetest.Policy{Name: "p"})
			r.revoke("revoked")
			r.cluster.Delete(configMaps, "a/p-lost")
			pass(3 * sweepEvery)
			r.approve()
			pass(sweepEvery)
		})
		r.wantRecords("Inferred Held ObserveMode", "Witnessed Held ObserveMode", "Witnessed Held ObserveMode")
		if len(writes) > 0 {
			r.Errorf("it made the calls %q", writes)
		}
	})
}
