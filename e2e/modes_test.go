package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// runModes runs the scenarios that need other flags, one after the other.
func (st *stage) runModes(t *testing.T) {
	st.restart(t)
	// A's claim and ConfigMap are held. In observe mode A is updated, and B leaves; then gpol-reaper stops. Right end: A's untouched,
	// and B's ConfigMap deleted by Kyverno; then A's claim untouched.
	st.play(t, scenario{"enforce-then-observe", func(p *play) {
		p.needsDeletionGate()
		policy := optIn(p)
		policy.Cleanup = "confirm"
		a, plain, volume := p.volume(policy)
		b := p.Namespace("b", p.On())
		fresh := p.generated(p.DownstreamOf(b))
		p.Label(a, p.Off())
		p.Record(a, api.Held, api.ConfirmRequired)
		// The gate fails open for the ConfigMap, so Kyverno must not ask during the restart.
		p.deletionRefused(a, plain)
		p.Must(p.Drain(p.Context()))
		resume := p.PauseBackground()
		st.restart(t, "--mode=observe")
		resume()
		p.Label(a, "unrelated=yes")
		p.Label(b, p.Off())
		p.Expect(scene.End{Gone: refs(fresh), Untouched: refs(plain, volume)})
		p.Must(st.reaper.Stop())
		p.Label(a, "unrelated=again")
		p.Must(p.Drain(p.Context()))
		p.Must(st.reaper.Start(p.Context()))
		p.Expect(scene.End{Untouched: refs(volume)})
	}}, nil, nil)

	st.play(t, scenario{"observe-then-enforce", func(p *play) {
		st.restart(t, "--mode=observe")
		w := p.pair(optInByKey(p))
		p.Label(w.a, p.Off())
		p.Record(w.a, api.Held, api.ObserveMode)
		p.Expect(scene.End{Untouched: refs(w.ofA, w.ofB)})
		p.noCleanupRequest()

		// The record carries the witness across the restart.
		st.restart(t, "--history-max-count=3")
		p.Expect(scene.End{Gone: refs(w.ofA), Untouched: refs(w.ofB)})
		p.Eventually(func() string {
			var all api.CleanupList
			p.Must(p.Client.List(p.Context(), &all, client.InNamespace(cluster.Namespace)))
			// The budget counts the inferred ones, and a keep lasts as long as its object.
			expirable := slices.DeleteFunc(all.Items, func(c api.Cleanup) bool {
				return !c.Finished() || c.Spec.Evidence == api.Inferred || c.Spec.Reason == api.KeepRequested
			})
			if len(expirable) > 3 {
				return fmt.Sprintf("%d finished Cleanups are left, want 3", len(expirable))
			}
			return ""
		})
	}}, nil, nil)

	st.play(t, scenario{"mutating-webhook", func(p *play) {
		p.Must(st.reaper.Stop())
		p.Must(p.InstallReaper(p.Context(), "webhook.type=mutating"))
		st.start(t)
		validating, err := p.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().List(p.Context(), metav1.ListOptions{FieldSelector: "metadata.name=gpol-reaper"})
		if p.Must(err); len(validating.Items) > 0 {
			p.Error("the validating webhook is still registered")
		}
		w := p.pair(optInByKey(p))
		// Someone empties the rules, and the server puts them back.
		p.kubectl("patch", "mutatingwebhookconfiguration", "gpol-reaper", "--type=json", "-p", `[{"op": "remove", "path": "/webhooks/0/rules"}]`)
		p.warned(w.a)
		p.Expect(scene.End{Gone: refs(w.ofA), Untouched: refs(w.ofB)})
	}}, nil, nil)

	st.play(t, scenario{"registers-itself", func(p *play) {
		if p.Attached {
			p.Skip("skipped: it runs the server outside the cluster")
		}
		st.restart(t, "--webhook-preinstalled=false", "--webhook-type=validating", "--webhook-url="+p.ServiceURL(), "--kubeconfig="+p.Kubeconfig)
		p.warned(p.pair(optInByKey(p)).a)
		if left := p.kubectl("get", "mutatingwebhookconfiguration", "gpol-reaper", "--ignore-not-found"); left != "" {
			p.Errorf("the mutating webhook is still registered: %s", left)
		}
		const first = `Ignore NoneOnDryRun 2 {} a-policy-reads-the-change[{"apiGroups":[""],"apiVersions":["v1"],"operations":["UPDATE"],"resources":["namespaces"],"scope":"*"}]`
		gate := p.ServiceURL() + `/gate Ignore NoneOnDryRun Equivalent 3 {} {"matchExpressions":[{"key":"generate.kyverno.io/policy-name","operator":"Exists"}]} ` +
			`request.userInfo.username == "system:serviceaccount:kyverno:kyverno-background-controller"`
		entries := "annotations=Ignore approvals=Ignore gate=Ignore transitions=Ignore"
		if p.gatesDeletion() {
			entries = "annotations=Ignore approvals=Ignore gate=Ignore holds=Fail transitions=Ignore unlabelled=Fail"
		}
		listed := strings.Fields(p.kubectl("get", "validatingwebhookconfiguration", "gpol-reaper", "-o", "jsonpath={range .webhooks[*]}{.name}={.failurePolicy} {end}"))
		if slices.Sort(listed); strings.ReplaceAll(strings.Join(listed, " "), ".gpol-reaper.io", "") != entries {
			p.Errorf("got the entries %s, want %s", listed, entries)
		}
		for fields, want := range map[string]string{
			"{range .webhooks[0]}{.failurePolicy} {.sideEffects} {.timeoutSeconds} {.objectSelector} {.matchConditions[*].name}{.rules}{end}": first,
			"{range .webhooks[?(@.name=='gate.gpol-reaper.io')]}{.clientConfig.url} {.failurePolicy} {.sideEffects} {.matchPolicy} {.timeoutSeconds} {.namespaceSelector} " +
				"{.objectSelector} {.matchConditions[*].expression}{end}": gate,
		} {
			if got := p.kubectl("get", "validatingwebhookconfiguration", "gpol-reaper", "-o", "jsonpath="+fields); got != want {
				p.Errorf("got %s, want %s", got, want)
			}
		}
	}}, nil, nil)

	// Last, since its namespaces and Kyverno's queue would slow down every later scenario.
	if only.MatchString(burstOfVolumes.name) {
		must(t, st.reaper.Stop())
		// Helm would not take over the one that the server registered by itself.
		must(t, client.IgnoreNotFound(st.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(t.Context(), "gpol-reaper", metav1.DeleteOptions{})))
		must(t, st.InstallReaper(t.Context()))
		st.start(t)
		st.play(t, burstOfVolumes, nil, nil)
	}
}
