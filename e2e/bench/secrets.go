package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

// Together they exceed memoryLimit, so a process that kept them could not stay under it.
const (
	secretCount = 400
	secretBytes = 500_000
)

// measureSecrets passes large triggers through the list, the webhook and the watch.
//
// Measured: VmHWM after 400 Secrets of 500 kB are listed as triggers, and each is updated once.
// Baseline: Their total size, which is above the memory target.
// Checked: Every update was reviewed.
func measureSecrets(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithoutKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	if err := r.Apply(ctx, scene.Policy{Name: optIn, Resource: "secrets", Conditions: []string{byKey(optIn), notRetired}}.YAML()); err != nil {
		return nil, err
	}
	reaper, err := r.newReplica(ctx, cluster.ReaperOptions{})
	if err != nil {
		return nil, err
	}
	secrets, count := r.Kube.CoreV1().Secrets(metav1.NamespaceDefault), s.of(secretCount)
	name := func(i int) string { return fmt.Sprintf("large-%d", i) }
	err = inParallel(ctx, 0, count, func(ctx context.Context, i int) error {
		_, err := secrets.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: name(i), Labels: map[string]string{optIn: "on"}}, Data: randomData(secretBytes),
		}, metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return nil, err
	}

	if _, err := reaper.start(ctx, 0); err != nil {
		return nil, err
	}
	for i := range count {
		if _, err := secrets.Patch(ctx, name(i), types.MergePatchType, []byte(`{"metadata":{"labels":{"`+stageLabel+`":"next"}}}`), metav1.PatchOptions{}); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(pause(ctx, quiet), reaper.reviewed(ctx, count)); err != nil {
		return nil, err
	}
	peak, err := reaper.peak()
	if err != nil {
		return nil, err
	}
	what := fmt.Sprintf("Peak memory with %d Secrets of %d kB as triggers, each listed and updated, against their size", count, secretBytes/1000)
	result := ratioRow(what, size(count*secretBytes), peak, noTarget)
	result.target, result.met = "≤ "+format(size(memoryLimit)), peak <= memoryLimit
	return []row{result}, nil
}
