// Package reports keeps one PolicyReport in each namespace that has findings.
package reports

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Name is that of every report, of its source, of its field manager and of its manager in the label.
const Name = "gpol-reaper"

const managedBy = "app.kubernetes.io/managed-by"

// named selects the only reports that the chart lets us see. A server may ignore it, so every reader checks the name again.
var named = metav1.ListOptions{FieldSelector: "metadata.name=" + Name}

// API is one group's kind of report. The groups agree in every field that we write.
type API struct {
	Resource schema.GroupVersionResource
	Kind     string
}

func (a API) String() string { return a.Resource.GroupResource().String() }

// APIs are in order of preference. Only one is written, or a reader of both would count everything
// twice, and `kubectl get polr` shows only the first.
var APIs = []API{
	{schema.GroupVersionResource{Group: "wgpolicyk8s.io", Version: "v1alpha2", Resource: "policyreports"}, "PolicyReport"},
	{schema.GroupVersionResource{Group: "openreports.io", Version: "v1alpha1", Resource: "reports"}, "Report"},
}

type policyReport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Content           `json:",inline"`
}

// Content is what a report says. It has the fields that we leave empty too, so that an edit of them shows.
type Content struct {
	Scope         *corev1.ObjectReference `json:"scope,omitempty"`
	ScopeSelector *metav1.LabelSelector   `json:"scopeSelector,omitempty"`
	Summary       map[string]int64        `json:"summary"`
	Results       []result                `json:"results"`
}

type result struct {
	Source     string                   `json:"source"`
	Category   string                   `json:"category"`
	Policy     string                   `json:"policy"`
	Rule       string                   `json:"rule"`
	Result     string                   `json:"result"`
	Severity   string                   `json:"severity"`
	Scored     bool                     `json:"scored"`
	Message    string                   `json:"message"`
	Resources  []corev1.ObjectReference `json:"resources,omitempty"`
	Properties map[string]string        `json:"properties,omitempty"`
	// Timestamp is when the result was first seen as it is.
	Timestamp metav1.Timestamp `json:"timestamp"`
}

// ours is still true of a report whose label someone has changed.
func ours(o metav1.Object) bool {
	return o.GetName() == Name && (o.GetLabels()[managedBy] == Name ||
		slices.ContainsFunc(o.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == Name }))
}
