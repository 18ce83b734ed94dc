package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// watchGenerated waits until Kyverno has generated n ConfigMaps for a policy and
// has nothing left to do, and then watches them.
func (r rig) watchGenerated(ctx context.Context, policy string, n int) (watch.Interface, error) {
	configMaps, options := r.Kube.CoreV1().ConfigMaps(metav1.NamespaceAll), metav1.ListOptions{LabelSelector: downstream.PolicyLabel + "=" + policy}
	var version string
	err := until(ctx, fmt.Sprintf("Kyverno to generate %d downstreams", n), func(ctx context.Context) (bool, error) {
		if err := r.Drain(ctx); err != nil {
			return false, err
		}
		list, err := configMaps.List(ctx, options)
		if err != nil {
			return false, err
		}
		version = list.ResourceVersion
		return len(list.Items) == n, nil
	})
	if err != nil {
		return nil, err
	}
	options.ResourceVersion = version
	return configMaps.Watch(ctx, options)
}

// next skips modifications.
func next(ctx context.Context, events watch.Interface) (watch.Event, error) {
	timeout := time.After(patience)
	for {
		select {
		case <-ctx.Done():
			return watch.Event{}, ctx.Err()
		case <-timeout:
			return watch.Event{}, fmt.Errorf("no downstream came or went in %s", patience)
		case event, open := <-events.ResultChan():
			if err := watchError(event, open); err != nil || event.Type != watch.Modified {
				return event, err
			}
		}
	}
}

func watchError(event watch.Event, open bool) error {
	switch {
	case !open:
		return errors.New("a watch ended early")
	case event.Type == watch.Error:
		return apierrors.FromObject(event.Object)
	default:
		return nil
	}
}
