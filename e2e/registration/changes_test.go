package registration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

// counted sums one of the API server's own counters for the first webhook.
func (s site) counted(metric string) (sum float64) {
	text, err := s.Kube.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(s.Context())
	s.must(err)
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, metric+"{") && strings.Contains(line, "transitions.gpol-reaper.io") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			s.must(err)
			sum += value
		}
	}
	return sum
}

func TestAnUnreadChangeMakesNoCall(t *testing.T) {
	s := newSite(t)
	s.must(s.Apply(t.Context(), "{apiVersion: v1, kind: ConfigMap, metadata: {name: changes, namespace: default, labels: {k1: a}}, data: {a: b}}"))
	policies := []*cel.Policy{s.policyIf(`has(object.data.a.deeper) || object.data['"]\\\n'] == 'é'`, "", `""`, "v1", "configmaps")}
	for i := range 100 {
		policies = append(policies, s.policyIf(fmt.Sprintf("has(object.metadata.labels.k%d)", i), "", `""`, "v1", "configmaps"))
	}
	url, caBundle := s.echo()
	s.must(webhook.Registration{URL: url}.Apply(t.Context(), s.Kube.AdmissionregistrationV1(), policies, caBundle))
	s.reaches("/validate", "-n", "default", "label", "configmap", "changes", "k2=a")

	const calls = "apiserver_admission_webhook_request_total"
	for _, c := range []struct {
		patch string
		want  float64
	}{
		{`{"metadata": {"labels": {"unread": "a"}, "annotations": {"k1": "b"}}, "data": {"b": "c"}}`, 0},
		{`{"metadata": {"labels": {"unread": null}}}`, 0},
		{`{"metadata": {"labels": {"k99": "a"}}}`, 1},
		{`{"metadata": {"labels": {"k99": "b"}}}`, 1},
		{`{"metadata": {"labels": {"k99": null}}}`, 1},
		{`{"metadata": {"labels": null}}`, 1},
		{`{"data": {"a": "c"}}`, 1},
		{`{"data": {"b": "d"}}`, 0},
	} {
		before := s.counted(calls)
		_, _, err := s.Kubectl(t.Context(), "-n", "default", "patch", "configmap", "changes", "--type=merge", "-p", c.patch)
		s.must(err)
		if got := s.counted(calls) - before; got != c.want {
			t.Errorf("%s made %v calls, want %v", c.patch, got, c.want)
		}
	}
	if failed := s.counted("apiserver_admission_match_condition_evaluation_errors_total"); failed > 0 {
		t.Errorf("the condition failed %v times", failed)
	}
}

func TestTheConditionOfRealPoliciesIsAccepted(t *testing.T) {
	files, _ := filepath.Glob("../differential/testdata/*.yaml")
	shared, _ := filepath.Glob(filepath.Join(cluster.Root(), "..", "shared", "policies", "*", "*.yaml"))
	s := newSite(t)
	var partial []*cel.Policy
	for _, file := range append(files, shared...) {
		text, err := os.ReadFile(file)
		s.must(err)
		objects, err := cluster.Objects(string(text))
		s.must(err)
		// One that reads the whole object would leave no condition to accept.
		if p := cel.Compile(objects[0]); !slices.ContainsFunc(p.MatchReads(), func(path []string) bool { return len(path) == 0 }) {
			partial = append(partial, p)
		}
	}
	url, caBundle := s.echo()
	s.must(webhook.Registration{URL: url}.Apply(t.Context(), s.Kube.AdmissionregistrationV1(), partial, caBundle))
	conditions := s.configuration().Webhooks[0].MatchConditions
	if len(conditions) == 0 || !strings.Contains(conditions[len(conditions)-1].Expression, "oldObject") {
		t.Errorf("%d policies got the conditions %v", len(partial), conditions)
	}
	t.Logf("%d of %d policies read only a part of the object", len(partial), len(files)+len(shared))
}
