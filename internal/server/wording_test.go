package server

import (
	"testing"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

func TestAnApprovedObjectThatAFinalizerHoldsIsBeingDeleted(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		r.generated("x", "p=on")
		r.cluster.Edit(configMaps, "a/p-x", func(o *kubetest.Object) { o.SetFinalizers([]string{"example.com/in-use"}) })
		r.kyverno(r.obediently)
		r.start(confirmed)
		r.revoke("x")
		r.soon("p-x hold ConfirmRequired")
		r.approve()
		pass(time.Minute)
		if found := r.server.Status().Sweep.Orphans; len(found) != 1 || !found[0].Terminating || found[0].Action != "delete" {
			r.Errorf("the orphans are %+v", found)
		}
		r.cluster.Edit(configMaps, "a/p-x", func(o *kubetest.Object) { o.SetFinalizers(nil) })
		pass(10 * time.Second)
		r.wantRecords("Witnessed Done TriggerUnmatched")
		r.says(r.record(api.Done).Status.Downstreams[0].Message, "gpol-reaper deleted it, and it went once its finalizers were removed")
	})
}

func TestWhatGoesAfterOurRequestTimedOutIsNotPutDownToOthers(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		r.generated("x", "p=on")
		r.start(kubetest.Policy{Name: "p"})
		// Kyverno gets to it between our live read and our own delete.
		r.cluster.Before("delete "+configMaps, func() error { r.cluster.Delete(configMaps, "a/p-x"); return nil })
		r.revoke("x")
		pass(time.Minute)
		r.says(r.record(api.Done).Status.Message, "it is not known who removed it: Kyverno may have carried out gpol-reaper's request")
	})
}

func TestWhatWentForARefusedUpdateHasTheTimeAtWhichItWent(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		r.generated("x", "p=on")
		r.start(kubetest.Policy{Name: "p"})
		r.review("x", "ada")
		pass(time.Second)
		r.cluster.Delete(configMaps, "a/p-x")
		went := time.Now()
		pass(20 * time.Second)
		if e := r.record(api.Withdrawn).Status.Downstreams[0]; e.GoneAt == nil || !e.GoneAt.Time.Equal(went) {
			r.Errorf("it went at %s, and the entry is %+v", went, e)
		}
	})
}

func TestObserveModeSaysThatKyvernoStillDeletes(t *testing.T) {
	t.Parallel()
	for want, seen := range map[string]bool{"Kyverno most likely deleted it itself": true, "a user, or Kyverno itself": false} {
		t.Run(want, func(t *testing.T) {
			unswept(t, func(r *rig) {
				r.options.Observe = true
				r.generated("x", "p=on")
				r.start(kubetest.Policy{Name: "p"})
				trigger := r.cluster.Get(accounts, "a/x")
				r.says(r.server.stays(webhook.Nomination{Policy: r.server.Policies.Set().All[0].Policy, Old: trigger}), "Kyverno itself may delete")
				r.revoke("x")
				pass(time.Second)
				if seen {
					r.cluster.Apply(kubetest.Parse(`{kind: UpdateRequest, metadata: {namespace: kyverno, name: theirs},
  spec: {requestType: cel-generate, policy: p, ruleContext: [{deleteDownstream: true, trigger: {uid: %q}}]}}`, trigger.GetUID()))
				}
				r.cluster.Delete(configMaps, "a/p-x")
				pass(time.Minute)
				r.says(r.record(api.Done).Status.Message, want)
			})
		})
	}
}

func TestTheWarningPromisesThatAnObjectStaysOnlyIfTheGateSeesToIt(t *testing.T) {
	t.Parallel()
	for gate, want := range map[string]string{"all": "stays", "off": "Kyverno itself may delete"} {
		unswept(t, func(r *rig) {
			r.options.Gate = gate
			r.generated("x", "p=on")
			r.start(kubetest.Policy{Name: "p", Annotations: "gpol-reaper.io/cleanup: 'off'"})
			r.says(r.server.stays(webhook.Nomination{Policy: r.server.Policies.Set().All[0].Policy, Old: r.cluster.Get(accounts, "a/x")}), want)
		})
	}
}
