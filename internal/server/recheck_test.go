package server

import (
	"fmt"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

// heirs wants a/p-x for each trigger with q=on, while the switch is on.
var heirs = kubetest.Policy{Name: "q", Into: "'a'", Names: "'p-x'", Condition: kubetest.On("q") + " && " + lookup}

// withHeirs makes triggers that only the switch keeps from matching that policy.
func (r *rig) withHeirs(n int) {
	for i := range n {
		r.cluster.Apply(kubetest.Plain("ServiceAccount", fmt.Sprint("a/heir", i), "q=on"))
	}
	r.cluster.Label("secrets", "a/switch", "state=off")
}

func (r *rig) switchOn() { r.cluster.Label("secrets", "a/switch", "state=on") }

func TestAnObjectThatALookupHasJustGivenToAnotherTriggerStays(t *testing.T) {
	for _, slow := range []time.Duration{0, 4 * time.Second} {
		t.Run(fmt.Sprint("a lookup takes ", slow), func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.generated("x", "p=on")
				r.withHeirs(1)
				r.kyverno(r.obediently)
				r.start(kubetest.Policy{Name: "p"}, heirs)
				r.switchOn()
				r.cluster.Delay("get secrets", slow)
				r.revoke("x")
				pass(sweepEvery / 2)
				r.wantRecords("Witnessed Withdrawn WantedByOther")
				r.wantCount(configMaps, 1)
			})
		})
	}
}

func TestAnApprovalDoesNotRestOnOldLookups(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.options.HoldKinds = []schema.GroupKind{{Kind: "ConfigMap"}}
		r.generated("x", "p=on")
		r.withHeirs(1)
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"}, heirs)
		r.revoke("x")
		pass(5 * time.Second)
		r.wantRecords("Witnessed Held ProtectedKind")
		r.switchOn()
		r.approve()
		pass(5 * time.Second)
		r.wantRecords("Witnessed Withdrawn WantedByOther")
		r.wantCount(configMaps, 1)
	})
}

func TestATriggerThatReturnsDuringSlowLookupsKeepsItsObject(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.generated("x", "p=on")
		r.withHeirs(1)
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"}, heirs)
		r.cluster.Delay("get secrets", 4*time.Second)
		r.revoke("x")
		pass(time.Second)
		r.cluster.Label(accounts, "a/x", "p=on")
		if sent := r.cluster.Calls("create "+requests, func() { pass(sweepEvery / 2) }); len(sent) > 0 {
			r.Errorf("%d requests were written", len(sent))
		}
		r.wantRecords("Witnessed Withdrawn Wanted")
	})
}

func TestAnOrphanWaitsWhileTheTriggersThatLookUpCannotBeRead(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.generated("x", "p=on")
		r.withHeirs(5)
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"}, heirs)
		lift := r.cluster.Fail("list "+accounts, kubetest.ErrUnavailable)
		r.revoke("x")
		pass(5 * time.Second)
		r.wantRecords("Witnessed Pending IndexNotReady")
		r.wantCount(configMaps, 1)
		lift()
		pass(10 * time.Second)
		r.wantRecords("Witnessed Done TriggerUnmatched")
		r.wantCount(configMaps, 0)
	})
}

func TestManyOrphansThatWaitForSlowLookupsDoNotHoldUpAnother(t *testing.T) {
	inBubble(t, func(r *rig) {
		const waiting = 100
		for i := range waiting {
			r.generated(fmt.Sprint("slow", i), "p=on")
		}
		r.generated("x", "p=on")
		r.withHeirs(1)
		r.kyverno(r.obediently)
		slow := heirs
		slow.Names = "'p-slow' + object.metadata.name"
		r.start(kubetest.Policy{Name: "p"}, slow)
		r.cluster.Delay("get secrets", 8*time.Second)
		for i := range waiting {
			r.revoke(fmt.Sprint("slow", i))
		}
		pass(time.Second / 2)
		r.revoke("x")
		pass(3 * time.Second)
		r.wantCount(configMaps, waiting)
		pass(4 * sweepEvery)
		r.wantCount(configMaps, 0)
	})
}

func TestTheGateLooksUpAgainButDoesNotKeepKyvernoWaiting(t *testing.T) {
	for slow, refused := range map[time.Duration]bool{0: true, 4 * time.Second: false} {
		inBubble(t, func(r *rig) {
			o := r.generated("x")
			r.withHeirs(1)
			r.follow(kubetest.Policy{Name: "p"}, heirs)
			r.wantRefused(admissionv1.Delete, o, false)
			r.switchOn()
			r.cluster.Delay("get secrets", slow)
			asked := time.Now()
			r.wantRefused(admissionv1.Delete, o, refused)
			if took := time.Since(asked); took > 1500*time.Millisecond {
				r.Errorf("the answer took %s on the fake clock", took)
			}
		})
	}
}
