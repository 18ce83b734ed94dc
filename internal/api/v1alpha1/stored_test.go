package v1alpha1_test

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func TestAStoredCleanupOpensWhole(t *testing.T) {
	data, err := os.ReadFile("testdata/stored.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var stored unstructured.Unstructured
	if err := yaml.Unmarshal(data, &stored); err != nil {
		t.Fatal(err)
	}
	var opened v1alpha1.Cleanup
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &opened); err != nil {
		t.Fatal(err)
	}
	written, err := runtime.DefaultUnstructuredConverter.ToUnstructured(opened.DeepCopy())
	if diff := cmp.Diff(stored.Object, written); diff != "" || err != nil {
		t.Errorf("%v (-stored +written):\n%s", err, diff)
	}
}
