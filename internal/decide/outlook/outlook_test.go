package outlook

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

const policy = `
kind: GeneratingPolicy
metadata: {name: p, annotations: {%s}}
spec:
  evaluation: {synchronize: {enabled: true}, %s}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}]}
  generate: [{expression: "generator.Apply('a', [{'apiVersion': 'v1', 'kind': 'ConfigMap', 'metadata': {'name': 'a'}}])"}]
`

func TestOutlook(t *testing.T) {
	const auto, noAdmission = "gpol-reaper.io/cleanup: auto", "admission: {enabled: false}"
	for name, c := range map[string]struct {
		annotations, evaluation string
		server                  time.Duration
		cleaning                report.Cleaning
		why, delay              string
		errors                  int
	}{
		"no admission":           {"", noAdmission, 0, report.OnApproval, "admission is disabled", "", 0},
		"no admission, but auto": {auto, noAdmission, 0, report.Automatic, "lifts the holds", "", 0},
		"an unknown field":       {"", "twins: true", 0, report.Automatic, "It has spec.evaluation.twins", "", 0},
		"the server's delay":     {"", "", time.Hour, report.Automatic, "kept for 1h0m0s", "1h0m0s", 0},
		"its own delay":          {"gpol-reaper.io/delay: 5m", "", time.Hour, report.Automatic, "kept for 5m0s", "5m0s", 0},
		"its own is none":        {"gpol-reaper.io/delay: 0s", "", time.Hour, report.Automatic, "lists UPDATE", "", 0},
		"a bad delay beats auto": {auto + ", gpol-reaper.io/delay: 2d", "", time.Hour, report.OnApproval, "acts as confirm", "", 1},
	} {
		var object unstructured.Unstructured
		if err := yaml.Unmarshal(fmt.Appendf(nil, policy, c.annotations, c.evaluation), &object); err != nil {
			t.Fatal(err)
		}
		got := Of(policies.Annotated(cel.Compile(&object), object.GetAnnotations()), judge.Settings{Delay: c.server})
		if got.Cleaning != c.cleaning || !strings.Contains(strings.Join(got.Why, " "), c.why) || got.Delay != c.delay || len(got.Errors) != c.errors {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestDriftInForce(t *testing.T) {
	const key = "gpol-reaper.io/drift: "
	for name, c := range map[string]struct {
		annotations    string
		server         judge.Settings
		unsynchronized bool
		want           annotation.Drift
		why            string
	}{
		"the default":       {want: "repair", why: "is repaired"},
		"the server's":      {server: judge.Settings{Drift: "off"}, want: "off", why: "--drift=off"},
		"its own wins":      {annotations: key + "report", server: judge.Settings{Drift: "off"}, want: "report", why: "annotation gpol-reaper.io/drift=report"},
		"misspelt":          {annotations: key + "Repair", want: "report", why: "misspelt"},
		"observed":          {annotations: key + "repair", server: judge.Settings{Observe: true}, want: "report", why: "observe mode"},
		"off, and observed": {annotations: key + `"off"`, server: judge.Settings{Observe: true}, want: "off", why: "drift=off"},
		"not synchronized":  {unsynchronized: true, want: "off", why: "not synchronized"},
	} {
		var object unstructured.Unstructured
		text := strings.Replace(fmt.Sprintf(policy, c.annotations, ""), "true", fmt.Sprint(!c.unsynchronized), 1)
		if err := yaml.Unmarshal([]byte(text), &object); err != nil {
			t.Fatal(err)
		}
		got := Of(policies.Annotated(cel.Compile(&object), object.GetAnnotations()), c.server)
		if got.Drift != c.want || !strings.Contains(got.DriftWhy, c.why) || got.Uncompared() != (c.want == "off" && !c.unsynchronized) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
