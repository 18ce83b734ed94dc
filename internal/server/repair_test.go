package server

import (
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpol-reaper/gpol-reaper/internal/controller/controllertest"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func TestAWantedObjectThatVanishesIsRepaired(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.generated("x", "p=on")
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"})
		r.cluster.Delete(configMaps, "a/p-x")
		pass(time.Second)
		r.wantRecords()
		pass(5 * time.Second)
		r.wantRecords("Witnessed Done Restored")
		r.wantCount(configMaps, 1)
		if got := r.server.records.All()[0].Status.Message; !strings.HasPrefix(got, "restored 1 of 1") {
			r.Errorf("the record says %q", got)
		}
	})
}

func TestARepairIsRefusedWhereKyvernosEvaluationWouldDiffer(t *testing.T) {
	t.Parallel()
	for name, p := range map[string]kubetest.Policy{
		"in the namespace": {Into: "request.namespace", Names: "'p-x'"},
		"in the match":     {Into: "'a'", Names: "'p-x'", Condition: "has(request.namespace)"},
		"in the data":      {Into: "'a'", Names: "'p-x'", Data: "{'by': request.userInfo.?username.orValue('')}"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				// For a Namespace, a request of ours lacks more than its user.
				p.Name, p.Resource = "p", "namespaces"
				r.cluster.Apply(kubetest.Downstream("a/p-x", "p", r.cluster.Label("namespaces", "a", "p=on")))
				r.start(p)
				r.cluster.Delete(configMaps, "a/p-x")
				if sent := r.cluster.Calls("create "+requests, func() { pass(3 * sweepEvery) }); len(sent) > 0 {
					r.Errorf("%d requests were written", len(sent))
				}
				r.wantRecords("Witnessed Failed Unrepairable")
			})
		})
	}
}

func TestBefore119ARepairThatBringsNothingBackIsNotTriedAgain(t *testing.T) {
	t.Parallel()
	for release, once := range map[string]bool{"1.18.2": true, "1.19.1": false} {
		t.Run(release, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.options.KyvernoOverrides.Version = version.MustParseSemantic(release)
				r.generated("x", "p=on")
				r.kyverno(func(string, bool) {})
				r.start(kubetest.Policy{Name: "p"})
				r.cluster.Delete(configMaps, "a/p-x")
				if sent := r.cluster.Calls("create "+requests, func() { pass(3 * sweepEvery) }); len(sent) == 0 || (len(sent) == 1) != once {
					r.Errorf("%d requests were written", len(sent))
				}
				r.wantRecords("Witnessed Failed Unrepairable")
			})
		})
	}
}

func TestARepairGivesWayToKyvernosOwnRequests(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		o := r.generated("x", "p=on")
		r.start(kubetest.Policy{Name: "p"})
		r.cluster.Apply(kubetest.Parse("{kind: UpdateRequest, metadata: {namespace: kyverno, name: theirs}, spec: {requestType: cel-generate, policy: p}}"))
		r.cluster.Delete(configMaps, "a/p-x")
		pass(10 * time.Second)
		r.wantRecords("Witnessed Pending Missing")
		r.wantCount(requests, 1)
		r.cluster.Apply(o)
		r.cluster.End("kyverno/theirs", "Completed")
		pass(time.Second)
		r.wantRecords("Witnessed Done Restored")
		if got := r.server.records.All()[0].Status.Message; !strings.HasPrefix(got, "sent no request") || !strings.Contains(got, "Kyverno generated it again") || !r.server.records.All()[0].CameBackUnasked() {
			r.Errorf("the record claims what Kyverno did by itself: %q", got)
		}
	})
}

func TestARepairWhoseReadsKeepFailingSaysSo(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.generated("x", "p=on")
		r.start(kubetest.Policy{Name: "p"})
		r.cluster.Before("create cleanups", func() error { r.cluster.Fail("get "+accounts, kubetest.ErrUnavailable); return nil })
		r.cluster.Delete(configMaps, "a/p-x")
		pass(time.Minute)
		r.wantRecords("Witnessed Failed ReadFailed")
	})
}

func TestASharedObjectThatTheGateSavedIsRepairedIfItGoesWhileWeAreDown(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		shared, p := r.generated("x", "p=on"), kubetest.Policy{Name: "p", Names: "'p-x'"}
		sharer := r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/y", "p=on"))
		r.kyverno(func(string, bool) { r.cluster.Apply(kubetest.Downstream("a/p-x", "p", sharer)) })
		r.start(p)
		r.cluster.Apply(kubetest.Parse(`{kind: UpdateRequest, metadata: {namespace: kyverno, name: theirs},
  spec: {requestType: cel-generate, policy: p, ruleContext: [{synchronize: true, trigger: {uid: %s}}]}}`, r.cluster.Get(accounts, "a/x").GetUID()))
		r.revoke("x")
		pass(time.Second)
		r.wantResult(admissionv1.Delete, shared, controllertest.Refused)
		r.cluster.Delete(requests, "kyverno/theirs")
		pass(sweepEvery)

		r.stop()
		if sent := r.cluster.Calls("create "+requests, func() { r.start(); pass(sweepEvery) }); len(sent) > 0 {
			r.Errorf("%d requests were written while it was there", len(sent))
		}
		r.stop()
		r.cluster.Delete(configMaps, "a/p-x")
		r.start()
		pass(sweepEvery)
		r.wantCount(configMaps, 1)
	})
}
