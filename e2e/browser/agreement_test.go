package browser_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

// oldPolicy generates a kind that no GeneratingPolicy of this cluster uses.
const oldPolicy = `
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: count-old}
spec:
  rules:
  - name: isolate
    match: {any: [{resources: {kinds: [Namespace], names: [count-a]}}]}
    generate:
      {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, name: isolate, namespace: count-a, data: {spec: {podSelector: {}}},
       synchronize: true, generateExisting: true, orphanDownstreamOnPolicyDelete: true}`

// compareCounts changes the cluster while the server runs at its default sweep interval, so that no sweep comes to its aid.
// It runs last: all four must also agree on what the earlier steps have left.
func compareCounts(t *testing.T, b tab, c *cluster.Cluster, reaper *cluster.Reaper) {
	s, url := scene.New(t, c, "count"), reaper.DashboardURL
	asServer, err := c.KubeconfigFor(t.Context(), cluster.Namespace, "gpol-reaper")
	must(t, err)
	// agree waits until the dashboard has what this step expects, and the other three have what the dashboard has.
	agree := func(want counts) {
		t.Helper()
		var shown counts
		eventually(t, func() error {
			shown = dashboardCounts(t, url)
			ours := shown.only(func(words []string) bool {
				return strings.HasPrefix(words[1], "count-") || (words[1] == "missing" && slices.Contains([]string{"ClusterPolicy", "PolicyBroken"}, words[2]))
			})
			if err := errors.Join(differs("the dashboard", want, ours), differs("the metrics", shown, metricCounts(t, reaper.HTTPURL)),
				differs("the reports", shown.only(reported), reportCounts(t, c).only(reported))); err != nil {
				return fmt.Errorf("%w\nThe dashboard has %v", err, shown)
			}
			return differs("audit", shown.roughly(), auditCounts(t, asServer).roughly())
		})
		if left := reportCounts(t, c); left.total("leftovers")+left.total("undecided") > 0 {
			t.Errorf("the reports have %v", left)
		}
		// A page shows a zero only for a list of which everything was checked.
		text := func(list string) string {
			unchecked := shown.only(func(words []string) bool { return words[0] == "unchecked" && words[1] == list })
			if shown.total(list) == 0 && len(unchecked) > 0 {
				return "?"
			}
			return fmt.Sprint(shown.total(list))
		}
		b.open(t, url)
		for _, list := range []string{"orphans", "drifted"} {
			b.until(t, fmt.Sprintf(`document.querySelector("#tiles a[href='/%s'] strong").innerText === %q`, list, text(list)))
		}
		b.open(t, url+"/missing")
		for _, list := range []string{"missing", "unadopted", "leftovers"} {
			b.until(t, fmt.Sprintf(`document.querySelector("#lists a[href='/%s']").innerText.endsWith(%q)`, list, " "+text(list)))
		}
	}

	labelled := func(name string) []string {
		return []string{fmt.Sprintf("object.metadata.?labels[?'%s'].hasValue()", name)}
	}
	fragile := scene.Policy{Name: "count-fragile", Conditions: labelled("fragile")}
	policies := []scene.Policy{fragile, {Name: "count-held", Cleanup: "confirm", Conditions: labelled("held")}, {
		Name: "count-role", Drift: "report", Conditions: labelled("role"),
		Generate: "generator.Apply(object.metadata.name, [" + scene.Binding("'team'", "'ann'", "object.metadata.labels.role") + "])",
	}}
	first, second := s.Namespace("a", "late=on"), s.Namespace("b", "late=on")
	byHand := s.Create(scene.ConfigMap(second.Name, "count-late"))
	// Its triggers are older than it, so Kyverno generates nothing.
	policies = append(policies, scene.Policy{Name: "count-late", Conditions: labelled("late")})
	must(t, c.Apply(t.Context(), oldPolicy))
	for _, p := range policies {
		must(t, c.Apply(t.Context(), p.YAML()))
	}
	for _, p := range policies {
		must(t, c.WaitPolicy(t.Context(), "", p.Name))
	}
	third := s.Namespace("c", "fragile=on", "held=on", "role=admin")
	s.Namespace("d", "fragile=on")
	s.Namespace("e", "fragile=on")
	s.Generated(scene.Ref{APIVersion: "networking.k8s.io/v1", Kind: "NetworkPolicy", Namespace: first.Name, Name: "isolate"})
	s.Generated(scene.ConfigMap(third.Name, "count-held"))
	s.Generated(scene.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding", Namespace: third.Name, Name: "team"})
	s.Label(third, "held-", "role=view")
	want := counts{
		"orphans count-held hold": 1, "drifted count-role ReportOnly": 1, "missing count-late OlderThanPolicy": 1, "unadopted count-late Unlabelled": 1,
		"unchecked missing ClusterPolicy": 1,
	}
	agree(want)
	b.open(t, url)
	b.sees(t, "#cluster-policies", "count-old")

	kubectl(t, c, "delete", "clusterpolicy", "count-old")
	// Kyverno admits a policy that does not compile only while its webhook is away. It soon registers that again.
	eventually(t, func() error {
		must(t, client.IgnoreNotFound(c.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(t.Context(), "kyverno-policy-validating-webhook-cfg", metav1.DeleteOptions{})))
		_, err := c.Dynamic.Resource(schema.GroupVersionResource{Group: "policies.kyverno.io", Version: "v1", Resource: "generatingpolicies"}).
			Patch(t.Context(), fragile.Name, types.MergePatchType, []byte(`{"spec":{"variables":[{"name":"a","expression":"flase"}]}}`), metav1.PatchOptions{})
		return err
	})
	delete(want, "unchecked missing ClusterPolicy")
	want["leftovers count-old ClusterPolicyGone"], want["undecided count-fragile PolicyBroken"], want["unchecked missing PolicyBroken"] = 1, 3, 1
	agree(want)
	b.sees(t, "#unchecked", "1 policy does not compile")

	s.Label(third, "role=admin")
	s.Label(first, "touched=yes")
	s.Label(second, "late-")
	s.Delete(byHand)
	kubectl(t, c, "patch", "generatingpolicy", fragile.Name, "--type=merge", `--patch={"spec":{"variables":null}}`)
	must(t, paste(t, c, "gpol-reaper approve --policy count-held && gpol-reaper prune --policy count-old --yes"))
	agree(counts{})
}
