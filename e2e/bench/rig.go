package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

const (
	kyvernoVersion = "v1.19.1"
	patience       = 5 * time.Minute
	seedWorkers    = 8
)

// rig is one measurement's own cluster, with the chart installed.
type rig struct {
	*cluster.Cluster
	// distinct gives each downstream of the workload contents of its own, so that no two share a digest.
	distinct bool
}

func startWithKyverno(ctx context.Context) (rig, error) {
	c, err := cluster.Start(ctx, cluster.Options{Kyverno: kyvernoVersion})
	if err != nil {
		return rig{}, err
	}
	if err := c.InstallReaper(ctx); err != nil {
		c.Stop()
		return rig{}, err
	}
	return rig{Cluster: c}, nil
}

// startWithoutKyverno leaves Kyverno's CRDs and roles, and nothing of it that runs or is called.
func startWithoutKyverno(ctx context.Context) (rig, error) {
	r, err := startWithKyverno(ctx)
	if err != nil {
		return rig{}, err
	}
	err = errors.Join(r.RemoveKyverno(ctx),
		// The API server calls a webhook for a moment after its configuration is gone.
		pause(ctx, time.Second))
	if err != nil {
		r.Stop()
		return rig{}, err
	}
	return r, nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// until looks seldom, since looking takes time from what is measured.
func until(ctx context.Context, what string, done func(context.Context) (bool, error)) error {
	if err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, patience, true, done); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

// inParallel calls do for from ≤ i < to.
func inParallel(ctx context.Context, from, to int, do func(ctx context.Context, i int) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(seedWorkers)
	for i := from; i < to && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return do(groupCtx, i) })
	}
	return errors.Join(group.Wait(), ctx.Err())
}
