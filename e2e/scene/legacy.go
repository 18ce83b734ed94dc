package scene

import (
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

// ClusterPolicy applies one that generates a ConfigMap in each Namespace that opts in, and waits until
// Kyverno acts on it. With orphans, those stay when it is deleted.
func (s *Scene) ClusterPolicy(name, configMap string, orphans bool) {
	s.Helper()
	s.ClusterPolicies(fmt.Sprintf(`
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: %s}
spec:
  rules:
  - name: generate
    match: {any: [{resources: {kinds: [Namespace], selector: {matchLabels: {%s: "on"}}}}]}
    generate:
      {apiVersion: v1, kind: ConfigMap, name: %s, namespace: "{{request.object.metadata.name}}", data: {data: {from: legacy}},
       synchronize: true, generateExisting: true, orphanDownstreamOnPolicyDelete: %t}`, name, s.ID, configMap, orphans))
}

// ClusterPolicies applies a manifest, and waits until Kyverno acts on the ClusterPolicies in it.
func (s *Scene) ClusterPolicies(text string) {
	s.Helper()
	s.Manifest(text)
	objects, err := cluster.Objects(text)
	s.Must(err)
	wait := []string{"wait", "--for=condition=Ready", "--timeout=90s"}
	for _, object := range objects {
		if object.GetKind() == "ClusterPolicy" {
			wait = append(wait, "clusterpolicy/"+object.GetName())
		}
	}
	_, _, err = s.Kubectl(s.Context(), wait...)
	s.Must(err)
	s.Eventually(func() string {
		config, err := s.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(s.Context(), "kyverno-resource-validating-webhook-cfg", metav1.GetOptions{})
		s.Must(err)
		if slices.ContainsFunc(config.Webhooks, func(w admissionregistrationv1.ValidatingWebhook) bool {
			return w.Name == "validate.kyverno.svc-fail" && len(w.Rules) > 0
		}) {
			return ""
		}
		return "Kyverno has no webhook for ClusterPolicies"
	})
}
