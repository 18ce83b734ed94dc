package decide_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// heard is a trigger that was created at 200, under a policy that was created at 100.
func heard() *decide.Generation {
	matches := decide.Candidate{Verdict: cel.Verdict{Result: cel.Match}}
	return &decide.Generation{
		Kyverno: kyverno.Settings{Version: version.MustParse("1.19.1"), ResourceFilters: kyverno.ResourceFilters{}},
		Policy:  policies.Policy{Policy: generating(`"v"`), Created: 100, Edited: 100}, Resource: schema.GroupResource{Resource: "namespaces"},
		Metadata: metav1.ObjectMeta{UID: "1", CreationTimestamp: metav1.Unix(200, 0)}, Namespace: &corev1.Namespace{},
		Admitted: matches, Requested: matches, Harmless: true,
	}
}

func TestWhoMayAskForATriggerThatKyvernoLeavesOut(t *testing.T) {
	governed, alice := &metav1.LabelSelector{MatchLabels: map[string]string{"governed": "yes"}}, []kyverno.Requester{{Kind: "user", Pattern: "alice"}}
	for _, test := range []struct {
		name string
		// may lists who may ask, and has "finding" if what is missing is reported.
		may  string
		edit func(*decide.Generation)
	}{
		{"no exclusion", "server person repair finding", func(*decide.Generation) {}},
		{"namespaceSelector", "", func(g *decide.Generation) { g.Kyverno.WebhookNamespaceSelector = governed }},
		{"outside namespaces", "server person repair finding", func(g *decide.Generation) { g.Kyverno.WebhookNamespaceSelector, g.Namespace = governed, nil }},
		{"objectSelector", "", func(g *decide.Generation) { g.Kyverno.WebhookObjectSelector = governed }},
		{"a user", "repair finding", func(g *decide.Generation) { g.Kyverno.Excluded = alice }},
		{"a user, and an older trigger", "person repair finding", func(g *decide.Generation) { g.Kyverno.Excluded, g.Policy.Created = alice, 300 }},
		{"no admission", "repair", func(g *decide.Generation) { g.Policy.Admission = false }},
		{"generateExisting alone", "server person repair finding", func(g *decide.Generation) {
			g.Policy.Admission, g.Policy.GenerateExisting, g.Kyverno.Excluded = false, true, alice
		}},
		{"a generated trigger", "repair", func(g *decide.Generation) { g.Output, g.OutputWanted = true, true }},
		{"a trigger that only has the labels", "repair finding", func(g *decide.Generation) { g.Output = true }},
		{"skipBackgroundRequests off", "person repair finding", func(g *decide.Generation) { g.Output, g.OutputWanted, g.Policy.HearsBackground = true, true, true }},
		{"a generated trigger on 1.18", "person repair finding", func(g *decide.Generation) { g.Output, g.Kyverno.Version = true, version.MustParse("1.18.2") }},
		{"a list of generated objects", "person repair finding", func(g *decide.Generation) { g.ListsOutput = true }},
	} {
		g := heard()
		test.edit(g)
		for who, cause := range map[string]api.Cause{"server": api.DownstreamMissing, "person": "", "repair": api.DownstreamLost} {
			if obstacle := decide.Obstacle(g, cause, nil); (obstacle == "") != strings.Contains(test.may, who) {
				t.Errorf("%s: the obstacle for the %s is %q", test.name, who, obstacle)
			}
		}
		if exclusion, why := decide.Excluded(g); (exclusion < decide.WriteExcluded) != strings.Contains(test.may, "finding") {
			t.Errorf("%s: the exclusion is %d: %s", test.name, exclusion, why)
		}
	}
}

func TestWhichLossesAreRepairable(t *testing.T) {
	edited := func(g *decide.Generation) { g.Policy.Edited = 300 }
	excluding := func(g *decide.Generation) { g.Kyverno.Excluded = []kyverno.Requester{{Kind: "group", Pattern: "ci"}} }
	for _, test := range []struct {
		name string
		want bool
		loss decide.Loss
		edit func(*decide.Generation)
	}{
		{"created under the policy", true, decide.Loss{}, func(*decide.Generation) {}},
		{"planted", false, decide.Loss{Planted: true}, func(*decide.Generation) {}},
		{"planted, and so left to backfill and its own rules", false, decide.Loss{Planted: true}, func(g *decide.Generation) { g.Policy.GenerateExisting = true }},
		{"older than a policy that backfills anyway", true, decide.Loss{}, func(g *decide.Generation) { g.Policy.GenerateExisting, g.Policy.Edited = true, 300 }},
		{"older than the policy's edit", false, decide.Loss{}, edited},
		{"the same, but we deleted it", true, decide.Loss{Cleaned: true}, edited},
		{"older than the policy, and we deleted it", false, decide.Loss{Cleaned: true}, func(g *decide.Generation) { g.Policy.Created = 300 }},
		{"updated, under a policy that lists only CREATE", false, decide.Loss{}, func(g *decide.Generation) {
			edited(g)
			g.Metadata.ManagedFields = []metav1.ManagedFieldsEntry{{Time: new(metav1.Unix(400, 0))}}
		}},
		{"perhaps written by an excluded user", false, decide.Loss{}, excluding},
		{"the same, but a request generated for it", true, decide.Loss{Generated: true}, excluding},
	} {
		g := heard()
		if test.edit(g); decide.Repairable(g, test.loss) != test.want {
			t.Errorf("%s: want %t", test.name, test.want)
		}
	}
}
