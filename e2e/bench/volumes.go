package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

const (
	burstVolumes   = 300
	waitingVolumes = 150
	// waitingFor is two rounds of the slowest look that a waiting Cleanup takes.
	waitingFor = 30 * time.Second
)

// volumePolicy gives each Namespace that opts in a claim. Kyverno itself deletes that when the label turns to "off".
var volumePolicy = scene.Policy{
	Name: optIn, Conditions: []string{byKey(optIn)}, Constraints: "namespaceSelector: {matchLabels: {volumes: 'yes'}}",
	Generate: "generator.Apply(object.metadata.name, [" + scene.Claim + "])",
}

// measureVolumes has Kyverno set out to delete every claim at once.
//
// Measured: 300 Namespaces, each with a PersistentVolumeClaim, have their label set to off, so that Kyverno sets out to delete every
// claim.
// Checked: The gate was asked about each, and each claim that is left has a held Cleanup.
func measureVolumes(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	count := s.of(burstVolumes)
	if err := r.generateVolumes(ctx, volumePolicy, count); err != nil {
		return nil, err
	}
	reaper, err := r.newReplica(ctx, cluster.ReaperOptions{})
	if err != nil {
		return nil, err
	}
	if _, err := reaper.start(ctx, count); err != nil {
		return nil, err
	}
	if err := r.optOutVolumes(ctx, 0, count); err != nil {
		return nil, err
	}
	// Kyverno writes its UpdateRequests in its own time, so an empty queue does not mean that it has tried every claim.
	if err := errors.Join(until(ctx, "Kyverno to try every claim", func(ctx context.Context) (bool, error) {
		m, err := reaper.metrics(ctx)
		return m["gpol_reaper_gate_reviews_total"] >= float64(count), err
	}), r.Drain(ctx)); err != nil {
		return nil, err
	}
	left, err := r.liveVolumes(ctx)
	if err = errors.Join(err, reaper.waitMetric(ctx, "gpol_reaper_cleanups_held", left)); err != nil {
		return nil, err
	}
	return []row{{
		what: fmt.Sprintf("%d PersistentVolumeClaims lose their match at once: deleted", count), ours: strconv.Itoa(count - left), target: "0", met: left == count,
	}}, nil
}

// measureFinalizers has deleted claims wait for their finalizer, which no controller removes here.
//
// Measured: API calls in 30 s while 150 deleted claims wait for their finalizer.
// Baseline: 15 of them.
// Checked: Each has a Cleanup that is failing.
func measureFinalizers(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	policy, sizes := volumePolicy, [2]int{s.of(waitingVolumes / 10), s.of(waitingVolumes)}
	policy.Cleanup = "auto"
	if err := r.generateVolumes(ctx, policy, sizes[1]); err != nil {
		return nil, err
	}
	reaper, calls, err := r.newRecordedReplica(ctx)
	if err != nil {
		return nil, err
	}
	defer calls.Close()
	if _, err := reaper.start(ctx, sizes[1]); err != nil {
		return nil, err
	}
	var made [2]int
	for side, from := range []int{0, sizes[0]} {
		// A Cleanup is Failed once it has waited for some seconds, and the Events about that follow.
		if err := errors.Join(r.optOutVolumes(ctx, from, sizes[side]), reaper.waitMetric(ctx, "gpol_reaper_cleanups_failed", sizes[side])); err != nil {
			return nil, err
		}
		mark, err := calls.waitQuiet(ctx, quiet)
		if err = errors.Join(err, pause(ctx, waitingFor)); err != nil {
			return nil, err
		}
		log.Printf("%s with %d waiting: %s", waitingFor, sizes[side], breakdown(calls.since(mark)))
		made[side] = len(calls.since(mark))
	}
	rate := func(calls int) string { return fmt.Sprintf("%.2f", float64(calls)/waitingFor.Seconds()) }
	return []row{{
		what:     fmt.Sprintf("API calls a second while %d Cleanups wait for a finalizer, against %d", sizes[1], sizes[0]),
		baseline: rate(made[0]), ours: rate(made[1]), target: "no more", met: made[1] <= made[0],
	}}, nil
}

func (r rig) generateVolumes(ctx context.Context, policy scene.Policy, count int) error {
	if err := errors.Join(r.Apply(ctx, policy.YAML()), r.WaitPolicy(ctx, "", policy.Name)); err != nil {
		return err
	}
	if err := inParallel(ctx, 0, count, func(ctx context.Context, i int) error {
		_, err := r.seedNamespace(ctx, triggerName(i), map[string]string{optIn: "on", "volumes": "yes"})
		return err
	}); err != nil {
		return err
	}
	return errors.Join(until(ctx, "the claims", func(ctx context.Context) (bool, error) {
		n, err := r.liveVolumes(ctx)
		return n == count, err
	}), r.Drain(ctx))
}

func (r rig) optOutVolumes(ctx context.Context, from, to int) error {
	return inParallel(ctx, from, to, func(ctx context.Context, i int) error {
		_, err := r.Kube.CoreV1().Namespaces().Patch(ctx, triggerName(i), types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:"off"}}}`, optIn), metav1.PatchOptions{})
		return err
	})
}

func (r rig) liveVolumes(ctx context.Context) (int, error) {
	list, err := r.Kube.CoreV1().PersistentVolumeClaims("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return 0, err
	}
	return len(slices.DeleteFunc(list.Items, func(c corev1.PersistentVolumeClaim) bool { return c.DeletionTimestamp != nil })), nil
}
