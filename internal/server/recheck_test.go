package server

import (
	"fmt"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/controllertest"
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

// switchOn is a change that the watch of what is looked up has yet to show.
func (r *rig) switchOn() {
	r.cluster.Lag("secrets")
	r.cluster.Label("secrets", "a/switch", "state=on")
}

func TestAnObjectThatALookupHasJustGivenToAnotherTriggerStays(t *testing.T) {
	t.Parallel()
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

func TestASharedObjectWhoseTriggerLostAKeyGoesOnlyIfAWatchSeesTheSharerLeave(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		resource, key, label, record string
		left                         int
	}{
		"by its label": {accounts, "a/heir0", "q", "Witnessed Done TriggerUnmatched", 0},
		"by a lookup":  {"secrets", "a/switch", "state=off", "Inferred Held MissingKey", 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.generated("x", "p=on")
				r.withHeirs(1)
				r.cluster.Label("secrets", "a/switch", "state=on")
				r.kyverno(r.obediently)
				r.start(kubetest.Policy{Name: "p", Condition: "object.metadata.labels['p'] == 'on'"}, heirs)
				r.revoke("x")
				pass(3 * sweepEvery)
				r.wantCount(configMaps, 1)
				r.cluster.Label(c.resource, c.key, c.label)
				pass(3 * sweepEvery)
				r.wantRecords(c.record)
				r.wantCount(configMaps, c.left)
			})
		})
	}
}

func TestAnApprovalDoesNotRestOnOldLookups(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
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

func TestAnApprovalThatIsWithdrawnDuringSlowLookupsReleasesNothing(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.options.HoldKinds = []schema.GroupKind{{Kind: "ConfigMap"}}
		r.generated("x", "p=on")
		r.withHeirs(1)
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"}, heirs)
		r.revoke("x")
		pass(5 * time.Second)
		r.cluster.Delay("get secrets", 4*time.Second)
		r.approve()
		pass(time.Second)
		if err := r.server.records.Amend(r.Context(), r.server.records.All()[0].Name, func(c *api.Cleanup) { c.Spec.Approved = nil }); err != nil {
			r.Fatal(err)
		}
		pass(10 * time.Second)
		r.wantRecords("Witnessed Held ProtectedKind")
		r.wantCount(configMaps, 1)
	})
}

func TestADelayStartsAgainForAnObjectThatWasWantedDuringSlowLookups(t *testing.T) {
	t.Parallel()
	for name, labels := range map[string][2]string{"its match": {"p=on", "p"}, "its set": {"name=x", "name=y"}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.options.Delay, r.options.SweepInterval = time.Minute, time.Hour
				r.cluster.Apply(kubetest.Downstream("a/p-y", "p", r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/x", "p=on", "name=x"))))
				r.cluster.Apply(kubetest.Downstream("a/p-x", "p", r.cluster.Get(accounts, "a/x")))
				r.withHeirs(1)
				r.kyverno(r.obediently)
				r.start(kubetest.Policy{Name: "p", Names: "'p-y'; 'p-' + object.metadata.labels.name"}, heirs)
				r.cluster.Delay("get secrets", 4*time.Second)
				for i, wait := range []time.Duration{61 * time.Second, time.Second, 50 * time.Second} {
					r.cluster.Label(accounts, "a/x", labels[(i+1)%2])
					pass(wait)
				}
				r.wantCount(configMaps, 2)
				if pass(time.Minute); r.cluster.Get(configMaps, "a/p-x") != nil {
					r.Error("it outlasts the new delay")
				}
			})
		})
	}
}

func TestAnOrphanGoesWhileTheTriggersThatLookUpKeepChanging(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		const n = 100
		r.options.SweepInterval = time.Hour
		r.generated("x", "p=on")
		r.withHeirs(n)
		for i := range n {
			r.cluster.Apply(kubetest.Plain("Secret", fmt.Sprint("a/heir", i)))
		}
		r.kyverno(r.obediently)
		each := heirs
		each.Condition = kubetest.On("q") + " && resource.Get('v1', 'secrets', 'a', object.metadata.name).metadata.name == 'none'"
		r.start(kubetest.Policy{Name: "p"}, each)
		r.cluster.Delay("get secrets", 100*time.Millisecond)
		r.revoke("x")
		for i := range n {
			r.cluster.Delete(accounts, fmt.Sprint("a/heir", i))
			r.cluster.Apply(kubetest.Plain("ServiceAccount", fmt.Sprint("a/heir", i), "q=on"))
			pass(47 * time.Millisecond)
		}
		r.wantCount(configMaps, 0)
	})
}

func TestAnApprovalReleasesAnOrphanWhoseSharersMayNotBeListed(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.generated("x", "p=on")
		r.withHeirs(5)
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"}, heirs)
		r.cluster.Fail("list "+accounts, apierrors.NewForbidden(schema.GroupResource{Resource: accounts}, "", nil))
		r.revoke("x")
		pass(5 * time.Second)
		r.wantRecords("Witnessed Held PossibleSharer")
		r.approve()
		pass(5 * time.Second)
		r.wantCount(configMaps, 0)
	})
}

func TestAnOrphanWaitsWhileTheTriggersThatLookUpCannotBeRead(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
	inBubble(t, func(r *rig) {
		// More than the cleanup has workers.
		const waiting = 70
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
	t.Parallel()
	for slow, want := range map[time.Duration]controllertest.Result{0: controllertest.Refused, 4 * time.Second: controllertest.FailedOpen} {
		inBubble(t, func(r *rig) {
			o := r.generated("x")
			r.withHeirs(1)
			r.follow(kubetest.Policy{Name: "p"}, heirs)
			r.wantResult(admissionv1.Delete, o, controllertest.Allowed)
			r.switchOn()
			r.cluster.Delay("get secrets", slow)
			asked := time.Now()
			r.wantResult(admissionv1.Delete, o, want)
			if took := time.Since(asked); took > 1500*time.Millisecond {
				r.Errorf("the answer took %s on the fake clock", took)
			}
		})
	}
}

func TestTheGateLooksUpAgainWhereItCannotRepeatKyvernosReason(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		o := r.generated("x")
		r.withHeirs(1)
		r.follow(kubetest.Policy{Name: "p", Condition: "request.userInfo.username == 'admin'"}, heirs)
		r.wantResult(admissionv1.Delete, o, controllertest.Allowed)
		r.switchOn()
		r.wantResult(admissionv1.Delete, o, controllertest.Refused)
	})
}
