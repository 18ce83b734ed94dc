package drift_test

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/drift"
)

var (
	managers = []string{"kyverno"}
	versions = map[string]string{
		"RoleBinding": "rbac.authorization.k8s.io/v1", "Role": "rbac.authorization.k8s.io/v1", "ClusterRole": "rbac.authorization.k8s.io/v1",
		"NetworkPolicy": "networking.k8s.io/v1", "Widget": "example.com/v1",
	}
)

// parse reads UNKNOWN as a value that cannot be repeated.
func parse(t *testing.T, kind, fields string) *unstructured.Unstructured {
	t.Helper()
	o := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{"+strings.ReplaceAll(fields, "UNKNOWN", cel.NotRepeatable)+"}"), &o.Object); err != nil {
		t.Fatal(err)
	}
	o.SetKind(kind)
	if o.SetAPIVersion(versions[kind]); versions[kind] == "" {
		o.SetAPIVersion("v1")
	}
	return o
}

func render(o *unstructured.Unstructured) *drift.Rendered {
	return drift.Render(cel.Key{GroupKind: o.GroupVersionKind().GroupKind(), Namespace: "a", Name: "x"}, o)
}

const (
	group   = "apiGroup: rbac.authorization.k8s.io, "
	binding = "roleRef: {" + group + "kind: ClusterRole, name: admin}, subjects: [{" + group + "kind: User, name: ada}]"
	secret  = "type: Opaque, data: {password: b2xk, user: YWRh}"
	source  = "metadata: {namespace: vault, resourceVersion: '1', labels: {tier: gold}, ownerReferences: [{uid: o}]}, type: Opaque"
	cloned  = "generate.kyverno.io/source-uid: s, app.kubernetes.io/managed-by: kyverno"
)

func ownedBy(manager, label string) string {
	return "managedFields: [{manager: " + manager + ", fieldsV1: {'f:metadata': {'f:labels': {'f:tier': {}, 'f:" + label + "': {}}}}}]"
}

func TestCompare(t *testing.T) {
	for name, c := range map[string]struct{ kind, rendered, live, want string }{
		"a binding's defaults":      {"RoleBinding", "roleRef: {kind: ClusterRole, name: admin}, subjects: [{kind: User, name: ada}]", binding, ""},
		"another role":              {"RoleBinding", "roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: ada}]", binding, "roleRef"},
		"another subject":           {"RoleBinding", "roleRef: {kind: ClusterRole, name: admin}, subjects: [{kind: User, name: bob}]", binding, "subjects"},
		"an empty subject":          {"RoleBinding", "roleRef: {kind: ClusterRole, name: admin}, subjects: [{kind: User, name: ''}]", binding, "subjects"},
		"no subjects are rendered":  {"RoleBinding", "roleRef: {kind: ClusterRole, name: admin}", binding, "subjects"},
		"an empty list of subjects": {"RoleBinding", "roleRef: {kind: ClusterRole, name: admin}, subjects: []", binding, "subjects"},
		"an unknown subject":        {"RoleBinding", "roleRef: {kind: ClusterRole, name: admin}, subjects: [{kind: User, name: UNKNOWN}]", binding, ""},
		"a subject beside an unknown one": {"RoleBinding", "subjects: [{kind: User, name: UNKNOWN}]",
			"subjects: [{" + group + "kind: User, name: ada}, {" + group + "kind: User, name: eve}]", "subjects"},
		"an added verb":        {"Role", "aggregationRule: null, rules: [{resources: [pods], verbs: [get]}]", "rules: [{resources: [pods], verbs: [get, delete]}]", "rules"},
		"aggregated rules":     {"ClusterRole", "aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}, rules: []", "aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}, rules: [{verbs: [get]}]", ""},
		"an aggregating label": {"ClusterRole", "", "metadata: {labels: {a/to-admin: 'true'}}", `metadata.labels["a/to-admin"]`},

		"stringData":             {"Secret", "stringData: {password: old}, data: {user: YWRh}", secret, ""},
		"base64 in lines":        {"Secret", `data: {password: "b2\nxk\n", user: YWRh}`, secret, ""},
		"an old password":        {"Secret", "stringData: {password: new, user: ada}", secret, "data.password"},
		"an emptied password":    {"Secret", "stringData: {password: '', user: ada}", secret, "data.password"},
		"a key that is left":     {"Secret", "data: {user: YWRh}", secret, "data.password"},
		"a random password":      {"Secret", "stringData: {password: UNKNOWN, user: ada}", secret, ""},
		"beside a random one":    {"Secret", "data: {password: UNKNOWN, user: Ym9i}", secret, "data.user"},
		"all keys unknown":       {"Secret", "stringData: UNKNOWN", secret, ""},
		"a token":                {"Secret", "type: kubernetes.io/service-account-token", "type: kubernetes.io/service-account-token, data: {token: eA==}", ""},
		"no field of the kind":   {"ConfigMap", "dta: {a: b}, immutable: null, data: {}", "", ""},
		"somebody's annotation":  {"ConfigMap", "metadata: {labels: {app.kubernetes.io/managed-by: Helm}}", "metadata: {annotations: {a: b}, labels: {c: d}}", ""},
		"a rendered annotation":  {"ConfigMap", "metadata: {annotations: {a: c}}", "metadata: {annotations: {a: b}}", "metadata.annotations.a"},
		"a key with a character": {"ConfigMap", "", `data: {"a\u001b": b}`, `data["a\x1b"]`},

		"equal quantities":   {"ResourceQuota", "spec: {hard: {cpu: 0.5, memory: 1024Mi, pods: 10}}", "spec: {hard: {cpu: 500m, memory: 1Gi, pods: '10'}}, status: {used: {}}", ""},
		"an added quota":     {"ResourceQuota", "spec: {hard: {cpu: 1}}", "spec: {hard: {cpu: '1'}, scopes: [BestEffort]}", "spec.scopes"},
		"limits' defaults":   {"LimitRange", "spec: {limits: [{type: Container, max: {cpu: 2}}]}", "spec: {limits: [{type: Container, max: {cpu: '2'}, default: {cpu: '2'}, defaultRequest: {cpu: '2'}}]}", ""},
		"network defaults":   {"NetworkPolicy", "spec: {egress: [{ports: [{port: 53}]}]}", "spec: {podSelector: {}, policyTypes: [Ingress, Egress], egress: [{ports: [{port: 53, protocol: TCP}]}]}", ""},
		"an empty rule":      {"NetworkPolicy", "spec: {podSelector: {}}", "spec: {podSelector: {}, policyTypes: [Ingress], ingress: [{}]}", "spec.ingress"},
		"an empty selector":  {"NetworkPolicy", "spec: {ingress: [{from: [{podSelector: {}}]}]}", "spec: {policyTypes: [Ingress], ingress: [{from: [{podSelector: {}, namespaceSelector: {}}]}]}", "spec.ingress"},
		"a sidecar":          {"Pod", "spec: {containers: [{name: app, image: a}]}", "spec: {containers: [{name: proxy, image: p}, {name: app, image: a, imagePullPolicy: Always}]}", ""},
		"false is dropped":   {"Pod", "spec: {hostNetwork: false}", "spec: {}", ""},
		"false became true":  {"Pod", "spec: {hostNetwork: false}", "spec: {hostNetwork: true}", "spec.hostNetwork"},
		"a default for zero": {"Service", "spec: {ports: [{port: 80}]}", "spec: {clusterIP: 10.0.0.1, ports: [{port: 80, targetPort: 80}]}", ""},

		"another controller's field": {"Widget", "spec: {size: 1.0, shown: false, tags: []}, status: {a: b}", "spec: {size: 1, more: x}", ""},
		"a rendered field":           {"Widget", "spec: {size: 0}", "spec: {size: 2}", "spec.size"},
		"a list that has shrunk":     {"Widget", "spec: {admins: [{name: ada}]}", "spec: {admins: [{name: ada}, {name: eve}]}", "spec.admins"},

		"a clone":                    {"Secret", source, "type: Opaque, metadata: {labels: {tier: gold, " + cloned + "}, " + ownedBy("kyverno", "tier") + "}", ""},
		"the source's owner":         {"Secret", source, "type: Opaque, metadata: {labels: {tier: gold}, ownerReferences: [{uid: o}]}", "metadata.ownerReferences"},
		"a label that it has gained": {"Secret", source, "type: Opaque, metadata: {labels: {" + cloned + "}}", "metadata.labels.tier"},
		"a label that it has lost":   {"Secret", source, "type: Opaque, metadata: {labels: {tier: gold, old: x, " + cloned + "}, " + ownedBy("kyverno", "old") + "}", "metadata.labels.old"},
		"somebody's label":           {"Secret", source, "type: Opaque, metadata: {labels: {tier: gold, own: x, " + cloned + "}, " + ownedBy("argo", "own") + "}", ""},
	} {
		given := parse(t, c.kind, c.rendered)
		rendered, live := render(given), parse(t, c.kind, c.live)
		if got := drift.Compare(rendered, live, managers).Fields; !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		// A digest may raise a doubt, but must never hide a difference.
		if c.want != "" && rendered.Digest().Fits(drift.DigestOf(live, managers)) {
			t.Errorf("%s: the digests fit", name)
		}
		if render(given).Digest() != rendered.Digest() {
			t.Errorf("%s: Render has changed its input", name)
		}
	}
}

func TestTheUsualObjectNeedsNoLiveRead(t *testing.T) {
	for kind, c := range map[string][2]string{
		"RoleBinding": {"roleRef: {kind: ClusterRole, name: admin}, subjects: [{kind: User, name: ada}]", binding},
		"Secret":      {"stringData: {password: UNKNOWN, user: ada}", secret},
		"Service":     {"spec: {ports: [{port: 80}]}", "spec: {clusterIP: 10.0.0.1, ports: [{port: 80, targetPort: 80}]}"},
	} {
		if !render(parse(t, kind, c[0])).Digest().Fits(drift.DigestOf(parse(t, kind, c[1]), managers)) {
			t.Errorf("%s: the digests do not fit", kind)
		}
	}
}

func TestWhatMustAndMayBeReplaced(t *testing.T) {
	for _, c := range []struct {
		kind, rendered, live   string
		immutable, replaceable bool
	}{
		{"RoleBinding", "roleRef: {kind: ClusterRole, name: view}", binding, true, true},
		{"RoleBinding", "roleRef: {kind: ClusterRole, name: admin}", binding, false, true},
		{"ConfigMap", "data: {a: b}", "immutable: true", true, true},
		{"ConfigMap", "metadata: {labels: {a: b}}", "immutable: true", false, true},
		{"Secret", "type: kubernetes.io/tls, stringData: {password: UNKNOWN}", secret, true, false},
		{"Secret", "type: kubernetes.io/service-account-token", secret, true, false},
		{"Widget", "spec: {a: b}", "", false, false},
	} {
		rendered, live := render(parse(t, c.kind, c.rendered)), parse(t, c.kind, c.live)
		if immutable := drift.Compare(rendered, live, managers).Immutable(live); immutable != c.immutable || rendered.Replaceable() != c.replaceable {
			t.Errorf("%s %s: immutable is %t, replaceable %t", c.kind, c.rendered, immutable, rendered.Replaceable())
		}
	}
}

func TestAKeyOfAnotherManagerWouldBeLost(t *testing.T) {
	rendered := render(parse(t, "ConfigMap", "data: {a: new}"))
	for manager, want := range map[string]bool{"kyverno": false, "injector": true} {
		live := parse(t, "ConfigMap", "data: {a: old, b: x}, metadata: {managedFields: [{manager: "+manager+", fieldsV1: {'f:data': {'f:a': {}, 'f:b': {}}}}]}")
		if got := drift.Compare(rendered, live, managers).HasOthersKeys(live, managers); got != want {
			t.Errorf("%s: got %t", manager, got)
		}
	}
}

func TestADifferenceNamesItsManagerAndItsGrants(t *testing.T) {
	rendered := render(parse(t, "RoleBinding", "roleRef: {kind: ClusterRole, name: admin}, subjects: [{kind: Group, name: ops}]"))
	live := parse(t, "RoleBinding", binding+", metadata: {managedFields: [{manager: kyverno, fieldsV1: {'f:roleRef': {}}}, {manager: eve, fieldsV1: {'f:subjects': {}}}]}")
	d := drift.Compare(rendered, live, managers)
	if got := d.Managers(live); !slices.Equal(got, []string{"eve"}) {
		t.Errorf("the managers are %q", got)
	}
	if got, want := d.Grants(rendered, live), `it names User "ada", and should name Group "ops"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
