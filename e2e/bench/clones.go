package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

const restingClones = 200

// clones are a Secret and its copies, which the benchmark writes as Kyverno would.
type clones struct {
	rig
	source   *corev1.Secret
	triggers []*corev1.Namespace
}

func (r rig) seedClones(ctx context.Context, count, bytes int) (c clones, err error) {
	policy := scene.Policy{Name: optIn, Constraints: selector("objectSelector", optIn),
		Generate: "generator.Apply(object.metadata.name, [resource.Get('v1', 'secrets', 'default', 'source')])"}
	c = clones{r, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "source"}, Data: randomData(bytes)}, make([]*corev1.Namespace, count)}
	c.source, err = r.Kube.CoreV1().Secrets(metav1.NamespaceDefault).Create(ctx, c.source, metav1.CreateOptions{})
	if err = errors.Join(err, r.Apply(ctx, policy.YAML())); err != nil {
		return c, err
	}
	return c, inParallel(ctx, 0, count, func(ctx context.Context, i int) (err error) {
		if c.triggers[i], err = r.seedNamespace(ctx, triggerName(i), map[string]string{optIn: "on"}); err == nil {
			_, err = r.Kube.CoreV1().Secrets(triggerName(i)).Create(ctx, c.clone(i), metav1.CreateOptions{FieldManager: scene.KyvernoManager})
		}
		return err
	})
}

func randomData(bytes int) map[string][]byte {
	data := make([]byte, bytes)
	_, _ = rand.Read(data) // It never fails.
	return map[string][]byte{"data": data}
}

func (c clones) clone(i int) *corev1.Secret {
	labels := downstreamLabels(optIn, c.triggers[i])
	labels["generate.kyverno.io/source-uid"] = string(c.source.UID)
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: c.source.Name, Labels: labels}, Data: c.source.Data}
}

// measureClones passes large downstreams through the list, a rotation of their source, the live reads that find them drifted, and the watch.
//
// Measured: VmHWM after 400 clones of 500 kB are listed, their source is rotated, and each is updated. Kyverno is stopped.
// Baseline: Their total size.
// Checked: All 400 are listed as drifted, and then none.
func measureClones(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithoutKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	count := s.of(secretCount)
	reaper, err := r.newReplica(ctx, cluster.ReaperOptions{})
	if err != nil {
		return nil, err
	}
	c, err := r.seedClones(ctx, count, secretBytes)
	if err != nil {
		return nil, err
	}
	if _, err := reaper.start(ctx, count); err != nil {
		return nil, err
	}
	c.source.Data = randomData(secretBytes)
	_, err = r.Kube.CoreV1().Secrets(metav1.NamespaceDefault).Update(ctx, c.source, metav1.UpdateOptions{})
	if err = errors.Join(err, reaper.waitMetric(ctx, driftedMetric, count)); err != nil {
		return nil, err
	}
	for i := range count {
		if _, err := r.Kube.CoreV1().Secrets(triggerName(i)).Update(ctx, c.clone(i), metav1.UpdateOptions{FieldManager: scene.KyvernoManager}); err != nil {
			return nil, err
		}
	}
	err = reaper.waitMetric(ctx, driftedMetric, 0)
	peak, peakErr := reaper.peak()
	what := fmt.Sprintf("Peak memory with %d cloned Secrets of %d kB, each listed, found drifted and updated, against their size", count, secretBytes/1000)
	result := ratioRow(what, size(count*secretBytes), peak, noTarget)
	result.target, result.met = "≤ "+format(size(memoryLimit)), peak <= memoryLimit
	return []row{result}, errors.Join(err, peakErr)
}

// measureRest counts the calls of a sweep over clones, of which a tenth have drifted and are only reported.
//
// Measured: API calls in the median of 5 sweeps over 200 clones, under --drift=report.
// Baseline: --drift=off.
// Checked: The 20 that have drifted are listed.
func measureRest(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithoutKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	count := s.of(restingClones)
	c, err := r.seedClones(ctx, count, 100)
	if err != nil {
		return nil, err
	}
	var made [2]int
	c.source.Data = randomData(100)
	for i := range count / 10 {
		if _, err := r.Kube.CoreV1().Secrets(triggerName(i)).Update(ctx, c.clone(i), metav1.UpdateOptions{FieldManager: scene.KyvernoManager}); err != nil {
			return nil, err
		}
	}
	for side, mode := range []string{"off", "report"} {
		reaper, calls, err := r.newRecordedReplica(ctx, sweepOften, "--drift="+mode)
		if err != nil {
			return nil, err
		}
		defer calls.Close()
		if _, err := reaper.startFinding(ctx, findings{downstreams: count, drifted: side * (count / 10)}); err != nil {
			return nil, err
		}
		costs, err := reaper.followSweeps(ctx, calls, countedSweeps)
		if err = errors.Join(err, reaper.Stop()); err != nil {
			return nil, err
		}
		for _, cost := range costs {
			log.Printf("A sweep with --drift=%s: %s", mode, breakdown(cost.calls))
		}
		slices.SortFunc(costs, func(a, b sweepCost) int { return len(a.calls) - len(b.calls) })
		made[side] = len(costs[len(costs)/2].calls)
	}
	return []row{{
		what:     fmt.Sprintf("API calls a sweep at rest, with %d clones of which %d have drifted, against `--drift=off`", count, count/10),
		baseline: strconv.Itoa(made[0]), ours: strconv.Itoa(made[1]), target: "no more", met: made[1] <= made[0],
	}}, nil
}
