package kyverno

import (
	"encoding/json"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const defaultConfigMap = "kyverno"

// config is the part of Kyverno's ConfigMap that matters here.
type config struct {
	filters         ResourceFilters
	selectors       selectors
	matchConditions []admissionregistrationv1.MatchCondition
}

type selectors struct {
	Namespace *metav1.LabelSelector `json:"namespaceSelector"`
	Object    *metav1.LabelSelector `json:"objectSelector"`
}

func configOf(c *corev1.ConfigMap, _ *config) config {
	return config{
		filters:         ParseFilters(c.Data["resourceFilters"]),
		selectors:       decoded[selectors](c.Data["webhooks"]),
		matchConditions: decoded[[]admissionregistrationv1.MatchCondition](c.Data["matchConditions"]),
	}
}

// decoded drops all of a key that does not parse, as Kyverno does.
func decoded[T any](text string) (none T) {
	var value T
	if json.Unmarshal([]byte(text), &value) != nil {
		return none
	}
	return value
}
