package dashboard

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func TestAnObjectIsFoundAsKubectlNamesIt(t *testing.T) {
	source := only()
	// The newest and, by name, the first are those that fit worst.
	for i, namespace := range []string{"my-team-1", "team-144", "team-19", "team-1"} {
		c := record(string(rune('a'+i)), "access", time.Duration(i)*time.Minute, v1alpha1.Done, "")
		c.Spec.Trigger.Name = namespace
		c.Status.Downstreams[0].ObjectRef = v1alpha1.ObjectRef{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding", Namespace: namespace, Name: "support"}
		source.cleanups = append(source.cleanups, c)
		f := report.Finding{Trigger: c.Spec.Trigger, Downstream: c.Status.Downstreams[0].ObjectRef, Action: "keep"}
		source.status.Sweep.Orphans, source.status.Sweep.Missing = append(source.status.Sweep.Orphans, f), append(source.status.Sweep.Missing, f)
	}
	const ranked = "team-1 my-team-1 team-144 team-19"
	for q, want := range map[string]string{
		"support team-1":                  ranked,
		"team-1/support":                  "team-1 my-team-1",
		"RoleBinding team-1/support":      "team-1 my-team-1",
		"ns/team-1":                       "team-1 team-144 team-19",
		"namespaces team-1":               ranked,
		"rolebinding/support -n team-1":   "team-1",
		"-n=team-19 rolebindings/supp":    "team-19",
		"support --namespace team-1":      "team-1",
		"support team-1 -n":               ranked,
		"cm/support -n team-1":            "",
		"rolebinding/support -n team":     "",
		"rolebinding.example.com/support": "",
		"rolebindings.rbac.authorization.k8s.io/support -n team-1": "team-1",
	} {
		for _, path := range []string{"/cleanups", "/orphans", "/missing"} {
			var got []string
			for _, row := range getJSON[list[struct{ Trigger v1alpha1.ObjectRef }]](t, source.handler(), path+"?q="+url.QueryEscape(q)).Items {
				got = append(got, row.Trigger.Name)
			}
			if strings.Join(got, " ") != want {
				t.Errorf("%s, %q: got %v, want %s", path, q, got, want)
			}
		}
	}
}

func TestKindsHavePluralsAndShortNames(t *testing.T) {
	for word, kind := range map[string]string{"pvc": "PersistentVolumeClaim", "sa": "ServiceAccount", "networkpolicies": "NetworkPolicy", "ingresses": "Ingress"} {
		if !parseKind(word).names(v1alpha1.ObjectRef{Kind: kind}) || parseKind(word).names(configMap("a")) {
			t.Errorf("%s does not name %s alone", word, kind)
		}
	}
}

func TestEveryWordOfARowFindsIt(t *testing.T) {
	h := sample().handler()
	rows, times := regexp.MustCompile(`(?s)<tr id="cleanup-([^"]+)">(.*?)</tr>`), regexp.MustCompile(`<time.*?</time>|·`)
	found := rows.FindAllStringSubmatch(get(h, "/cleanups").Body.String(), -1)
	if len(found) != len(sample().cleanups) {
		t.Fatalf("%d rows", len(found))
	}
	for _, row := range found {
		words := visible(times.ReplaceAllString(row[2], ""))
		if !slices.ContainsFunc(getJSON[list[cleanupRow]](t, h, "/cleanups?q="+url.QueryEscape(words)).Items, func(r cleanupRow) bool { return r.Name == row[1] }) {
			t.Errorf("%q does not find %s", words, row[1])
		}
	}
}

func TestARowNamesTheObjectThatWasSought(t *testing.T) {
	c := record("many", "pull", 0, v1alpha1.Done, "")
	for _, namespace := range []string{"b", "c", "d", "e"} {
		c.Status.Downstreams = append(c.Status.Downstreams, v1alpha1.DownstreamStatus{ObjectRef: configMap(namespace), Outcome: v1alpha1.OutcomeGone, Repair: "fix"})
	}
	says(t, only(c), "/cleanups?q=cm/settings+-n+e", "ConfigMap e/settings", "and 2 more", "1 deleted, 4 gone")
	says(t, only(c), "/orphans?q=cm/settings+-n+e", "1 cleanup matches in the history")
	says(t, only(c), "/cleanups/many", "See its repair", c.WhyAnonymous())
}
