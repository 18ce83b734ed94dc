package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

// The workload: Namespaces, which are the usual trigger and the only kind that
// gpol-reaper keeps whole, under policies that all cover them. A quarter each opt in by objectSelector,
// namespaceSelector, labels['k'] == 'on' and orValue. The measurements admission, calls and sweep share it.
const (
	policyCount = 100
	// perTrigger is how many policies each trigger matches, with one downstream from each.
	perTrigger = 3
	// stageLabel is read by every policy.
	stageLabel = "stage"
	// revisionLabel is read by none.
	revisionLabel = "revision"

	notRetired = "object.metadata.?labels[?'" + stageLabel + "'].orValue('') != 'retired'"
)

// policyName is also the key of the policy's opt-in label.
func policyName(i int) string { return fmt.Sprintf("policy-%03d", i) }

// workloadPolicy opts in by one of four forms.
func workloadPolicy(i int) scene.Policy {
	p := scene.Policy{Name: policyName(i)}
	switch i % 4 {
	case 0:
		p.Constraints = selector("objectSelector", p.Name)
	case 1:
		p.Conditions = []string{byKey(p.Name)}
	case 2:
		p.Conditions = []string{fmt.Sprintf("object.metadata.?labels[?'%s'].orValue('') == 'on'", p.Name)}
	case 3:
		p.Constraints = selector("namespaceSelector", p.Name)
	}
	p.Conditions = append(p.Conditions, notRetired)
	return p
}

func selector(field, key string) string {
	return fmt.Sprintf("%s: {matchLabels: {%s: 'on'}}", field, key)
}
func byKey(key string) string { return fmt.Sprintf("object.metadata.labels['%s'] == 'on'", key) }

// matchedBy names the policies that trigger i matches.
func matchedBy(i int) (names [perTrigger]string) {
	for n := range names {
		names[n] = policyName((i + n) % policyCount)
	}
	return names
}

func triggerName(i int) string { return fmt.Sprintf("trigger-%05d", i) }

func workloadTrigger(i int) *corev1.Namespace {
	labels := map[string]string{stageLabel: "live", revisionLabel: "0", "team": fmt.Sprintf("team-%d", i%50)}
	for _, name := range matchedBy(i) {
		labels[name] = "on"
	}
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: triggerName(i), Labels: labels}}
}

func (r rig) seedPolicies(ctx context.Context) error {
	return inParallel(ctx, 0, policyCount, func(ctx context.Context, i int) error {
		p := workloadPolicy(i)
		if r.distinct {
			p.Generate = "generator.Apply(object.metadata.name, [" + scene.Object("v1", "ConfigMap", "'"+p.Name+"'", "'data': dyn({'policy': dyn('"+p.Name+"'), 'namespace': object.metadata.name})") + "])"
		}
		return r.Apply(ctx, p.YAML())
	})
}

// seedTriggers creates the triggers from ≤ i < to, and what Kyverno would generate for them.
func (r rig) seedTriggers(ctx context.Context, from, to int) ([]*corev1.Namespace, error) {
	triggers := make([]*corev1.Namespace, to-from)
	err := inParallel(ctx, from, to, func(ctx context.Context, i int) (err error) {
		triggers[i-from], err = r.Kube.CoreV1().Namespaces().Create(ctx, workloadTrigger(i), metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return nil, err
	}
	return triggers, inParallel(ctx, from, to, func(ctx context.Context, i int) error {
		for _, policy := range matchedBy(i) {
			if err := r.seedDownstream(ctx, policy, policy, triggers[i-from]); err != nil {
				return err
			}
		}
		return nil
	})
}

// harmlessEdit changes a label of trigger 0, and no verdict.
type harmlessEdit struct{ what, label string }

var harmlessEdits = []harmlessEdit{
	{"a label that no policy reads", revisionLabel},
	{"a label that one policy reads", policyName(49)},
	{"a label that all 100 read", stageLabel},
}

// readEdits is how many of those change what a policy reads, and so must reach the webhook.
const readEdits = 2

// apply updates the trigger in place.
func (e harmlessEdit) apply(ctx context.Context, r rig, trigger *corev1.Namespace) error {
	trigger.Labels[e.label] = "v" + trigger.ResourceVersion
	updated, err := r.Kube.CoreV1().Namespaces().Update(ctx, trigger, metav1.UpdateOptions{})
	if err == nil {
		*trigger = *updated
	}
	return err
}
