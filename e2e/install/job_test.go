package install

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// Kyverno alone leaves the Secret of a namespace that leaves this selector.
// Only a role that was written for Kyverno lets anyone delete it.
const policyTemplate = `
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: NAME}
spec:
  evaluation: {synchronize: {enabled: true}}
  matchConstraints:
    objectSelector: {matchLabels: {NAME: "on"}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}]
  generate:
    - expression: >-
        generator.Apply(object.metadata.name, [{"apiVersion": dyn("v1"), "kind": dyn("Secret"), "metadata": dyn({"name": "NAME"})}])
`

// job is a policy with two triggers, one of which is to lose its match.
type job struct {
	policy           string
	leaving, staying *corev1.Secret
}

func (s site) newJob(policy string) job {
	s.Helper()
	s.must(s.Apply(s.Context(), strings.ReplaceAll(policyTemplate, "NAME", policy)))
	s.must(s.WaitPolicy(s.Context(), "", policy))
	return job{policy, s.optIn(policy, "leaving"), s.optIn(policy, "staying")}
}

func (s site) optIn(policy, role string) *corev1.Secret {
	s.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: policy + "-" + role, Labels: map[string]string{policy: "on"}}}
	s.must(s.Client.Create(s.Context(), namespace))
	var downstream corev1.Secret
	s.eventually("Kyverno has generated for "+namespace.Name, func() error {
		return s.Client.Get(s.Context(), client.ObjectKey{Namespace: namespace.Name, Name: policy}, &downstream)
	})
	return &downstream
}

// finish removes the label, and checks that the webhook saw it, that the orphan
// went, and that the other downstream did not.
func (s site) finish(j job) {
	s.Helper()
	unlabel := []string{"label", "namespace", j.leaving.Namespace, j.policy + "-"}
	s.eventually("the webhook warns of the lost match", func() error {
		_, warnings, err := s.Kubectl(s.Context(), append(unlabel, "--dry-run=server")...)
		if err == nil && !strings.Contains(warnings, j.policy) {
			return fmt.Errorf("kubectl printed %q", warnings)
		}
		return err
	})
	s.kubectl(unlabel...)
	s.eventually("the Cleanup is done", func() error { return s.cleanedUp(j) })
	s.eventually("the orphan is gone", func() error {
		if err := s.Client.Get(s.Context(), client.ObjectKeyFromObject(j.leaving), &corev1.Secret{}); err != nil {
			return client.IgnoreNotFound(err)
		}
		return errors.New("it is there")
	})
	s.untouched(j.staying)
}

func (s site) cleanedUp(j job) error {
	var cleanups v1alpha1.CleanupList
	if err := s.Client.List(s.Context(), &cleanups, client.InNamespace(cluster.Namespace)); err != nil {
		return err
	}
	last := errors.New("there is no Cleanup")
	for _, c := range cleanups.Items {
		if c.Spec.Trigger.Name != j.leaving.Namespace {
			continue
		}
		if c.Status.Phase == v1alpha1.Done {
			return nil
		}
		last = fmt.Errorf("%s is %s: %s", c.Name, c.Status.Phase, c.Status.Message)
	}
	return last
}

// untouched returns the downstream as it is now, if it was never deleted.
func (s site) untouched(downstream *corev1.Secret) *corev1.Secret {
	s.Helper()
	var live corev1.Secret
	s.must(s.Client.Get(s.Context(), client.ObjectKeyFromObject(downstream), &live))
	if live.UID != downstream.UID || live.DeletionTimestamp != nil {
		s.Fatalf("%s/%s was deleted", live.Namespace, live.Name)
	}
	return &live
}
