package main

import (
	"context"
	"fmt"
	"log"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

const callsPerCleanup = 10

// measureMassCalls is the mass event with Kyverno stopped, so that every deletion is gpol-reaper's.
//
// Measured: measureMass's event with Kyverno stopped: every API call until there has been none for 3 s, Events included.
// Checked: Every downstream is gone.
func measureMassCalls(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithoutKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	count, policy := s.of(massTriggers), scene.Policy{Name: optIn, Resource: "serviceaccounts", Constraints: selector("namespaceSelector", optIn)}
	home, err := r.seedNamespace(ctx, "home", map[string]string{optIn: "on"})
	if err != nil {
		return nil, err
	}
	if err := inParallel(ctx, 0, count, func(ctx context.Context, i int) error { return r.seedAccount(ctx, optIn, home.Name, i) }); err != nil {
		return nil, err
	}
	if err := r.Apply(ctx, policy.YAML()); err != nil {
		return nil, err
	}
	reaper, calls, err := r.newRecordedReplica(ctx)
	if err != nil {
		return nil, err
	}
	defer calls.Close()
	if _, err := reaper.start(ctx, count); err != nil {
		return nil, err
	}
	mark, err := calls.waitQuiet(ctx, time.Second)
	if err != nil {
		return nil, err
	}

	remove(home.Labels)
	if _, err := r.Kube.CoreV1().Namespaces().Update(ctx, home, metav1.UpdateOptions{}); err != nil {
		return nil, err
	}
	err = until(ctx, "the downstreams to go", func(ctx context.Context) (bool, error) {
		left, err := r.Kube.CoreV1().ConfigMaps(home.Name).List(ctx, metav1.ListOptions{Limit: 1})
		return err == nil && len(left.Items) == 0, err
	})
	if err != nil {
		return nil, err
	}
	if _, err := calls.waitQuiet(ctx, quiet); err != nil {
		return nil, err
	}
	made := calls.since(mark)
	log.Printf("%d cleanups: %s", count, breakdown(made))
	return []row{{
		what: fmt.Sprintf("API calls for each of %d cleanups at once, with Kyverno stopped", count),
		ours: fmt.Sprintf("%.1f", float64(len(made))/float64(count)), target: fmt.Sprintf("≤ %d", callsPerCleanup), met: len(made) <= count*callsPerCleanup,
	}}, nil
}
