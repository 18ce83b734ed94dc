package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
)

const (
	largeTriggers = 100_000
	// chartLimit is the chart's memory limit, from which it sets GOMEMLIMIT.
	chartLimit = 512 * mebibyte
)

// measureLarge has a stand-in answer the two large lists. Creating that many objects would take far longer than the rest.
//
// Measured: VmHWM after a few sweeps, with GOMEMLIMIT at the chart's 512 MiB. The workload's 100 policies judge 100,000 Namespaces.
// The 400,000 objects are not stored: a stand-in in front of the API server answers the lists of Namespaces and ConfigMaps with
// copies of stored ones, in the encoding and the pages that are asked for. All else, watches too, goes to the API server.
// Checked: As in measureSweep.
func measureLarge(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithoutKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	if err := r.seedPolicies(ctx); err != nil {
		return nil, err
	}
	front, err := proxy.Start(r.Config)
	if err != nil {
		return nil, err
	}
	defer front.Close()
	reaper, err := r.newReplica(ctx, cluster.ReaperOptions{Server: front.URL, Args: []string{sweepOften}, Env: []string{fmt.Sprintf("GOMEMLIMIT=%d", chartLimit)}})
	if err != nil {
		return nil, err
	}
	count := s.of(largeTriggers)
	lists, err := r.newStandIn(ctx, count)
	if err != nil {
		return nil, err
	}
	front.Before(lists.answer)

	took, err := reaper.start(ctx, count*perTrigger)
	if err != nil {
		return nil, err
	}
	costs, err := reaper.followSweeps(ctx, recorder{front}, 1)
	peak, peakErr := reaper.peak()
	if err = errors.Join(err, peakErr, reaper.Stop()); err != nil {
		return nil, err
	}
	return []row{
		memoryRow(fmt.Sprintf("Peak memory with %d triggers, %d downstreams and 100 policies, under the chart's `GOMEMLIMIT`", count, count*perTrigger), peak, chartLimit),
		{what: "The same: start to first sweep", ours: format(took)},
		{what: "The same: CPU of a later sweep", ours: format(costs[0].cpu)},
	}, nil
}
