package faults

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const (
	refusedDeletions   = `gpol_reaper_gate_reviews_total{operation="DELETE",result="refused"}`
	refusedRecreations = `gpol_reaper_gate_reviews_total{operation="CREATE",result="refused"}`
	failedOpen         = `gpol_reaper_gate_reviews_total{operation="DELETE",result="failed-open"}`
)

// createOnly is a policy under which Kyverno deletes on every update of a trigger.
func (r *rig) createOnly(name string) scene.Policy {
	p := r.configMaps(name)
	p.Operations, p.Conditions = "CREATE", []string{r.OptIn()}
	return p
}

// replaced waits until an object is gone, or back under another UID.
func (r *rig) replaced(ref scene.Ref) {
	r.Helper()
	r.until(ref.String()+" is deleted", func() bool {
		o := r.Get(ref)
		return o == nil || o.GetUID() != ref.UID
	})
}

// deleteCalls is how often the API server, by its own count, has asked the gate about a DELETE.
func (r *rig) deleteCalls() (calls string) {
	r.Helper()
	text, err := r.Kube.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(r.Context())
	r.Must(err)
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "apiserver_admission_webhook_request_total") && strings.Contains(line, "gate.gpol-reaper.io") && strings.Contains(line, "DELETE") {
			calls += line
		}
	}
	return calls
}

func onlyKyverno(r *rig) {
	policy := r.configMaps(r.ID)
	policy.Cleanup = "confirm"
	r.Policy(policy)
	triggers, _ := r.triggers(2), r.start()
	r.Gated(r.DownstreamOf(triggers[0]))
	before := r.deleteCalls()
	for i, user := range []string{"alice", "system:serviceaccount:kube-system:namespace-controller"} {
		r.release(triggers[i])
		_, _, err := r.Kubectl(r.Context(), "--as", user, "--as-group=system:masters", "--wait=false", "-n", r.namespace.Name, "delete", "configmap", r.DownstreamOf(triggers[i]).Name)
		r.Must(err)
	}
	if after := r.deleteCalls(); before == "" || after != before {
		r.Errorf("the API server's calls of the gate went from\n%s to\n%s", before, after)
	}
}

// failsOpen has Kyverno delete a wanted object past a gate that cannot answer. Repair brings each back.
func failsOpen(r *rig) {
	r.Policy(r.createOnly(r.ID))
	triggers, p := r.triggers(4), r.start()
	passes := func(trigger scene.Ref) {
		r.Helper()
		r.release(trigger)
		object := r.Generated(r.DownstreamOf(trigger))
		r.Label(trigger, "unrelated=yes")
		r.replaced(object)
	}
	r.Gated(r.DownstreamOf(triggers[0]))

	r.Log("its reads hang")
	mend := p.api.Before(func(request proxy.Request) proxy.Fault {
		if request.Is("get", "serviceaccounts") {
			return proxy.Hang
		}
		return nil
	})
	passes(triggers[0])
	mend()
	r.until("it has counted failing open", func() bool { return p.metric(failedOpen) > 0 })

	r.Log("the whole process hangs")
	r.Must(syscall.Kill(p.PID(), syscall.SIGSTOP))
	passes(triggers[1])
	r.Must(syscall.Kill(p.PID(), syscall.SIGCONT))

	r.Log("it cannot be reached")
	r.Must(r.RefuseWebhook(true))
	passes(triggers[2])
	r.Must(r.RefuseWebhook(false))
	r.expectRest()

	r.Log("it only observes")
	r.Must(p.Stop())
	observer := r.start("--mode=observe")
	passes(triggers[3])
	r.Record(triggers[3], api.Held, api.ObserveMode)
	r.Must(observer.Stop())
	p.restart()
}

func replicasAnswerAlike(r *rig) {
	policy := r.createOnly(r.ID)
	policy.Delay = "1h"
	r.Policy(policy)
	triggers, first, second := r.triggers(3), r.start(), r.start()
	wanted, delayed, approved := triggers[0], triggers[1], triggers[2]
	r.Gated(r.DownstreamOf(wanted))

	// The API server keeps its connection, so it is cut until Kyverno has been refused by each.
	before := []float64{first.metric(refusedDeletions), second.metric(refusedDeletions)}
	for round := 0; first.metric(refusedDeletions) == before[0] || second.metric(refusedDeletions) == before[1]; round++ {
		r.Must(errors.Join(r.RefuseWebhook(true), r.RefuseWebhook(false)))
		r.Gated(r.DownstreamOf(wanted))
		refused := func() float64 { return first.metric(refusedDeletions) + second.metric(refusedDeletions) }
		earlier := refused()
		r.Label(wanted, fmt.Sprint("round=", round))
		r.until("Kyverno is refused, and that is on record", func() bool { return refused() > earlier && len(r.cleanups()) > 0 })
		if round == 20 {
			r.Fatal("one replica is never asked")
		}
	}

	r.optOut(delayed, approved)
	r.held[delayed.Name] = true
	r.Record(delayed, api.Held, api.Delayed)
	record := r.Record(approved, api.Held, api.Delayed)
	var answered atomic.Bool
	defer answered.Store(true)
	// With their watches behind, both can only know of the approval from the API server.
	for _, p := range r.replicas {
		defer p.api.Lag("cleanups")()
		p.api.Before(func(request proxy.Request) proxy.Fault {
			// The leader's own write would teach it.
			if request.Is("update", "cleanups/status") && !answered.Load() {
				return proxy.Status(http.StatusServiceUnavailable)
			}
			return nil
		})
	}
	object := r.Get(r.DownstreamOf(approved))
	r.approve(record, object.GetUID())
	for trigger, want := range map[scene.Ref]bool{wanted: false, delayed: false, approved: true} {
		for _, p := range r.replicas {
			review := r.forgeAtTheGate(admissionv1.Delete, r.Get(r.DownstreamOf(trigger)))
			review.DryRun = new(true)
			if answer, err := p.post("/gate", review); err != nil || answer.Allowed != want {
				r.Errorf("%s on %s: got %v and %v, want allowed=%t", p.WebhookURL, trigger, answer, err, want)
			}
		}
	}
}

// notOn118 shows that 1.18, which deletes in order to update, still can.
func notOn118(r *rig) {
	policy := r.configMaps(r.ID)
	policy.Cleanup = "confirm"
	policy.Generate = "generator.Apply(object.metadata.namespace, [" + scene.Object("v1", "ConfigMap", "'"+r.ID+"-' + object.metadata.name",
		"'data': dyn({'size': object.metadata.labels[?'size'].orValue('')})") + "])"
	r.Policy(policy)
	trigger, p := r.triggers(1)[0], r.start()
	p.sweepTwice()
	r.release(trigger)
	before := r.Generated(r.DownstreamOf(trigger))
	r.Label(trigger, "size=large")
	r.replaced(before)
	r.until("it has the new data", func() bool {
		o := r.Get(before)
		return o != nil && strings.Contains(fmt.Sprint(o.Object["data"]), "large")
	})
	if calls := r.deleteCalls(); calls != "" {
		r.Errorf("the gate was asked about deletions:\n%s", calls)
	}
}
