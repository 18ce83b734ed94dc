package differential_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// sampleLabel ties a trigger to its policy.
const sampleLabel = "differential"

// sample is one policy, and the trigger that is made for it.
type sample struct {
	corpus, file string
	// id names the policy, and by default the trigger and its namespace.
	id, text string
	object   *unstructured.Unstructured
	policy   *cel.Policy

	kind     kube.Kind
	trigger  *unstructured.Unstructured
	verdict  cel.Verdict
	wanted   cel.Set
	rendered map[cel.Key]*unstructured.Unstructured
}

func samples(t *testing.T) []*sample {
	own, err := filepath.Glob("testdata/*.yaml")
	must(t, err)
	var all []*sample
	for _, file := range own {
		all = append(all, load(t, "testdata", file, len(all)))
	}
	shared := filepath.Join(cluster.Root(), "..", "shared", "policies")
	accepted, err := os.ReadFile(filepath.Join(shared, "accepted.tsv"))
	if os.IsNotExist(err) {
		t.Log("skipped ../shared/policies, which is absent")
		return all
	}
	must(t, err)
	for line := range strings.Lines(string(accepted)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[1] == "yes" {
			all = append(all, load(t, "shared", filepath.Join(shared, fields[0]), len(all)))
		}
	}
	return all
}

// load isolates a policy, since many share a name and trigger on every Namespace.
// Its own rules, selectors, conditions and generate entries all stay.
func load(t *testing.T, corpus, file string, n int) *sample {
	data, err := os.ReadFile(file)
	must(t, err)
	s := &sample{corpus: corpus, file: filepath.Base(filepath.Dir(file)) + "/" + filepath.Base(file), id: fmt.Sprintf("sample%03d", n)}
	// Names that two policies spell out, and under which they would generate the same object.
	s.text = strings.NewReplacer("filtered-ns", s.id, "gpol-skip-background-ns", s.id).Replace(string(data))
	objects, err := cluster.Objects(s.text)
	must(t, err)
	if len(objects) != 1 {
		t.Fatalf("%s has %d objects, not one policy", file, len(objects))
	}
	s.object = objects[0]
	s.object.SetName(s.id)
	// The trigger comes after the policy, so this would only have Kyverno evaluate every other sample's objects.
	unstructured.RemoveNestedField(s.object.Object, "spec", "evaluation", "generateExisting")
	s.policy = cel.Compile(s.object)

	if s.only(admissionregistrationv1.Delete) {
		// On DELETE a condition has no object to read.
		must(t, unstructured.SetNestedField(s.object.Object, s.id, "spec", "matchConstraints", "objectSelector", "matchLabels", sampleLabel))
	} else {
		// A condition gets the policy a webhook of its own, so Kyverno hears only of its own trigger.
		conditions, _, err := unstructured.NestedSlice(s.object.Object, "spec", "matchConditions")
		must(t, err)
		own := map[string]any{"name": sampleLabel, "expression": fmt.Sprintf("object.metadata.?labels[?'%s'].orValue('') == '%s'", sampleLabel, s.id)}
		must(t, unstructured.SetNestedSlice(s.object.Object, append(conditions, own), "spec", "matchConditions"))
	}
	if s.policy = cel.Compile(s.object); s.policy.Err != nil {
		t.Fatalf("Kyverno accepts %s, and we do not: %v", file, s.policy.Err)
	}
	return s
}

func (s *sample) only(operation admissionregistrationv1.OperationType) bool {
	rules := s.policy.Rules()
	return len(rules) > 0 && slices.Equal(rules[0].Operations, []admissionregistrationv1.OperationType{operation})
}

// missingKind names a kind that the policy needs and that is not built in, or returns "".
func (s *sample) missingKind(catalog *kube.Catalog) string {
	resources := policies.TriggerResources(s.policy)
	for _, lookup := range s.policy.Lookups() {
		resources = append(resources, lookup.Resource)
	}
	for _, resource := range resources {
		if _, served := catalog.ByResource(resource); !served && !resource.Empty() {
			return resource.String()
		}
	}
	for _, output := range s.policy.Outputs() {
		if _, served := policies.OutputKind(output, catalog); !served && output.Kind != "" {
			return schema.GroupKind{Group: output.Group, Kind: output.Kind}.String()
		}
	}
	return ""
}

// callsOut reports whether Kyverno would leave the cluster to run the policy. It is not given those.
func (s *sample) callsOut() bool {
	return slices.ContainsFunc(s.policy.Unrepeatable(), func(input string) bool {
		input = strings.ToLower(input)
		return strings.Contains(input, "http") || strings.Contains(input, "image") || strings.Contains(input, "globalcontext")
	})
}
