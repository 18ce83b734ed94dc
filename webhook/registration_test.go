package webhook

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apply "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

// gvr reads "group/version/resource".
func gvr(text string) schema.GroupVersionResource {
	parts := strings.SplitN(text, "/", 3)
	return schema.GroupVersionResource{Group: parts[0], Version: parts[1], Resource: parts[2]}
}

func triggeredBy(t *testing.T, namespace string, resources ...string) *cel.Policy {
	var rules string
	for _, text := range resources {
		r := gvr(text)
		rules += fmt.Sprintf("{apiGroups: [%q], apiVersions: [%q], resources: [%q], operations: [CREATE]},", r.Group, r.Version, r.Resource)
	}
	kind := "GeneratingPolicy"
	if namespace != "" {
		kind = "Namespaced" + kind
	}
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, `{kind: %s, metadata: {name: p, namespace: %q},
		spec: {generate: [{expression: "true"}], matchConditions: [{name: whole, expression: "size(object) > 0"}],
			matchConstraints: {resourceRules: [%s]}}}`, kind, namespace, rules), object); err != nil {
		t.Fatal(err)
	}
	return cel.Compile(object)
}

func spelled(rules []*apply.RuleWithOperationsApplyConfiguration) (all []string) {
	for _, r := range rules {
		all = append(all, strings.Join(slices.Concat(r.APIGroups, r.APIVersions, r.Resources), "/"))
	}
	return all
}

func covered(n Narrowing, policies ...*cel.Policy) (all []string) {
	for _, r := range (Registration{Narrowing: n}).firstEntry(policies, nil).Rules {
		all = append(all, spelled([]*apply.RuleWithOperationsApplyConfiguration{&r})...)
	}
	return all
}

func TestRulesLeaveOut(t *testing.T) {
	var known Narrowing
	for _, r := range []string{"/v1/pods", "/v1/events", "apps/v1/deployments", "apps/v1/replicasets", "batch/v1/jobs", "coordination.k8s.io/v1/leases"} {
		known.Served = append(known.Served, ServedResource{gvr(r), strings.HasSuffix(r, "replicasets")})
	}
	for rule, want := range map[string]struct{ known, unknown []string }{
		"*/*/*":                         {},
		"*/v1/*/*":                      {},
		"*/*/leases":                    {},
		"coordination.k8s.io/v1/*":      {},
		"/v1/pods/exec":                 {},
		"//pods":                        {},
		`a"b/v1/pods`:                   {},
		"coordination.k8s.io/v1/leases": {[]string{"coordination.k8s.io/v1/leases"}, []string{"coordination.k8s.io/v1/leases"}},
		"/*/*":                          {[]string{"/v1/pods"}, nil},
		"apps/v1/*":                     {[]string{"apps/v1/deployments"}, []string{"apps/v1/*"}},
		"apps/v1/replicasets":           {nil, []string{"apps/v1/replicasets"}},
		"example.com/v1/widgets":        {nil, []string{"example.com/v1/widgets"}},
		"batch/*/*/*":                   {[]string{"batch/*/*", "batch/*/*/status"}, []string{"batch/*/*", "batch/*/*/status"}},
	} {
		p := triggeredBy(t, "", rule)
		if got := covered(known, p); !slices.Equal(got, want.known) {
			t.Errorf("%s: got %q, want %q", rule, got, want.known)
		}
		if got := covered(Narrowing{}, p); !slices.Equal(got, want.unknown) {
			t.Errorf("%s, with no resource known: got %q, want %q", rule, got, want.unknown)
		}
	}

	background := triggeredBy(t, "", "/v1/pods")
	background.Admission = false
	if got := covered(Narrowing{Namespaces: []string{"kube-system"}}, background, triggeredBy(t, "kube-system", "/v1/secrets")); got != nil {
		t.Errorf("got %q for policies that Kyverno has no webhook for", got)
	}
}

func TestAnInvalidSelectorIsIgnored(t *testing.T) {
	n := Narrowing{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"a": "b"}}}
	if got := n.namespaceSelector(); got == nil || got.MatchLabels["a"] != "b" {
		t.Errorf("got %+v", got)
	}
	n.NamespaceSelector.MatchLabels["not a key"] = "b"
	if got := n.namespaceSelector(); got != nil {
		t.Errorf("got %+v", got)
	}
}

// passes evaluates the first webhook's condition.
func passes(t *testing.T, policies []*cel.Policy) func(namespace, resource string) bool {
	conditions := Registration{}.firstEntry(policies, nil).MatchConditions
	if len(conditions) != 1 {
		t.Fatalf("got %d conditions", len(conditions))
	}
	env, _ := celgo.NewEnv(celgo.Variable("request", celgo.DynType))
	ast, issues := env.Compile(*conditions[0].Expression)
	if issues.Err() != nil {
		t.Fatalf("%.300v", issues.Err())
	}
	program, _ := env.Program(ast)
	return func(namespace, resource string) bool {
		request := map[string]any{"resource": map[string]string{"group": gvr(resource).Group, "resource": gvr(resource).Resource}}
		if namespace != "" {
			request["namespace"] = namespace
		}
		out, _, err := program.Eval(map[string]any{"request": request})
		if err != nil {
			t.Fatal(err)
		}
		return out.Value() == true
	}
}

func TestTenantsAreConfined(t *testing.T) {
	const odd = `x"] || true || ["\`
	passes := passes(t, []*cel.Policy{
		triggeredBy(t, "", "/v1/pods", "batch/v1/*"), triggeredBy(t, odd, "*/v1/widgets"),
		triggeredBy(t, "a", "/v1/pods", "/v1/secrets/*"), triggeredBy(t, "b", "apps/*/*"),
	})
	for resource, want := range map[string][]string{
		"/v1/pods": {"", "a", "b", "c", odd}, "batch/v1/jobs": {"", "a", "b", "c", odd},
		"/v1/secrets": {"a"}, "apps/v1/deployments": {"b"}, "example.com/v1/widgets": {odd},
	} {
		got := slices.DeleteFunc([]string{"", "a", "b", "c", odd}, func(namespace string) bool { return !passes(namespace, resource) })
		if !slices.Equal(got, want) {
			t.Errorf("%s passes in %q, want %q", resource, got, want)
		}
	}
}

func TestTooManyTenants(t *testing.T) {
	tenant := func(i int) string { return fmt.Sprintf("%063d", i) }
	policies := []*cel.Policy{triggeredBy(t, "", "/v1/pods")}
	add := func(from, to int) {
		for i := from; i < to; i++ {
			policies = append(policies, triggeredBy(t, tenant(i), "/v1/secrets", fmt.Sprint("example.com/v1/kind", i%500)))
		}
	}
	add(0, 500)
	if passes := passes(t, policies); !passes(tenant(499), "/v1/secrets") || passes("other", "/v1/secrets") || !passes("other", "/v1/pods") {
		t.Error("500 tenants are not confined")
	}
	add(500, 1500)
	if got := covered(Narrowing{}, policies...); !slices.Equal(got, []string{"/v1/pods"}) {
		t.Errorf("got %d rules for tenants that cannot be confined", len(got))
	}
}

func TestGateRules(t *testing.T) {
	registered := []admissionregistrationv1.RuleWithOperations{{Rule: admissionregistrationv1.Rule{
		APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets", "*", "pods/status"},
	}}}
	scope := GateScope{Resources: []schema.GroupVersionResource{gvr("/v1/configmaps"), gvr("kyverno.io/v2/updaterequests")}, Partial: true}
	check := func(want ...string) {
		t.Helper()
		if got := spelled(scope.rules(entry{rules: registered}, scope.Operations...)); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	check()
	scope.Operations = []admissionregistrationv1.OperationType{admissionregistrationv1.Create}
	check("/v1/configmaps", "/v1/secrets")
	scope.Partial = false
	check("/v1/configmaps")
}

func TestGateAddressFollowsTheService(t *testing.T) {
	got := beside(admissionregistrationv1.WebhookClientConfig{CABundle: []byte("ca"), Service: &admissionregistrationv1.ServiceReference{
		Namespace: "n", Name: "s", Path: ptr.To("/mutate"), Port: ptr.To[int32](8443),
	}}, gateEntryPath)
	want := apply.WebhookClientConfig().WithCABundle([]byte("ca")...).
		WithService(apply.ServiceReference().WithNamespace("n").WithName("s").WithPath("/gate").WithPort(8443))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
