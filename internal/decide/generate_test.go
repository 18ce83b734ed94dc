package decide_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// generating compiles a synchronized policy that puts the expression into what it generates.
func generating(value string) *cel.Policy {
	return cel.Compile(kubetest.Parse(`
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: p}
spec:
  evaluation: {synchronize: {enabled: true}}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}]}
  generate:
  - expression: >-
      generator.Apply("a", [{"apiVersion": dyn("v1"), "kind": dyn("ConfigMap"), "metadata": dyn({"name": "c"}), "data": dyn({"k": %s})}])`, value))
}

func TestWhenKyvernoMayBeAskedToGenerate(t *testing.T) {
	configMap := cel.Key{GroupKind: schema.GroupKind{Kind: "ConfigMap"}, Namespace: "a", Name: "c"}
	secret := cel.Key{GroupKind: schema.GroupKind{Kind: "Secret"}, Namespace: "a", Name: "s"}
	type question struct {
		decide.Generation
		missing []cel.Key
		cause   api.Cause
	}
	for _, test := range []struct {
		name string
		// on119 and on118 are part of the obstacle, or empty if there is none.
		on119, on118 string
		edit         func(*question)
	}{
		{"a plain repair", "", "", func(*question) {}},
		{"a filtered trigger", "resourceFilters make", "resourceFilters make", func(q *question) { q.Kyverno.ResourceFilters = kyverno.ParseFilters("[*,a,*]") }},
		{"an unknown verdict", "no key", "no key", func(q *question) { q.Admitted.Verdict = cel.Verdict{Result: cel.Unknown, Detail: "no key"} }},
		{"an incomplete set", "no source", "no source", func(q *question) { q.Admitted.Wanted = cel.Set{Incomplete: cel.Failed, Detail: "no source"} }},
		{"no match for our request", "CREATE", "CREATE", func(q *question) { q.Requested.Verdict.Result = cel.NoMatch }},
		{"an error for our request", "null", "null", func(q *question) { q.Requested.Wanted = cel.Set{Incomplete: cel.Failed, Detail: "null"} }},
		{"other objects for our request", "other objects", "other objects", func(q *question) { q.Requested.Wanted.Keys = []cel.Key{secret} }},
		{"contents from the request", "original request", "original request", func(q *question) { q.Policy.Policy = generating("request.userInfo.username") }},
		{"a repair with unknown filters", "", "", func(q *question) { q.Kyverno.ResourceFilters = nil }},
		{"a backfill with unknown filters", "not known", "not known", func(q *question) { q.Kyverno.ResourceFilters, q.cause = nil, api.DownstreamMissing }},
		{"all that an unsynchronized policy wants", "", "", func(q *question) { q.Policy.Synchronized = false }},
		{"part of what an unsynchronized policy wants", "edited", "", func(q *question) { q.Policy.Synchronized, q.missing = false, q.missing[:1] }},
		{"a namespace that is not there", "", "not there", func(q *question) { q.Keys, q.missing = q.Keys[:1], q.missing[:1] }},
		{"unknown downstreams", "", "not all", func(q *question) { q.HoldingsUnknown = true }},
		{"a request that failed", "", "did not generate", func(q *question) { q.Futile = true }},
		{"a backfill beside other downstreams", "", "could fail", func(q *question) { q.cause = api.DownstreamMissing }},
		{"a policy's first backfill", "", "", func(q *question) { q.cause, q.Holdings = api.DownstreamMissing, nil }},
		{"one kind of two", "", "other kinds", func(q *question) { q.missing = q.missing[1:] }},
	} {
		for release, want := range map[string]string{"1.19.1": test.on119, "1.18.2": test.on118} {
			keys := []cel.Key{configMap, secret}
			matches := decide.Candidate{Verdict: cel.Verdict{Result: cel.Match}, Wanted: cel.Set{Keys: keys}}
			q := question{cause: api.DownstreamLost, missing: keys, Generation: decide.Generation{
				Kyverno: kyverno.Settings{Version: version.MustParse(release), ResourceFilters: kyverno.ResourceFilters{}},
				Policy:  policies.Policy{Policy: generating(`"v"`)}, Trigger: api.ObjectRef{APIVersion: "v1", Kind: "Namespace", Name: "a"},
				Admitted: matches, Requested: matches, Keys: keys,
				Holdings: map[schema.GroupKind]int{configMap.GroupKind: 3}, Harmless: release == "1.19.1",
			}}
			test.edit(&q)
			if got := decide.Obstacle(&q.Generation, q.cause, q.missing); (got == "") != (want == "") || !strings.Contains(got, want) {
				t.Errorf("%s, on %s: want %q, got %q", test.name, release, want, got)
			}
		}
	}
}
