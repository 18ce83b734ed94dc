package main

import (
	"context"
	"time"
)

const (
	sweepInterval = time.Second
	sweepOften    = "--sweep-interval=1s"
)

// sweepCost is what a replica used from the end of one sweep to the end of the next.
type sweepCost struct {
	cpu time.Duration
	// from and to are the recorder's counts.
	from, to int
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
	// The first look may fall into a sweep, and the sweep after it only finds the rhythm.
	const skipped = 2
	for seen := 0; seen < n+skipped; seen++ {
		if last != nil {
			took := time.Duration(last["gpol_reaper_last_sweep_duration_seconds"] * float64(time.Second))
			if err := pause(ctx, time.Until(unixTime(last[sweptAt]).Add(sweepInterval+took+sweepInterval/4))); err != nil {
				return nil, err
			}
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
			costs, last, from = append(costs, sweepCost{cpu - cpuStart, from, to}), now, to
			cpuStart, err = r.cpu()
			return true, err
		})
		if err != nil {
			return nil, err
		}
	}
	return costs[skipped:], nil
}
