package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

const (
	heldOrphans   = 300
	countedSweeps = 5
)

// measureHeld has a policy that asks for confirmation, and that none of its downstreams' triggers matches.
//
// Measured: API calls in the median of 5 sweeps, with 300 orphans held by confirm.
// Baseline: 30 of them.
// Checked: Each has a held Cleanup.
func measureHeld(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithoutKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	policy := scene.Policy{Name: optIn, Resource: "serviceaccounts", Constraints: selector("objectSelector", optIn), Cleanup: "confirm"}
	if err := r.Apply(ctx, policy.YAML()); err != nil {
		return nil, err
	}
	reaper, calls, err := r.newRecordedReplica(ctx, sweepOften)
	if err != nil {
		return nil, err
	}
	defer calls.Close()

	sizes, seeded := [2]int{s.of(heldOrphans / 10), s.of(heldOrphans)}, 0
	var made [2]int
	for side, count := range sizes {
		err := inParallel(ctx, seeded, count, func(ctx context.Context, i int) error {
			return r.seedAccount(ctx, policy.Name, metav1.NamespaceDefault, i)
		})
		if seeded = count; err != nil {
			return nil, err
		}
		if _, err := reaper.startFinding(ctx, findings{downstreams: count, orphans: count}); err != nil {
			return nil, err
		}
		// The Events about the holds are written a little later.
		if err := errors.Join(reaper.waitMetric(ctx, "gpol_reaper_cleanups_held", count), pause(ctx, quiet)); err != nil {
			return nil, err
		}
		costs, err := reaper.followSweeps(ctx, calls, countedSweeps)
		if err = errors.Join(err, reaper.Stop()); err != nil {
			return nil, err
		}
		var during []proxy.Request
		for _, cost := range costs {
			during = append(during, cost.calls...)
		}
		log.Printf("%d sweeps with %d held: %s", countedSweeps, count, breakdown(during))
		// The median, since a call on a timer of its own falls into one sweep and not the next.
		slices.SortFunc(costs, func(a, b sweepCost) int { return len(a.calls) - len(b.calls) })
		made[side] = len(costs[len(costs)/2].calls)
	}
	return []row{{
		what:     fmt.Sprintf("API calls a sweep while %d orphans are held and nothing changes, against %d", sizes[1], sizes[0]),
		baseline: strconv.Itoa(made[0]), ours: strconv.Itoa(made[1]), target: "no more", met: made[1] <= made[0],
	}}, nil
}
