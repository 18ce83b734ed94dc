package server

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/controllertest"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

const anyCall = "get|list|create|update|patch|delete"

// saysRight renders what r.say(…, "right") writes.
var saysRight = kubetest.Policy{Name: "p", Data: "{'says': 'right'}"}

func (r *rig) say(trigger, what string) {
	r.cluster.Edit(configMaps, "a/p-"+trigger, func(o *kubetest.Object) { setField(o, what, "data", "says") })
}

// saying makes the triggers x0, x1 and so on, or edits their downstreams.
func (r *rig) saying(n int, what string) {
	for i := range n {
		name := fmt.Sprint("x", i)
		if r.cluster.Get(accounts, "a/"+name) == nil {
			r.generated(name, "p=on")
		}
		r.say(name, what)
	}
}

func (r *rig) updating(trigger string, _ bool) { r.say(trigger, "right") }

func (r *rig) wantDrifted(want ...api.Reason) {
	r.Helper()
	var got []api.Reason
	for _, f := range r.server.sweeper.Report().Drifted {
		got = append(got, f.Reason)
	}
	if !slices.Equal(got, want) {
		r.Fatalf("the reasons of what has drifted are %q, want %q", got, want)
	}
}

func TestUnexplainedDriftOverTheBudgetIsAllHeldUntilItIsApproved(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		const n = 11
		r.saying(n, "wrong")
		r.kyverno(r.updating)
		r.wantNoRequest(func() { r.start(saysRight); pass(3 * sweepEvery) })
		r.wantRecords(times(n, "Inferred Held OverBudget")...)
		r.approve()
		pass(5 * time.Second)
		r.wantRecords(times(n, "Inferred Done Repaired")...)
		r.wantDrifted()
	})
}

func TestOnlyUnexplainedDriftSpendsTheBudget(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.saying(11, "right")
		r.kyverno(r.updating)
		r.start(saysRight)
		r.saying(11, "wrong")
		pass(5 * time.Second)
		want := times(11, "Witnessed Done Repaired")
		r.wantRecords(want...)

		r.cluster.Expire(configMaps, func() { r.saying(10, "wrong") })
		pass(2 * sweepEvery)
		want = append(want, times(10, "Inferred Done Repaired")...)
		r.wantRecords(want...)

		r.cluster.Expire(configMaps, func() { r.say("x10", "wrong") })
		pass(2 * sweepEvery)
		r.wantRecords(append(want, "Inferred Held OverBudget")...)
	})
}

func TestAControllerThatKeepsChangingAFieldBackIsNotFought(t *testing.T) {
	t.Parallel()
	for _, after := range []time.Duration{0, 10 * time.Second} {
		t.Run(fmt.Sprint("after ", after), func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.saying(1, "right")
				r.kyverno(r.updating)
				r.start(saysRight)
				r.cluster.React(r.Context(), configMaps, func(_, o *kubetest.Object) {
					if textField(o.Object, "data", "says") == "right" {
						time.AfterFunc(after, func() { r.say("x0", "mine") })
					}
				})
				if sent := r.cluster.Calls("create "+requests, func() { r.say("x0", "mine"); pass(5 * time.Minute) }); len(sent) != 6 {
					r.Errorf("%d requests were written, want 6", len(sent))
				}
				r.wantDrifted(api.ChangedBack)
			})
		})
	}
}

func TestRefusedUpdatesCannotEndTheRepairs(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.saying(1, "right")
		r.kyverno(r.updating)
		r.start(saysRight)
		for round := range 12 {
			end := controllertest.Request(r.cluster, admissionv1.Update, r.cluster.Get(accounts, "a/x0"))
			r.say("x0", "what the refused update said")
			end()
			pass(70 * time.Second)
			if says := textField(r.cluster.Get(configMaps, "a/p-x0").Object, "data", "says"); says != "right" {
				r.Fatalf("after %d refused updates, it says %q", round+1, says)
			}
		}
	})
}

func TestDriftThatMayNotBeRepairedIsReportedWithoutARequest(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		set  func(*Options)
		want []api.Reason
	}{
		"Kyverno 1.18": {func(o *Options) { o.KyvernoOverrides.Version = version.MustParseSemantic("1.18.2") }, []api.Reason{api.Unrepairable, api.Unrepairable}},
		"observe mode": {func(o *Options) { o.Observe = true }, []api.Reason{api.ReportOnly, api.ReportOnly}},
		"report":       {func(o *Options) { o.Drift = annotation.DriftReport }, []api.Reason{api.ReportOnly, api.ReportOnly}},
		"off":          {func(o *Options) { o.Drift = annotation.DriftOff }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				c.set(&r.options)
				// One has drifted before the start, and one does while we watch.
				r.saying(2, "right")
				r.say("x0", "wrong")
				r.kyverno(r.updating)
				r.wantNoRequest(func() {
					r.start(saysRight)
					r.say("x1", "wrong")
					pass(2 * sweepEvery)
				})
				r.wantDrifted(c.want...)
			})
		})
	}
}

func TestLookingForDriftCostsNoCallsAtRest(t *testing.T) {
	t.Parallel()
	const n = 11
	calls := func(t *testing.T, mode annotation.Drift, says string, want api.Reason) (made []string) {
		inBubble(t, func(r *rig) {
			r.options.Drift = mode
			r.saying(n, says)
			r.start(saysRight)
			pass(2 * sweepEvery)
			made = r.cluster.Calls(anyCall, func() { pass(4 * sweepEvery) })
			r.wantDrifted(slices.DeleteFunc(slices.Repeat([]api.Reason{want}, n), func(reason api.Reason) bool { return reason == "" })...)
		})
		return slices.DeleteFunc(made, func(call string) bool { return strings.HasPrefix(call, "get leases") })
	}
	off := calls(t, annotation.DriftOff, "wrong", "")
	for name, made := range map[string][]string{
		"right":    calls(t, annotation.DriftRepair, "right", ""),
		"reported": calls(t, annotation.DriftReport, "wrong", api.ReportOnly),
		"held":     calls(t, annotation.DriftRepair, "wrong", api.OverBudget),
	} {
		if len(made) > len(off) {
			t.Errorf("with objects that are %s the calls are %q, and with drift off %q", name, made, off)
		}
	}
}
