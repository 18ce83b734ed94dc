package server

import (
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/gpol-reaper/gpol-reaper/internal/controller/controllertest"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func TestASlowLookupDoesNotOpenAHold(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		o := r.generated("x", "p=on")
		r.start(kubetest.Policy{Name: "p", Condition: lookup, Annotations: "gpol-reaper.io/cleanup: confirm"})
		r.cluster.Label("secrets", "a/switch", "state=off")
		pass(3 * sweepEvery)
		defer r.cluster.Delay("get secrets", 2700*time.Millisecond)()
		r.wantResult(admissionv1.Delete, o, controllertest.Refused)
	})
}

func TestAnObjectThatNamesNoPolicyRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.start(kubetest.Policy{Name: "p"})
		pass(2 * time.Minute)
		fake := kubetest.Downstream("a/fake", "nosuch", r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/x")))
		fake.SetAnnotations(map[string]string{"gpol-reaper.io/cleanup": "off"})
		r.cluster.Apply(fake)
		pass(5 * time.Second)
		r.cluster.Delete(configMaps, "a/fake")
		pass(3 * time.Minute)
		r.wantRecords("Witnessed Kept CleanupOff", "Inferred Done ")
	})
}
