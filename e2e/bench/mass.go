package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

const (
	massTriggers     = 1000
	outstandingLimit = 50
)

// massResult is what two watches saw of a mass cleanup.
type massResult struct {
	left, requests, mostOutstanding int
	took                            time.Duration
}

// measureMass takes the match from every trigger with one write, to their namespace's label.
//
// Measured: One Namespace loses the label that 1,000 ServiceAccounts in it match by. Kyverno generated their downstreams. Watches
// count the deletions and gpol-reaper's UpdateRequests.
// Baseline: One UpdateRequest for each trigger.
// Checked: Nothing comes back within 3 s.
func measureMass(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	count := s.of(massTriggers)
	home, err := r.Kube.CoreV1().Namespaces().Create(ctx,
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "home", Labels: map[string]string{optIn: "on"}}}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	if err := r.generateForAccounts(ctx, home.Name, count); err != nil {
		return nil, err
	}
	downstreams, err := r.watchGenerated(ctx, optIn, count)
	if err != nil {
		return nil, err
	}
	defer downstreams.Stop()
	reaper, err := r.newReplica(ctx, cluster.ReaperOptions{})
	if err != nil {
		return nil, err
	}
	if _, err := reaper.start(ctx, count); err != nil {
		return nil, err
	}
	// From version "0", since a watch from the latest times out while the API server's cache of a quiet kind is behind.
	requests, err := r.Dynamic.Resource(cluster.UpdateRequests).Namespace(cluster.KyvernoNamespace).
		Watch(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=gpol-reaper", ResourceVersion: "0"})
	if err != nil {
		return nil, err
	}
	defer requests.Stop()

	delete(home.Labels, optIn)
	started := time.Now()
	if _, err := r.Kube.CoreV1().Namespaces().Update(ctx, home, metav1.UpdateOptions{}); err != nil {
		return nil, err
	}
	m, err := followMass(ctx, started, count, downstreams, requests)
	if err != nil {
		return nil, err
	}
	return []row{
		{what: fmt.Sprintf("%d triggers lose their match at once: downstreams cleaned", count), ours: strconv.Itoa(count - m.left), target: "all", met: m.left == 0},
		{what: "The same: time until the last is gone", ours: format(m.took)},
		{
			what: "The same: UpdateRequests, against one for each trigger", baseline: strconv.Itoa(count), ours: strconv.Itoa(m.requests),
			ratio: fmt.Sprintf("%.2f", float64(m.requests)/float64(count)), target: "batched: ≤ 0.1×", met: m.requests > 0 && m.requests*10 <= count,
		},
		{
			what: "The same: most UpdateRequests outstanding", ours: strconv.Itoa(m.mostOutstanding),
			target: fmt.Sprintf("≤ %d", outstandingLimit), met: m.mostOutstanding <= outstandingLimit,
		},
	}, nil
}

// generateForAccounts has Kyverno generate the downstreams, since it deletes only
// what it remembers. It asks in batches: that many admissions would swamp Kyverno.
func (r rig) generateForAccounts(ctx context.Context, namespace string, count int) error {
	triggers := make([]urwriter.Trigger, count)
	err := inParallel(ctx, 0, count, func(ctx context.Context, i int) error {
		account, err := r.Kube.CoreV1().ServiceAccounts(namespace).Create(ctx,
			&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("trigger-%d", i)}}, metav1.CreateOptions{})
		if err == nil {
			triggers[i] = urwriter.Trigger{APIVersion: "v1", Kind: "ServiceAccount", Namespace: namespace, Name: account.Name, UID: account.UID}
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := r.Apply(ctx, scene.Policy{Name: optIn, Resource: "serviceaccounts", Constraints: selector("namespaceSelector", optIn)}.YAML()); err != nil {
		return err
	}
	if err := r.WaitPolicy(ctx, "", optIn); err != nil {
		return err
	}
	client := r.Dynamic.Resource(cluster.UpdateRequests).Namespace(cluster.KyvernoNamespace)
	for batch := range slices.Chunk(triggers, 100) {
		name := "seed-" + batch[0].Name
		if _, err := client.Create(ctx, urwriter.Request{Policy: optIn}.Manifest(cluster.KyvernoNamespace, name, batch...), metav1.CreateOptions{}); err != nil {
			return err
		}
		if _, err := client.Patch(ctx, name, types.MergePatchType, []byte(`{"status":{"state":"Pending"}}`), metav1.PatchOptions{}, "status"); err != nil {
			return err
		}
	}
	return nil
}

// followMass ends when everything has been gone for a while, or when patience runs out.
func followMass(ctx context.Context, started time.Time, count int, downstreams, requests watch.Interface) (massResult, error) {
	change := map[watch.EventType]int{watch.Added: +1, watch.Deleted: -1}
	m, outstanding := massResult{left: count}, 0
	deadline := time.After(patience)
	for {
		var settled <-chan time.Time
		if m.left == 0 && outstanding == 0 {
			settled = time.After(quiet)
		}
		select {
		case <-ctx.Done():
			return m, ctx.Err()
		case <-settled:
			return m, nil
		case <-deadline:
			return m, nil
		case event, open := <-downstreams.ResultChan():
			if err := watchError(event, open); err != nil {
				return m, err
			}
			m.left, m.took = m.left+change[event.Type], time.Since(started)
		case event, open := <-requests.ResultChan():
			if err := watchError(event, open); err != nil {
				return m, err
			}
			if event.Type == watch.Added {
				m.requests++
			}
			outstanding += change[event.Type]
			m.mostOutstanding = max(m.mostOutstanding, outstanding)
		}
	}
}
