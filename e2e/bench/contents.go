package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

const (
	rotatedNamespaces = 1000
	changeSamples     = 20
	// staysFor is longer than Kyverno takes to undo an update.
	staysFor = 1500 * time.Millisecond
)

// copying is a policy whose ConfigMap has the value of an expression.
func copying(value string) scene.Policy {
	return scene.Policy{Name: optIn, Constraints: selector("objectSelector", optIn),
		Generate: "generator.Apply(object.metadata.name, [" + scene.Object("v1", "ConfigMap", "'copy'", "'data': dyn({'value': "+value+"})") + "])"}
}

// generateCopies applies a policy, and waits until Kyverno has generated for so many new namespaces.
func (r rig) generateCopies(ctx context.Context, policy scene.Policy, count int) error {
	if err := errors.Join(r.Apply(ctx, policy.YAML()), r.WaitPolicy(ctx, "", policy.Name)); err != nil {
		return err
	}
	// Kyverno chokes on a long queue.
	const step = 100
	for from := 0; from < count; from += step {
		err := inParallel(ctx, from, min(count, from+step), func(ctx context.Context, i int) error {
			_, err := r.seedNamespace(ctx, triggerName(i), map[string]string{optIn: "on", "value": "0"})
			return err
		})
		if err = errors.Join(err, r.Drain(ctx)); err != nil {
			return err
		}
	}
	events, err := r.watchGenerated(ctx, policy.Name, count)
	if err == nil {
		events.Stop()
	}
	return err
}

// timeUntilRight makes a change, and returns when so many ConfigMaps have had a value for a while. The time ends at the last write that they needed.
func (r rig) timeUntilRight(ctx context.Context, value string, count int, change func() error) (took time.Duration, _ error) {
	configMaps, options := r.Kube.CoreV1().ConfigMaps(metav1.NamespaceAll), metav1.ListOptions{LabelSelector: downstream.PolicyLabel, Limit: 1}
	list, err := configMaps.List(ctx, options)
	if err != nil {
		return 0, err
	}
	options.ResourceVersion, options.Limit = list.ResourceVersion, 0
	events, err := configMaps.Watch(ctx, options)
	if err != nil {
		return 0, err
	}
	defer events.Stop()
	started, right := time.Now(), sets.New[string]()
	if err := change(); err != nil {
		return 0, err
	}
	for wait := patience; ; {
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(wait):
			if len(right) < count {
				return 0, fmt.Errorf("%d of %d ConfigMaps have the new value", len(right), count)
			}
			return took, nil
		case event, open := <-events.ResultChan():
			if err := watchError(event, open); err != nil {
				return 0, err
			}
			if o := event.Object.(*corev1.ConfigMap); o.Data["value"] != value {
				right.Delete(o.Namespace)
			} else if !right.Has(o.Namespace) {
				right.Insert(o.Namespace)
				took = time.Since(started)
			}
			if wait = patience; len(right) == count {
				wait = staysFor
			}
		}
	}
}

func (r rig) setSource(ctx context.Context, name, value string) error {
	return r.Apply(ctx, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: %s}, data: {value: %q}}", name, value))
}

func source(name string) string {
	return "dyn(resource.Get('v1', 'configmaps', 'default', " + name + ")).data.value"
}

// measureRotation has an edit of the policy start Kyverno's pass, which is the same work as its hourly one.
//
// Measured: From the edit of a ConfigMap whose value 1,000 namespaces copy, until the last copy has it and none has lost it for
// 1.5 s.
// Baseline: Kyverno alone, from an edit of the policy.
// Checked: Every copy has the new value.
func measureRotation(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	count, policy := s.of(rotatedNamespaces), copying(source("'source'"))
	if err := errors.Join(r.setSource(ctx, "source", "first"), r.generateCopies(ctx, policy, count), r.setSource(ctx, "source", "second")); err != nil {
		return nil, err
	}
	pass, err := r.timeUntilRight(ctx, "second", count, func() error { return r.Apply(ctx, edited(policy, 1)) })
	if err = errors.Join(err, r.waitIdle(ctx)); err != nil {
		return nil, fmt.Errorf("with Kyverno alone: %w", err)
	}
	reaper, err := r.newReplica(ctx, cluster.ReaperOptions{})
	if err != nil {
		return nil, err
	}
	if _, err := reaper.start(ctx, count); err != nil {
		return nil, err
	}
	ours, err := r.timeUntilRight(ctx, "third", count, func() error { return r.setSource(ctx, "source", "third") })
	if err != nil {
		return nil, fmt.Errorf("with gpol-reaper: %w", err)
	}
	m, err := reaper.metrics(ctx)
	return []row{
		ratioRow(fmt.Sprintf("One source rotated into %d namespaces, until the last is right, against Kyverno's own pass", count), pass, ours, 1.3),
		{what: "The same: UpdateRequests", ours: fmt.Sprint(m["gpol_reaper_update_requests_total"])},
	}, err
}

// measureLookedUp makes the same change in two places. gpol-reaper runs for both, since Kyverno alone may undo its update for an hour.
//
// Measured: What measureRotation times, for one namespace and a ConfigMap of its own. 20 samples.
// Baseline: The same change made to a label of the trigger.
// Checked: The copy has the new value.
func measureLookedUp(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	count := s.of(changeSamples)
	err = inParallel(ctx, 0, count, func(ctx context.Context, i int) error { return r.setSource(ctx, triggerName(i), "0") })
	if err = errors.Join(err, r.generateCopies(ctx, copying("object.metadata.labels.value + "+source("object.metadata.name")), count)); err != nil {
		return nil, err
	}
	reaper, err := r.newReplica(ctx, cluster.ReaperOptions{})
	if err != nil {
		return nil, err
	}
	if _, err := reaper.start(ctx, count); err != nil {
		return nil, err
	}
	var onTrigger, lookedUp []time.Duration
	for i := range count {
		first, err := r.timeUntilRight(ctx, "10", 1, func() error {
			_, err := r.Kube.CoreV1().Namespaces().Patch(ctx, triggerName(i), types.MergePatchType, []byte(`{"metadata":{"labels":{"value":"1"}}}`), metav1.PatchOptions{})
			return err
		})
		if err != nil {
			return nil, err
		}
		second, err := r.timeUntilRight(ctx, "11", 1, func() error {
			_, err := r.Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).Patch(ctx, triggerName(i), types.MergePatchType, []byte(`{"data":{"value":"1"}}`), metav1.PatchOptions{})
			return err
		})
		if err != nil {
			return nil, err
		}
		onTrigger, lookedUp = append(onTrigger, first), append(lookedUp, second)
	}
	const what = "A looked-up object changes, until the downstream is right, against the same change on the trigger: "
	return []row{
		ratioRow(what+"p50", percentile(onTrigger, 50), percentile(lookedUp, 50), 2),
		ratioRow("The same: p90", percentile(onTrigger, 90), percentile(lookedUp, 90), noTarget),
	}, nil
}
