package server

import (
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/gpol-reaper/gpol-reaper/internal/controller/controllertest"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

// wantResult asks the gate as the API server would for a request of Kyverno's.
func (r *rig) wantResult(operation admissionv1.Operation, o *kubetest.Object, want controllertest.Result) {
	r.Helper()
	controllertest.WantResult(r.T, r.server.gate, controllertest.Review(r.T, operation, o), want)
}

func TestTheGateRefusesToDeleteWhatIsWantedAndFailsOpen(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		wanted, orphan := r.generated("x", "p=on"), r.generated("y")
		r.follow(kubetest.Policy{Name: "p"})
		r.wantResult(admissionv1.Delete, wanted, controllertest.Refused)
		r.wantResult(admissionv1.Delete, orphan, controllertest.Allowed)
		r.cluster.Fail("get "+accounts, kubetest.ErrUnavailable)
		r.wantResult(admissionv1.Delete, wanted, controllertest.FailedOpen)
	})
}

func TestTheGateRefusesToPutAnOrphanBackUntilItIsWanted(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		o := r.generated("x", "p=on")
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"})
		r.revoke("x")
		pass(time.Second)
		r.wantCount(configMaps, 0)
		r.wantResult(admissionv1.Create, o, controllertest.Refused)
		r.cluster.Label(accounts, "a/x", "p=on")
		r.wantResult(admissionv1.Create, o, controllertest.Allowed)
	})
}

func TestARefusalIsNotPutDownToAnEarlierRequest(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		o := r.generated("x", "p=on")
		r.start(kubetest.Policy{Name: "p", Annotations: "gpol-reaper.io/delay: 1h"})
		request := func(name string) {
			trigger := r.cluster.Get(accounts, "a/x")
			r.cluster.Apply(kubetest.Parse(`{kind: UpdateRequest, metadata: {namespace: kyverno, name: %s}, spec: {requestType: cel-generate, policy: p,
  ruleContext: [{synchronize: true, trigger: {uid: %s}}],
  context: {admissionRequestInfo: {admissionRequest: {operation: UPDATE, oldObject: {metadata: {resourceVersion: %q}}}}}}}`, name, trigger.GetUID(), trigger.GetResourceVersion()))
			r.cluster.End("kyverno/"+name, "Completed")
		}
		request("earlier")
		r.cluster.Label(accounts, "a/x", "unrelated=yes")
		pass(time.Second)

		catchUp := r.cluster.Lag(requests)
		request("revoking")
		r.wantResult(admissionv1.Delete, o, controllertest.Refused)
		r.revoke("x")
		pass(200 * time.Millisecond)
		catchUp()
		pass(5 * time.Second)
		if r.wantRecords("Witnessed Held Delayed"); !r.server.records.All()[0].RefusedDeletion(o.GetUID()) {
			r.Error("the Cleanup of the revocation does not have the refusal")
		}
	})
}
