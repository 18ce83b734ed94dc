package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

const (
	cleanupRounds    = 5
	cleanupsPerBlock = 10
	optIn            = "opt-in"
	// timed keeps the policy off other namespaces, for each of which Kyverno would queue a request that fails.
	timed = "timed"
)

// measureCleanup uses one policy for both sides. Kyverno cleans up by itself when
// the label turns to another value, and not when the label is removed.
//
// Measured: From sending the update until a watch reports the downstream deleted. The policy has labels['k'] == 'on' and the label
// is removed, which Kyverno alone leaves behind. A second row sets it to off, so that Kyverno deletes through the gate. 50 samples
// of each in 5 blocks, each taken when no UpdateRequest exists.
// Baseline: The label set to off, with gpol-reaper stopped and both its webhook and its gate removed.
// Checked: The downstream that went is the trigger's.
func measureCleanup(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	if err := r.applyOptIn(ctx); err != nil {
		return nil, err
	}
	reaper, err := r.newReplica(ctx, cluster.ReaperOptions{})
	if err != nil {
		return nil, err
	}

	var baseline, ours, gated []time.Duration
	for range s.of(cleanupRounds) {
		// While gpol-reaper is stopped, neither its webhook nor its gate may be tried.
		restore, err := r.unregister(ctx)
		if err != nil {
			return nil, err
		}
		block, err := r.timeCleanups(ctx, turnOff, nil)
		if err = errors.Join(err, restore()); err != nil {
			return nil, fmt.Errorf("with Kyverno alone: %w", err)
		}
		baseline = append(baseline, block...)

		if _, err := reaper.start(ctx, 0); err != nil {
			return nil, err
		}
		if block, err = r.timeCleanups(ctx, remove, nil); err != nil {
			return nil, fmt.Errorf("with gpol-reaper: %w", err)
		}
		ours = append(ours, block...)
		block, err = r.timeCleanups(ctx, turnOff, nil)
		if err = errors.Join(err, reaper.Stop()); err != nil {
			return nil, fmt.Errorf("with Kyverno behind the gate: %w", err)
		}
		gated = append(gated, block...)
	}
	alone := percentile(baseline, 50)
	return []row{
		ratioRow("Update to gone, against Kyverno alone on a case that it cleans itself: p50", alone, percentile(ours, 50), 1.8),
		ratioRow("Kyverno's own case behind the gate, against Kyverno alone: p50", alone, percentile(gated, 50), 1.3),
	}, nil
}

func (r rig) applyOptIn(ctx context.Context) error {
	if err := r.Apply(ctx, scene.Policy{Name: optIn, Constraints: selector("objectSelector", timed), Conditions: []string{byKey(optIn)}}.YAML()); err != nil {
		return err
	}
	return r.WaitPolicy(ctx, "", optIn)
}

func turnOff(labels map[string]string) { labels[optIn] = "off" }
func remove(labels map[string]string)  { delete(labels, optIn) }

// timeCleanups has Kyverno generate for new namespaces, and opts them out one by one.
// prepare, which may be nil, runs before each.
func (r rig) timeCleanups(ctx context.Context, optOut func(labels map[string]string), prepare func() error) ([]time.Duration, error) {
	namespaces := r.Kube.CoreV1().Namespaces()
	triggers := make([]*corev1.Namespace, cleanupsPerBlock)
	err := inParallel(ctx, 0, len(triggers), func(ctx context.Context, i int) (err error) {
		meta := metav1.ObjectMeta{GenerateName: "trigger-", Labels: map[string]string{optIn: "on", timed: "on"}}
		triggers[i], err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return nil, err
	}
	events, err := r.watchGenerated(ctx, optIn, len(triggers))
	if err != nil {
		return nil, err
	}
	defer events.Stop()

	var samples []time.Duration
	for _, trigger := range triggers {
		if prepare != nil {
			if err := prepare(); err != nil {
				return nil, err
			}
		}
		optOut(trigger.Labels)
		started := time.Now()
		if _, err := namespaces.Update(ctx, trigger, metav1.UpdateOptions{}); err != nil {
			return nil, err
		}
		event, err := next(ctx, events)
		if err != nil {
			return nil, err
		}
		samples = append(samples, time.Since(started))
		if downstream := event.Object.(*corev1.ConfigMap); event.Type != watch.Deleted || downstream.Namespace != trigger.Name {
			return nil, fmt.Errorf("expected the downstream in %s to go, but the one in %s was %s", trigger.Name, downstream.Namespace, event.Type)
		}
		if err := r.waitIdle(ctx); err != nil {
			return nil, err
		}
	}
	return samples, nil
}

// waitIdle keeps samples apart: Kyverno fails on a missing key, and retries
// that request several times, in the queue that the next cleanup would join.
func (r rig) waitIdle(ctx context.Context) error {
	if err := pause(ctx, 100*time.Millisecond); err != nil {
		return err
	}
	return until(ctx, "the UpdateRequests to end", func(ctx context.Context) (bool, error) {
		requests, err := r.Dynamic.Resource(cluster.UpdateRequests).Namespace(cluster.KyvernoNamespace).List(ctx, metav1.ListOptions{})
		return err == nil && len(requests.Items) == 0, err
	})
}

// unregister takes gpol-reaper's webhook configuration away until restore is called.
func (r rig) unregister(ctx context.Context) (restore func() error, err error) {
	configurations := r.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	saved, err := configurations.Get(ctx, webhook.ConfigurationName, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	saved.ResourceVersion = ""
	return func() error {
		_, err := configurations.Create(ctx, saved, metav1.CreateOptions{})
		return err
	}, errors.Join(configurations.Delete(ctx, saved.Name, metav1.DeleteOptions{}), pause(ctx, takeEffect))
}
