package cel

import (
	"encoding/json"
	"errors"
	"slices"

	policies "github.com/kyverno/api/api/policies.kyverno.io/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	strictjson "sigs.k8s.io/json"
)

// UnknownFields returns the paths in the policy's spec that this package does not
// know. A newer Kyverno may generate more because of them.
func (p *Policy) UnknownFields() []string { return slices.Clone(p.unknownFields) }

func unknownFields(policy *unstructured.Unstructured) ([]string, error) {
	data, err := json.Marshal(map[string]any{"spec": policy.Object["spec"]})
	if err != nil {
		return nil, err
	}
	var typed struct {
		Spec policies.GeneratingPolicySpec `json:"spec"`
	}
	found, err := strictjson.UnmarshalStrict(data, &typed, strictjson.DisallowUnknownFields)
	var paths []string
	for _, problem := range found {
		var field strictjson.FieldError
		if !errors.As(problem, &field) {
			return nil, problem
		}
		paths = append(paths, field.FieldPath())
	}
	return paths, err
}
