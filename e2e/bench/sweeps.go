package main

import (
	"context"
	"time"

	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
)

const (
	sweepInterval = time.Second
	sweepOften    = "--sweep-interval=1s"
	sweepTook     = "gpol_reaper_last_sweep_duration_seconds"
)

// sweepCost is what a replica used from the end of one sweep to the end of the next.
type sweepCost struct {
	cpu   time.Duration
	calls []proxy.Request
}

// followSweeps returns the cost of the next n sweeps of a replica that runs with sweepOften.
// A scrape costs CPU too, so it looks only when a sweep should be over, and reads the clock first.
func (r replica) followSweeps(ctx context.Context, calls recorder, n int) ([]sweepCost, error) {
	var (
		costs    []sweepCost
		last     map[string]float64
		cpuStart time.Duration
		from     int
	)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// The first look may fall into a sweep.
	const skipped = 1
	for len(costs) < skipped+n {
		// The first sweep includes the lists, and says nothing about the next.
		expected := min(last[sweepTook], sweepInterval.Seconds())
		if err := pause(ctx, time.Until(unixTime(last[sweptAt]+expected).Add(sweepInterval*5/4))); err != nil {
			return nil, err
		}
		err := until(ctx, "the next sweep", func(ctx context.Context) (bool, error) {
			cpu, err := r.cpu()
			if err != nil {
				return false, err
			}
			now, err := r.metrics(ctx)
			if err != nil || now[sweptAt] == last[sweptAt] {
				return false, err
			}
			to := calls.count()
			// On a busy machine a whole sweep can pass between two looks.
			if unixTime(now[sweptAt]-now[sweepTook]).Sub(unixTime(last[sweptAt])) < 2*sweepInterval {
				costs = append(costs, sweepCost{cpu - cpuStart, calls.since(0)[from:to]})
			}
			last, from = now, to
			cpuStart, err = r.cpu()
			return true, err
		})
		if err != nil {
			return nil, err
		}
	}
	return costs[skipped:], nil
}
