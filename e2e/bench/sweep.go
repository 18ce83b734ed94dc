package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

const (
	fullTriggers = 10_000
	idleTriggers = 100
	idleTime     = 10 * time.Second
	sweepRounds  = 3
	memoryLimit  = 150 * mebibyte
	idleLimit    = 60 * mebibyte
)

// startup holds the median times and the highest peak of several starts.
type startup struct {
	json, protobuf, sweep time.Duration
	peak                  size
	// sweepOff and peakOff are with --drift=off.
	sweepOff time.Duration
	peakOff  size
}

// measureSweep grows one cluster from small, through a tenth, to the full size.
//
// Measured: From starting the process until its first sweep ends, as the median of 3 starts; the highest VmHWM of those; both again
// at a tenth of the size. Idle memory is VmRSS 10 s after the first sweep, with 100 triggers.
// Baseline: Listing the Namespaces and then the ConfigMaps in pages of 500, in JSON as kubectl does. The same in protobuf is shown
// for context. The same starts with --drift=off, in turns. Here each downstream has contents of its own.
// Checked: The sweep counted every downstream, and found none orphaned or undecided.
func measureSweep(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithoutKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	r.distinct = true
	few, tenth, full := s.of(idleTriggers), s.of(fullTriggers/10), s.of(fullTriggers)
	if err := r.seedPolicies(ctx); err != nil {
		return nil, err
	}
	reaper, err := r.newReplica(ctx, cluster.ReaperOptions{})
	if err != nil {
		return nil, err
	}
	off, err := r.newReplica(ctx, cluster.ReaperOptions{Args: []string{"--drift=off"}})
	if err != nil {
		return nil, err
	}
	idle, err := r.idleMemory(ctx, reaper, few)
	if err != nil {
		return nil, err
	}
	small, err := r.growAndStart(ctx, reaper, off, few, tenth)
	if err != nil {
		return nil, err
	}
	large, err := r.growAndStart(ctx, reaper, off, tenth, full)
	if err != nil {
		return nil, err
	}
	what := fmt.Sprintf("Start to first sweep with %d triggers, %d downstreams and %d policies, against a paged list", full, full*perTrigger, policyCount)
	return []row{
		ratioRow(what, large.json, large.sweep, 4),
		ratioRow("The same, against a paged list in protobuf", large.protobuf, large.sweep, noTarget),
		ratioRow("The same, against `--drift=off`", large.sweepOff, large.sweep, 2),
		ratioRow("That time, against a tenth of the size", small.sweep, large.sweep, 11),
		ratioRow("Peak memory, against a tenth of the size", small.peak, large.peak, 11),
		ratioRow("Peak memory, against `--drift=off`", large.peakOff, large.peak, 1.25),
		memoryRow(fmt.Sprintf("Peak memory with %d triggers", full), large.peak, memoryLimit),
		memoryRow(fmt.Sprintf("Idle memory with %d triggers and %d policies", few, policyCount), idle, idleLimit),
	}, nil
}

func (r rig) idleMemory(ctx context.Context, reaper replica, triggers int) (size, error) {
	if _, err := r.seedTriggers(ctx, 0, triggers); err != nil {
		return 0, err
	}
	if _, err := reaper.start(ctx, triggers*perTrigger); err != nil {
		return 0, err
	}
	if err := pause(ctx, idleTime); err != nil {
		return 0, err
	}
	idle, err := reaper.resident()
	return idle, errors.Join(err, reaper.Stop())
}

func (r rig) growAndStart(ctx context.Context, reaper, off replica, from, triggers int) (startup, error) {
	log.Printf("Seeding %d triggers and %d downstreams", triggers, triggers*perTrigger)
	if _, err := r.seedTriggers(ctx, from, triggers); err != nil {
		return startup{}, err
	}
	var (
		json, protobuf []time.Duration
		sweeps         [2][]time.Duration
		highest        [2]size
	)
	for range sweepRounds {
		inJSON, inProtobuf, err := r.timeLists(ctx, triggers*(1+perTrigger))
		if err != nil {
			return startup{}, err
		}
		json, protobuf = append(json, inJSON), append(protobuf, inProtobuf)
		for side, reaper := range []replica{reaper, off} {
			took, err := reaper.start(ctx, triggers*perTrigger)
			if err != nil {
				return startup{}, err
			}
			peak, err := reaper.peak()
			if err = errors.Join(err, reaper.Stop()); err != nil {
				return startup{}, err
			}
			sweeps[side], highest[side] = append(sweeps[side], took), max(highest[side], peak)
		}
	}
	return startup{percentile(json, 50), percentile(protobuf, 50), percentile(sweeps[0], 50), highest[0], percentile(sweeps[1], 50), highest[1]}, nil
}

// timeLists reads the triggers and then the downstreams: first as kubectl does,
// and then as a client that is compiled for just these two kinds can.
func (r rig) timeLists(ctx context.Context, atLeast int) (inJSON, inProtobuf time.Duration, err error) {
	config := rest.CopyConfig(r.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	typed, err := kubernetes.NewForConfig(config)
	if err != nil {
		return 0, 0, err
	}
	untyped := func(resource string) dynamic.ResourceInterface {
		return r.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource(resource))
	}
	if inJSON, err = timeList(ctx, atLeast, pages(untyped("namespaces").List), pages(untyped("configmaps").List)); err != nil {
		return 0, 0, err
	}
	inProtobuf, err = timeList(ctx, atLeast, pages(typed.CoreV1().Namespaces().List), pages(typed.CoreV1().ConfigMaps(metav1.NamespaceAll).List))
	return inJSON, inProtobuf, err
}

func pages[L runtime.Object](list func(context.Context, metav1.ListOptions) (L, error)) *pager.ListPager {
	return pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
}

func timeList(ctx context.Context, atLeast int, lists ...*pager.ListPager) (time.Duration, error) {
	started, listed := time.Now(), 0
	for _, list := range lists {
		if err := list.EachListItem(ctx, metav1.ListOptions{}, func(runtime.Object) error { listed++; return nil }); err != nil {
			return 0, err
		}
	}
	if listed < atLeast {
		return 0, fmt.Errorf("the baseline listed %d objects of %d", listed, atLeast)
	}
	return time.Since(started), nil
}
