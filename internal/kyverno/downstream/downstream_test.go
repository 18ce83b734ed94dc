package downstream_test

import (
	"encoding/json"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

const prefix = "generate.kyverno.io/"

func labels(changes map[string]string) map[string]string {
	all := map[string]string{
		downstream.ManagedByLabel: "kyverno", downstream.PolicyLabel: "p", prefix + "trigger-uid": "1", prefix + "trigger-name": "app",
		prefix + "trigger-namespace": "team", prefix + "trigger-group": "", prefix + "trigger-kind": "ServiceAccount",
	}
	maps.Copy(all, changes)
	maps.DeleteFunc(all, func(_, value string) bool { return value == "absent" })
	return all
}

func owns(t *testing.T, manager, field string, labels map[string]string) metav1.ManagedFieldsEntry {
	keys := map[string]struct{}{}
	for key := range labels {
		keys["f:"+key] = struct{}{}
	}
	raw, err := json.Marshal(map[string]map[string]map[string]struct{}{"f:metadata": {field: keys}})
	if err != nil {
		t.Fatal(err)
	}
	return metav1.ManagedFieldsEntry{Manager: manager, FieldsV1: metav1.NewFieldsV1(string(raw))}
}

func TestOrigin(t *testing.T) {
	const kyverno = "background-controller"
	by := func(manager string, labels map[string]string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Labels: labels, ManagedFields: []metav1.ManagedFieldsEntry{owns(t, manager, "f:labels", labels)}}
	}
	inherited := by("kube-controller-manager", labels(nil))
	inherited.OwnerReferences = []metav1.OwnerReference{{Controller: ptr.To(true)}}
	repointed := by(kyverno, labels(map[string]string{prefix + "trigger-name": "absent"}))
	repointed.Labels = labels(nil)
	for name, c := range map[string]struct {
		kind string
		meta metav1.ObjectMeta
		want downstream.Origin
	}{
		"created":             {"Secret", by(kyverno, labels(nil)), downstream.Generated},
		"applied":             {"Secret", by("kyverno-generate", labels(nil)), downstream.Generated},
		"copied":              {"Secret", by("kubectl-create", labels(nil)), downstream.Copied},
		"restored":            {"Secret", metav1.ObjectMeta{Labels: labels(nil)}, downstream.Copied},
		"one label edited":    {"Secret", repointed, downstream.Copied},
		"only annotations":    {"Secret", metav1.ObjectMeta{Labels: labels(nil), ManagedFields: []metav1.ManagedFieldsEntry{owns(t, kyverno, "f:annotations", labels(nil))}}, downstream.Copied},
		"taken over":          {"Secret", by(kyverno, labels(map[string]string{downstream.ManagedByLabel: "Helm"})), downstream.Copied},
		"inherited rule-name": {"Secret", by(kyverno, labels(map[string]string{prefix + "rule-name": "r"})), downstream.Mixed},
		"ClusterPolicy":       {"Secret", by(kyverno, labels(map[string]string{prefix + "rule-name": "r", prefix + "trigger-name": "absent"})), downstream.Foreign},
		"endpoints":           {"Endpoints", by("kube-controller-manager", labels(nil)), downstream.Foreign},
		"endpoint slice":      {"EndpointSlice", inherited, downstream.Foreign},
		"Kyverno's request":   {"UpdateRequest", by(kyverno, map[string]string{downstream.PolicyLabel: "p"}), downstream.Foreign},
		"unlabelled":          {"Secret", by(kyverno, nil), downstream.Foreign},
	} {
		if got := downstream.Parse(corev1.SchemeGroupVersion.WithKind(c.kind), &c.meta, downstream.Managers()).Origin; got != c.want {
			t.Errorf("%s: got origin %d, want %d", name, got, c.want)
		}
	}
}

func TestTenantHoldsBothObjectAndTrigger(t *testing.T) {
	ofNamespace := map[string]string{prefix + "trigger-kind": "Namespace", prefix + "trigger-namespace": "", prefix + "trigger-name": "team"}
	for _, c := range []struct {
		namespace string
		changes   map[string]string
		want      string
	}{{"team", nil, "team"}, {"other", nil, ""}, {"", nil, ""}, {"team", ofNamespace, "team"}, {"other", ofNamespace, ""}} {
		meta := &metav1.ObjectMeta{Namespace: c.namespace, Labels: labels(c.changes)}
		if got := downstream.Parse(corev1.SchemeGroupVersion.WithKind("Secret"), meta, nil).Tenant(); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
