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
