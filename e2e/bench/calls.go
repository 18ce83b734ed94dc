package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
)

const (
	callsPerEdit = 200
	// quiet is longer than any wait between a change and gpol-reaper's first call about it.
	quiet = 3 * time.Second
)

// Measured: Every API call during 600 updates that change no verdict and 3 s after.
// Checked: A lost match afterwards does show at the proxy.
func measureCalls(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithoutKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	if err := r.seedPolicies(ctx); err != nil {
		return nil, err
	}
	triggers, err := r.seedTriggers(ctx, 0, 1)
	if err != nil {
		return nil, err
	}
	trigger := triggers[0]
	reaper, calls, err := r.newRecordedReplica(ctx)
	if err != nil {
		return nil, err
	}
	defer calls.Close()
	if _, err := reaper.start(ctx, perTrigger); err != nil {
		return nil, err
	}
	before, err := calls.waitQuiet(ctx, quiet)
	if err != nil {
		return nil, err
	}

	updates := len(harmlessEdits) * s.of(callsPerEdit)
	for i := range updates {
		if err := harmlessEdits[i%len(harmlessEdits)].apply(ctx, r, trigger); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(pause(ctx, quiet), reaper.reviewed(ctx, readEdits*s.of(callsPerEdit))); err != nil {
		return nil, err
	}
	made := calls.since(before)
	for _, call := range made[:min(len(made), 10)] {
		log.Printf("Unexpected call: %s", call)
	}

	// A count of 0 means something only if a real change does show.
	delete(trigger.Labels, policyName(0))
	if _, err := r.Kube.CoreV1().Namespaces().Update(ctx, trigger, metav1.UpdateOptions{}); err != nil {
		return nil, err
	}
	err = until(ctx, "a lost match to show at the proxy", func(context.Context) (bool, error) {
		return slices.ContainsFunc(calls.since(before), func(r proxy.Request) bool { return r.Is("create", "cleanups") }), nil
	})
	if err != nil {
		return nil, err
	}
	what := fmt.Sprintf("API calls for %d updates that change no verdict or wanted set", updates)
	return []row{{what: what, ours: strconv.Itoa(len(made)), target: "0", met: len(made) == 0}}, nil
}
