package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

const (
	listedTriggers = 5000
	listLimit      = 50
)

// measureLists counts the LISTs of ConfigMaps, whose pages are short since each can be large.
//
// Measured: LISTs of ConfigMaps, with 5,000 small ones as the triggers of a policy that looks up one Namespace.
// Checked: The lookup was made each time.
func measureLists(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithoutKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	reaper, calls, err := r.newRecordedReplica(ctx)
	if err != nil {
		return nil, err
	}
	defer calls.Close()
	count := s.of(listedTriggers)
	err = inParallel(ctx, 0, count, func(ctx context.Context, i int) error {
		_, err := r.Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("trigger-%d", i)}, Data: map[string]string{"key": "value"},
		}, metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return nil, err
	}
	policy := scene.Policy{Name: "lookup", Resource: "configmaps", Conditions: []string{looksUp("'default'")}}
	if err := r.Apply(ctx, policy.YAML()); err != nil {
		return nil, err
	}

	marks := []int{calls.count()}
	for _, step := range []func() error{
		func() error { _, err := reaper.start(ctx, 0); return err },
		func() error { return r.Apply(ctx, edited(policy, 1)) },
	} {
		if err := step(); err != nil {
			return nil, err
		}
		mark, err := calls.waitQuiet(ctx, time.Second)
		if err != nil {
			return nil, err
		}
		marks = append(marks, mark)
	}
	if err := reaper.Stop(); err != nil {
		return nil, err
	}
	if reaper.Reaper, err = r.StartReaper(ctx, cluster.ReaperOptions{Server: calls.URL, Args: []string{sweepOften}}); err != nil {
		return nil, err
	}
	if err := reaper.waitMetric(ctx, "gpol_reaper_leader", 1); err != nil {
		return nil, err
	}
	costs, err := reaper.followSweeps(ctx, calls, 1)
	if err != nil {
		return nil, err
	}

	var rows []row
	for _, span := range []struct {
		what  string
		calls []proxy.Request
	}{
		{fmt.Sprintf("LISTs for %d small ConfigMap triggers: at the start", count), calls.since(0)[marks[0]:marks[1]]},
		{"The same: for an edit of the policy", calls.since(0)[marks[1]:marks[2]]},
		{"The same: for a sweep, the policy having a lookup", costs[0].calls},
	} {
		if len(only(span.calls, "get", "namespaces")) == 0 {
			return nil, fmt.Errorf("%s: the policy was not evaluated; the calls were %s", span.what, breakdown(span.calls))
		}
		rows = append(rows, countRow(span.what, len(only(span.calls, "list", "configmaps")), listLimit))
	}
	return rows, nil
}
