package registration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

// Kyverno filters ReplicaSets as it comes, and leaves this policy's Secret when the policy is deleted.
const lasting = `
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: lasting}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {lasting: "on"}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [replicasets]}
  generate:
    - expression: >-
        generator.Apply(object.metadata.name, [{"apiVersion": dyn("v1"), "kind": dyn("Secret"), "metadata": dyn({"name": "lasting"})}])
`

func (s site) startReaper(args ...string) *cluster.Reaper {
	s.Helper()
	reaper, err := s.StartReaper(s.Context(), cluster.ReaperOptions{Args: append(args, "--lease-duration=4s")})
	s.must(err)
	s.Cleanup(reaper.Kill)
	return reaper
}

// registered compares the rules of the first entry and the gate, which want separates with a bar.
func (s site) registered(want string) error {
	var entries []string
	for _, hook := range s.configuration().Webhooks {
		if !strings.HasPrefix(hook.Name, "transitions.") && !strings.HasPrefix(hook.Name, "gate.") {
			continue
		}
		var rules string
		for _, rule := range hook.Rules {
			rules += fmt.Sprint(rule.Operations, rule.Resources)
		}
		entries = append(entries, rules)
	}
	if got := strings.Join(entries, "|"); got != want {
		return fmt.Errorf("the rules are %s, want %s", got, want)
	}
	return nil
}

func TestServerKeepsAKindGated(t *testing.T) {
	s := newSite(t)
	s.must(s.Apply(t.Context(), lasting))
	s.must(s.WaitPolicy(t.Context(), "", "lasting"))
	s.must(s.Apply(t.Context(), `{apiVersion: v1, kind: Namespace, metadata: {name: lasting, labels: {lasting: "on"}}}`))
	secrets := s.Kube.CoreV1().Secrets("lasting")
	s.eventually(func() error {
		_, err := secrets.Get(t.Context(), "lasting", metav1.GetOptions{})
		return err
	})
	s.must(s.InstallReaper(t.Context()))

	// No waiting: a replica that is ready has registered.
	first := s.startReaper()
	s.must(s.registered("[UPDATE] [namespaces]|[CREATE DELETE] [secrets]"))
	if selector := metav1.FormatLabelSelector(s.configuration().Webhooks[0].NamespaceSelector); !strings.Contains(selector, "kube-system") {
		t.Errorf("the first webhook selects %s", selector)
	}

	_, _, err := s.Kubectl(t.Context(), "delete", "generatingpolicy", "lasting")
	s.must(err)
	s.eventually(func() error { return s.registered("|[CREATE DELETE] [secrets]") })
	before := s.configuration()
	second := s.startReaper()
	s.must(first.Stop())
	s.must(second.Stop())
	s.must(first.Start(t.Context()))
	s.eventually(func() error {
		if strings.Count(first.Logs(), `"leading"`) < 2 {
			return fmt.Errorf("it does not lead again:\n%s", first.Logs())
		}
		return nil
	})
	s.must(first.Stop())
	// The generation also tells of a change that was put right again.
	if after := s.configuration(); after.Generation != before.Generation {
		t.Errorf("restarts rewrote the configuration %d times:\n%s", after.Generation-before.Generation, cmp.Diff(before.Webhooks, after.Webhooks))
	}

	// Observing goes on being asked about deletions, or a change of mode would release what is held.
	for _, c := range []struct{ flag, want string }{{"--mode=observe", "|[DELETE] [secrets]"}, {"--gate=off", "|"}, {"--gate=recreation", "|[CREATE] [secrets]"}} {
		reaper := s.startReaper(c.flag)
		s.eventually(func() error { return s.registered(c.want) })
		s.must(reaper.Stop())
	}

	s.must(secrets.Delete(t.Context(), "lasting", metav1.DeleteOptions{}))
	s.startReaper()
	s.eventually(func() error { return s.registered("|") })
}
