package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

const (
	incompleteTriggers = 5000
	timedSweeps        = 8
)

// measureIncomplete gives each downstream a random name, so that no wanted set is complete.
// The triggers share a namespace, so that each might want any of them.
//
// Measured: Mean CPU from the end of one sweep to the end of the next, over 8 sweeps a second apart. 5,000 ServiceAccounts in one
// namespace each generate a ConfigMap with a random name.
// Baseline: 500 of them.
// Checked: Every downstream is undecided.
func measureIncomplete(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithoutKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	policy := scene.Policy{
		Name: "random", Resource: "serviceaccounts",
		Generate: "generator.Apply(object.metadata.namespace, " + scene.ConfigMaps("'random-' + random('[a-z]{8}')") + ")",
	}
	if err := r.Apply(ctx, policy.YAML()); err != nil {
		return nil, err
	}
	reaper, calls, err := r.newRecordedReplica(ctx, sweepOften)
	if err != nil {
		return nil, err
	}
	defer calls.Close()

	sizes, seeded := [2]int{s.of(incompleteTriggers / 10), s.of(incompleteTriggers)}, 0
	var cpu [2]time.Duration
	for side, count := range sizes {
		err := inParallel(ctx, seeded, count, func(ctx context.Context, i int) error {
			return r.seedAccount(ctx, policy.Name, metav1.NamespaceDefault, i)
		})
		if seeded = count; err != nil {
			return nil, err
		}
		if _, err := reaper.startFinding(ctx, findings{downstreams: count, undecided: count}); err != nil {
			return nil, err
		}
		costs, err := reaper.followSweeps(ctx, calls, timedSweeps)
		if err = errors.Join(err, reaper.Stop()); err != nil {
			return nil, err
		}
		// The mean, since only some sweeps pay for a collection.
		for _, cost := range costs {
			cpu[side] += cost.cpu / timedSweeps
		}
	}
	what := fmt.Sprintf("CPU of a sweep whose wanted sets are incomplete, %d triggers against %d", sizes[1], sizes[0])
	return []row{ratioRow(what, cpu[0], cpu[1], 11)}, nil
}
