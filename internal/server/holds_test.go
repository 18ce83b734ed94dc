package server

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/controllertest"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

const claim = "PersistentVolumeClaim"

func TestWhenAHeldObjectThatGoesIsAnAlarm(t *testing.T) {
	t.Parallel()
	const confirm, delay = "gpol-reaper.io/cleanup: confirm", "gpol-reaper.io/delay: 10m"
	// Each gets the function that deletes the object.
	watching := func(_ *rig, remove func()) { remove() }
	outage := func(before func(r *rig)) func(*rig, func()) {
		return func(r *rig, remove func()) {
			r.stop()
			before(r)
			remove()
			r.start()
		}
	}
	nothing := func(*rig) {}
	for name, test := range map[string]struct {
		kind, annotations string
		lose              func(r *rig, remove func())
		want              api.Reason
	}{
		"in an outage":                 {"ConfigMap", confirm, outage(nothing), api.ConfirmRequired},
		"in an outage, within a delay": {"ConfigMap", delay, outage(nothing), api.Delayed},
		"in an outage, protected":      {claim, "", outage(nothing), api.ProtectedKind},
		"by hand":                      {"ConfigMap", confirm, watching, ""},
		"by hand, protected":           {claim, "", watching, api.ProtectedKind},
		"while Kyverno has a request": {"ConfigMap", confirm, func(r *rig, remove func()) {
			defer controllertest.Request(r.cluster, controllertest.HourlyPass, r.cluster.Get(accounts, "a/x"))()
			remove()
		}, api.ConfirmRequired},
		"approved":       {claim, "", outage((*rig).approve), ""},
		"the delay over": {"ConfigMap", delay, outage(func(*rig) { pass(10 * time.Minute) }), ""},
		"with its namespace": {claim, "", outage(func(r *rig) {
			r.cluster.Delete(accounts, "a/x")
			r.cluster.Delete("namespaces", "a")
		}), ""},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.options.HoldKinds = []schema.GroupKind{{Kind: claim}}
				o := r.cluster.Apply(controllertest.Downstream(test.kind, r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/x", "p=on"))))
				r.start(kubetest.Policy{Name: "p", Kind: test.kind, Annotations: test.annotations})
				r.revoke("x")
				pass(time.Minute)
				if all := r.server.records.All(); len(all) != 1 || all[0].Status.Phase != api.Held {
					r.Fatalf("the records are %+v", all)
				}
				test.lose(r, func() { r.cluster.Delete(controllertest.Locate(o)) })
				pass(time.Minute)
				if test.want == "" {
					r.wantRecords("Witnessed Done ")
					return
				}
				r.wantRecords("Witnessed Done HoldLost")
				c := r.server.records.All()[0]
				if lost := c.LostHolds(time.Now()); len(lost) != 1 || lost[0].LostHold.Reason != test.want || !strings.Contains(c.Status.Message, "it was deleted although") {
					r.Errorf("it says %q, and the lost holds are %+v", c.Status.Message, lost)
				}
			})
		})
	}
}

func TestALostMatchWithoutAdmissionIsHeldOnlyIfNothingWouldGenerateAgain(t *testing.T) {
	t.Parallel()
	for evaluation, want := range map[string]string{
		"admission: {enabled: false}, generateExisting: {enabled: true}": "Witnessed Done TriggerUnmatched",
		"admission: {enabled: false}":                                    "Witnessed Held NoUpdateRule",
	} {
		t.Run(evaluation, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.generated("x", "p=on")
				r.kyverno(r.obediently)
				r.start(kubetest.Policy{Name: "p", Evaluation: evaluation})
				r.revoke("x")
				pass(10 * time.Second)
				r.wantRecords(want)
			})
		})
	}
}
