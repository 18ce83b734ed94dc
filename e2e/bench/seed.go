package main

import (
	"context"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

func (r rig) seedNamespace(ctx context.Context, name string, labels map[string]string) (*corev1.Namespace, error) {
	return r.Kube.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}, metav1.CreateOptions{})
}

// seedAccount creates a ServiceAccount, and the downstream that a scene.Policy would generate for it.
func (r rig) seedAccount(ctx context.Context, policy, namespace string, i int) error {
	account, err := r.Kube.CoreV1().ServiceAccounts(namespace).Create(ctx,
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("trigger-%d", i)}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return r.seedDownstream(ctx, policy, policy+"-"+account.Name, account)
}

// seedDownstream writes a ConfigMap as Kyverno would, in or beside a trigger of the core group.
func (r rig) seedDownstream(ctx context.Context, policy, name string, trigger metav1.Object) error {
	namespace := trigger.GetNamespace()
	if namespace == "" {
		namespace = trigger.GetName()
	}
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: downstreamLabels(policy, trigger)}}
	if r.distinct {
		configMap.Data = map[string]string{"policy": policy, "namespace": namespace}
	}
	_, err := r.Kube.CoreV1().ConfigMaps(namespace).Create(ctx, configMap, metav1.CreateOptions{FieldManager: scene.KyvernoManager})
	return err
}

func downstreamLabels(policy string, trigger metav1.Object) map[string]string {
	return map[string]string{
		"app.kubernetes.io/managed-by":          "kyverno",
		"generate.kyverno.io/policy-name":       policy,
		"generate.kyverno.io/trigger-uid":       string(trigger.GetUID()),
		"generate.kyverno.io/trigger-name":      trigger.GetName(),
		"generate.kyverno.io/trigger-namespace": trigger.GetNamespace(),
		"generate.kyverno.io/trigger-group":     "",
		"generate.kyverno.io/trigger-version":   "v1",
		"generate.kyverno.io/trigger-kind":      reflect.TypeOf(trigger).Elem().Name(),
	}
}

// edited is revision n of a policy. It has one more condition, which always holds.
func edited(p scene.Policy, n int) string {
	p.Conditions = append([]string{fmt.Sprintf("object.metadata.name != 'edit-%d'", n)}, p.Conditions...)
	return p.YAML()
}
