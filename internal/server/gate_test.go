package server

import (
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

// wantRefused asks the gate as the API server would for a request of Kyverno's.
func (r *rig) wantRefused(operation admissionv1.Operation, o *kubetest.Object, want bool) {
	r.Helper()
	raw, err := o.MarshalJSON()
	if err != nil {
		r.Fatal(err)
	}
	refusal := r.server.gate.Review(r.Context(), &admissionv1.AdmissionRequest{
		Operation: operation, Kind: metav1.GroupVersionKind(o.GroupVersionKind()), UserInfo: authenticationv1.UserInfo{Username: "system:serviceaccount:kyverno:background"},
		Object: runtime.RawExtension{Raw: raw}, OldObject: runtime.RawExtension{Raw: raw},
	})
	if (refusal != "") != want {
		r.Errorf("a %s of %s gets the refusal %q", operation, o.GetName(), refusal)
	}
}

func TestTheGateRefusesToDeleteWhatIsWantedAndFailsOpen(t *testing.T) {
	inBubble(t, func(r *rig) {
		wanted, orphan := r.generated("x", "p=on"), r.generated("y")
		r.follow(kubetest.Policy{Name: "p"})
		r.wantRefused(admissionv1.Delete, wanted, true)
		r.wantRefused(admissionv1.Delete, orphan, false)
		r.cluster.Fail("get "+accounts, kubetest.ErrUnavailable)
		r.wantRefused(admissionv1.Delete, wanted, false)
	})
}

func TestTheGateRefusesToPutAnOrphanBackUntilItIsWanted(t *testing.T) {
	inBubble(t, func(r *rig) {
		o := r.generated("x", "p=on")
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"})
		r.revoke("x")
		pass(time.Second)
		r.wantCount(configMaps, 0)
		r.wantRefused(admissionv1.Create, o, true)
		r.cluster.Label(accounts, "a/x", "p=on")
		r.wantRefused(admissionv1.Create, o, false)
	})
}
