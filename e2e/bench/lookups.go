package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

const (
	lookedUpTriggers = 2000
	lookupTime       = 20 * time.Millisecond
	lookedUp         = "looked-up"
	lookupRounds     = 2
)

// looksUp is a condition that holds, once it has read a Namespace. name is an expression.
func looksUp(name string) string {
	return fmt.Sprintf("resource.Get('v1', 'namespaces', '', %s).metadata.name != ''", name)
}

// measureLookups revokes under one policy, while another on the same kind makes a slow call for each of its triggers.
//
// Measured: The removal that measureCleanup times, while another policy on Namespaces makes one resource.Get for each of its 2,000
// triggers, which the proxy delays by 20 ms. It does so for sweeps that follow each other at once, or for an edit before each
// sample. That policy is not synchronized, which keeps Kyverno's own work on it out. 20 samples of each.
// Baseline: The same removal with no lookup under way.
// Checked: Lookups are under way before each sample, and the baseline has none.
func measureLookups(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	count := s.of(lookedUpTriggers)
	err = inParallel(ctx, 0, count, func(ctx context.Context, i int) error {
		_, err := r.seedNamespace(ctx, fmt.Sprintf("%s-%d", lookedUp, i), map[string]string{lookedUp: "on"})
		return err
	})
	if err != nil {
		return nil, err
	}
	// Kyverno would answer each edit of a synchronized policy with minutes of its own work, ahead of our request.
	slow := scene.Policy{
		Name: lookedUp, Unsynchronized: true, Constraints: selector("objectSelector", lookedUp), Conditions: []string{looksUp("object.metadata.name")},
	}
	if err := errors.Join(r.Apply(ctx, slow.YAML()), r.applyOptIn(ctx)); err != nil {
		return nil, err
	}
	calm, calls, err := r.newRecordedReplica(ctx)
	if err != nil {
		return nil, err
	}
	defer calls.Close()
	sweeping, err := r.newReplica(ctx, cluster.ReaperOptions{Server: calls.URL, Args: []string{"--sweep-interval=100ms"}})
	if err != nil {
		return nil, err
	}
	var lookups atomic.Int64
	calls.Before(func(call proxy.Request) proxy.Fault {
		if call.Is("get", "namespaces") && strings.HasPrefix(call.Name, lookedUp) {
			lookups.Add(1)
			time.Sleep(lookupTime)
		}
		return nil
	})
	underWay := func() error {
		before := lookups.Load()
		return until(ctx, "lookups to be under way", func(context.Context) (bool, error) { return lookups.Load() > before, nil })
	}
	edits := 0
	edit := func() error {
		edits++
		return errors.Join(r.Apply(ctx, edited(slow, edits)), underWay())
	}

	var atRest, afterEdit, inSweep []time.Duration
	revoke := func(samples *[]time.Duration, prepare func() error) error {
		block, err := r.timeCleanups(ctx, remove, prepare)
		*samples = append(*samples, block...)
		return err
	}
	for range s.of(lookupRounds) {
		if _, err := calm.start(ctx, 0); err != nil {
			return nil, err
		}
		before := lookups.Load()
		if err := revoke(&atRest, nil); err != nil {
			return nil, err
		}
		if made := lookups.Load() - before; made > 0 {
			return nil, fmt.Errorf("the quiet moment had %d lookups", made)
		}
		if err := errors.Join(revoke(&afterEdit, edit), calm.Stop()); err != nil {
			return nil, err
		}
		if _, err := sweeping.start(ctx, 0); err != nil {
			return nil, err
		}
		if err := errors.Join(revoke(&inSweep, underWay), sweeping.Stop()); err != nil {
			return nil, err
		}
	}
	what := fmt.Sprintf("A revocation while a sweep looks up %d triggers of another policy, at 20 ms a call, against a quiet moment: p50", count)
	return []row{
		ratioRow(what, percentile(atRest, 50), percentile(inSweep, 50), 1.5),
		ratioRow("The same, while they are looked up for an edit of that policy", percentile(atRest, 50), percentile(afterEdit, 50), 1.5),
	}, nil
}
