package registration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apply "k8s.io/client-go/applyconfigurations/admissionregistration/v1"

	"github.com/gpol-reaper/gpol-reaper/webhook"
)

func onConfigMaps() *webhook.GateScope {
	return &webhook.GateScope{
		User: kyvernoUser, Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create, admissionregistrationv1.Delete},
		Resources: []schema.GroupVersionResource{{Version: "v1", Resource: "configmaps"}},
	}
}

func TestOnlyKyvernoReachesTheGate(t *testing.T) {
	for name, mutating := range map[string]bool{"validating": false, "mutating": true} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			url, caBundle := s.echo()
			s.must(webhook.Registration{URL: url, Mutating: mutating, Gate: onConfigMaps()}.Apply(t.Context(), s.Kube.AdmissionregistrationV1(), nil, caBundle))
			path := filepath.Join(t.TempDir(), "downstream.yaml")
			s.must(os.WriteFile(path, []byte(`{apiVersion: v1, kind: ConfigMap, metadata: {name: `+name+`, namespace: default, labels: {generate.kyverno.io/policy-name: p}}}`), 0o600))
			as := "--as=" + kyvernoUser

			s.reaches("/gate", "create", "-f", path, "--validate=false", as)
			s.reaches("", "create", "configmap", "unlabelled", as)
			_, _, err := s.Kubectl(t.Context(), "create", "-f", path, "--validate=false", as)
			s.must(err)
			s.reaches("/gate", "delete", "-f", path, as)
			s.reaches("", "delete", "-f", path)
		})
	}
}

func TestGateEntryStaysValid(t *testing.T) {
	s := newSite(t)
	register := func(gate *webhook.GateScope) *admissionregistrationv1.ValidatingWebhookConfiguration {
		t.Helper()
		s.must(webhook.Registration{URL: "https://127.0.0.1:1", Gate: gate}.Apply(t.Context(), s.Kube.AdmissionregistrationV1(), nil, nil))
		return s.configuration()
	}
	off := &webhook.GateScope{User: kyvernoUser}
	if hooks := register(off).Webhooks; len(hooks) != 1 {
		t.Fatalf("with nothing to gate, there are %d entries", len(hooks))
	}
	register(onConfigMaps())

	// As cert-manager's injector does.
	injected := apply.ValidatingWebhookConfiguration(webhook.ConfigurationName)
	for _, hook := range s.configuration().Webhooks {
		injected.WithWebhooks(apply.ValidatingWebhook().WithName(hook.Name).WithClientConfig(apply.WebhookClientConfig().WithCABundle('c', 'a')))
	}
	before, err := s.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Apply(t.Context(), injected, metav1.ApplyOptions{FieldManager: "injector", Force: true})
	s.must(err)
	// The last release applies the first entry alone.
	for _, gate := range []*webhook.GateScope{onConfigMaps(), nil} {
		if after := register(gate); after.Generation != before.Generation {
			t.Errorf("the entries were rewritten: %+v", after.Webhooks)
		}
	}
	if hooks := register(off).Webhooks; len(hooks) != 2 || len(hooks[1].Rules) > 0 || string(hooks[1].ClientConfig.CABundle) != "ca" {
		t.Errorf("want the gate's entry without rules, got %+v", hooks)
	}
}

func TestAGuessedAccountDoesNotReplaceTheRegisteredOne(t *testing.T) {
	s := newSite(t)
	for _, user := range []string{kyvernoUser, "guessed"} {
		gate := onConfigMaps()
		gate.User, gate.RetainUser = user, true
		gate.Holds.Resources = []schema.GroupVersionResource{{Version: "v1", Resource: "persistentvolumeclaims"}}
		s.must(webhook.Registration{URL: "https://127.0.0.1:1", Gate: gate}.Apply(t.Context(), s.Kube.AdmissionregistrationV1(), nil, nil))
	}
	hooks := s.configuration().Webhooks
	if len(hooks) != 3 {
		t.Fatalf("there are %d entries", len(hooks))
	}
	for _, hook := range hooks[1:] {
		if condition := hook.MatchConditions[0].Expression; !strings.Contains(condition, kyvernoUser) {
			t.Errorf("%s has the condition %s", hook.Name, condition)
		}
	}
}

func TestRetainedDeletesFailClosedOnlyWhereAnEarlierReleaseGatedThem(t *testing.T) {
	s := newSite(t)
	register := func(gate *webhook.GateScope) []admissionregistrationv1.ValidatingWebhook {
		s.must(webhook.Registration{URL: "https://127.0.0.1:1", Gate: gate}.Apply(t.Context(), s.Kube.AdmissionregistrationV1(), nil, nil))
		return s.configuration().Webhooks[1:]
	}
	observing := &webhook.GateScope{User: kyvernoUser, RetainDeletes: true, Holds: webhook.ClosedScope{
		Retain: true, Resources: []schema.GroupVersionResource{{Version: "v1", Resource: "configmaps"}, {Version: "v1", Resource: "namespaces"}},
	}}
	if hooks := register(observing); len(hooks) > 0 {
		t.Fatalf("a fresh install has the entries %+v", hooks)
	}
	register(onConfigMaps())
	for range 2 {
		var rules []string
		for _, hook := range register(observing) {
			for _, rule := range hook.Rules {
				rules = append(rules, fmt.Sprint(*hook.FailurePolicy, rule.Operations, rule.Resources))
			}
		}
		if want := "Fail[DELETE] [configmaps]"; strings.Join(rules, ", ") != want {
			t.Errorf("got %q, want %s", rules, want)
		}
	}
}
