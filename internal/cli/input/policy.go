package input

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	kyverno "github.com/kyverno/api/api/policies.kyverno.io/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	strictjson "sigs.k8s.io/json"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

var apiVersions = []string{policies.Group + "/v1", policies.Group + "/v1beta1", policies.Group + "/v1alpha1"}

// Policy is a generating policy as a file has it.
type Policy struct {
	File   string
	Object *unstructured.Unstructured
}

func (f *Found) add(file string, document any) error {
	items, isList := document.([]any)
	fields, _ := document.(map[string]any)
	object := &unstructured.Unstructured{Object: fields}
	kind := object.GetKind()
	if strings.HasSuffix(kind, "List") {
		items, isList = fields["items"].([]any)
	}
	_, generates, _ := unstructured.NestedFieldNoCopy(fields, "spec", "generate")
	_, constrains, _ := unstructured.NestedFieldNoCopy(fields, "spec", "matchConstraints")
	switch ours := kind == policies.ClusterKind.Kind || kind == policies.NamespacedKind.Kind; {
	case document == nil:
	case isList:
		for _, item := range items {
			if err := f.add(file, item); err != nil {
				return err
			}
		}
	case ours && slices.Contains(apiVersions, object.GetAPIVersion()):
		f.Policies = append(f.Policies, Policy{file, object})
	case ours:
		return fmt.Errorf("policy %s: apiVersion: must be one of %s, not %q", object.GetName(), strings.Join(apiVersions, ", "), object.GetAPIVersion())
	case generates && constrains, strings.Contains(strings.ToLower(kind), "generatingpolic") && !strings.HasSuffix(kind, "List"):
		// Skipping it would report success for a policy that nobody looked at.
		return fmt.Errorf("policy %s: kind: must be GeneratingPolicy or NamespacedGeneratingPolicy, not %q", object.GetName(), kind)
	default:
		f.Skipped++
	}
	return nil
}

// Compile is cel.Compile, after the checks of form that the API server makes of a stored policy.
func (p Policy) Compile() policies.Policy {
	compiled := cel.Compile(p.Object)
	if err := p.validate(); err != nil {
		compiled.Err = err
	}
	compiled.Err = p.explain(compiled.Err)
	return policies.Stored(compiled, p.Object)
}

// validate finds what would otherwise be dropped in silence: a misspelt field, or
// an annotation's bare `off`, which YAML reads as false.
func (p Policy) validate() error {
	data, err := json.Marshal(p.Object.Object)
	if err != nil {
		return err
	}
	var typed struct {
		APIVersion string                       `json:"apiVersion"`
		Kind       string                       `json:"kind"`
		Metadata   metav1.ObjectMeta            `json:"metadata"`
		Spec       kyverno.GeneratingPolicySpec `json:"spec"`
		Status     json.RawMessage              `json:"status"`
	}
	unknown, err := strictjson.UnmarshalStrict(data, &typed, strictjson.DisallowUnknownFields)
	var mistyped *json.UnmarshalTypeError
	switch {
	case errors.As(err, &mistyped):
		return fmt.Errorf("%s: must be %s, not %s", mistyped.Field, describe(mistyped.Type), mistyped.Value)
	case err != nil:
		return err
	case len(validation.IsDNS1123Subdomain(typed.Metadata.Name)) > 0:
		unknown = append(unknown, fmt.Errorf("metadata.name: must be made of lower-case letters, digits, - and ., not %q", typed.Metadata.Name))
	}
	return errors.Join(unknown...)
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string (put it in quotes)"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "a map"
	default:
		return "a number"
	}
}
