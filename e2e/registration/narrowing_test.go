package registration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

// policy compiles one with a single rule, which reads the whole object. The three lists are YAML.
func (s site) policy(namespace, groups, versions, resources string) *cel.Policy {
	return s.policyIf("size(object) > 0", namespace, groups, versions, resources)
}

func (s site) policyIf(condition, namespace, groups, versions, resources string) *cel.Policy {
	kind := "GeneratingPolicy"
	if namespace != "" {
		kind = "Namespaced" + kind
	}
	objects, err := cluster.Objects(fmt.Sprintf(`{apiVersion: policies.kyverno.io/v1, kind: %s, metadata: {name: p, namespace: %q},
  spec: {generate: [{expression: "true"}], matchConditions: [{name: c, expression: %q}],
    matchConstraints: {resourceRules: [{apiGroups: [%s], apiVersions: [%s], resources: [%s], operations: [CREATE]}]}}}`,
		kind, namespace, condition, groups, versions, resources))
	s.must(err)
	return cel.Compile(objects[0])
}

func TestFirstWebhookIsNarrow(t *testing.T) {
	s := newSite(t)
	tenant := func(i int) string { return fmt.Sprintf("%063d", i) }
	s.must(s.Apply(t.Context(), fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %q}}", tenant(499))))
	for _, namespace := range []string{tenant(499), "default", "kube-system"} {
		for _, kind := range []string{"v1, kind: ConfigMap", "v1, kind: Secret", "coordination.k8s.io/v1, kind: Lease"} {
			s.must(s.Apply(t.Context(), fmt.Sprintf("{apiVersion: %s, metadata: {name: probe, namespace: %q}}", kind, namespace)))
		}
	}
	many := strings.Repeat("a,b,c,d,e,", 200)
	policies := []*cel.Policy{
		s.policy("", `""`, "v1", "configmaps"),
		s.policy(tenant(499), `"*"`, `"*"`, `"*", "*/*", leases`),
		s.policy(tenant(499), "coordination.k8s.io", "v1", `"*"`),
		s.policy("odd", `"*", apps, '"', "\\"`, `"", "*", v1`, `"", "/", "*/status", "a/b/c", jobs, "jobs/*", '"]', `+strings.Repeat("x", 2_000_000)),
		s.policy("huge", many, many, many),
	}
	for i := range 500 {
		policies = append(policies, s.policy(tenant(i), `""`, "v1", fmt.Sprint("secrets, kind", i)))
	}
	url, caBundle := s.echo()
	registration := webhook.Registration{URL: url, Narrowing: webhook.Narrowing{Namespaces: []string{"kube-system"}}}
	s.must(registration.Apply(t.Context(), s.Kube.AdmissionregistrationV1(), policies, caBundle))

	for _, c := range []struct{ path, namespace, kind string }{
		{"/validate", "default", "configmap"}, {"/validate", tenant(499), "secret"},
		{"", "kube-system", "configmap"}, {"", "default", "secret"}, {"", tenant(499), "lease"},
	} {
		s.reaches(c.path, "-n", c.namespace, "label", c.kind, "probe", "a=b")
	}

	s.must(registration.Apply(t.Context(), s.Kube.AdmissionregistrationV1(), policies[:1], caBundle))
	if left := s.configuration().Webhooks[0].MatchConditions; len(left) > 0 {
		t.Errorf("the condition outlasts the tenants: %.200v", left)
	}
}
