package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// LeaseName is the Lease that the leader holds.
const LeaseName = "gpol-reaper"

const (
	tidyInterval  = time.Second
	purgeInterval = 30 * time.Second
)

// campaign leads whenever it can. Losing the Lease stops the work but not the
// process, which still has admission to answer.
func (s *server) campaign(ctx context.Context, address net.Addr) {
	if !s.LeaderElect {
		s.lead(ctx)
		return
	}
	// No two live processes share a host and a port, and one that restarts gets its own Lease back at once.
	host, _ := os.Hostname()
	for ctx.Err() == nil {
		// The Lease is given up only after the work has stopped.
		election, release := context.WithCancel(context.WithoutCancel(ctx))
		var working sync.Mutex
		stop := context.AfterFunc(ctx, func() {
			working.Lock()
			defer working.Unlock()
			release()
		})
		leaderelection.RunOrDie(election, leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: LeaseName}, Client: s.Kube.CoordinationV1(),
				LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + address.String()},
			},
			LeaseDuration: s.LeaseDuration, RenewDeadline: s.LeaseDuration * 2 / 3, RetryPeriod: s.LeaseDuration * 2 / 15,
			ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(term context.Context) {
					working.Lock()
					defer working.Unlock()
					term, end := context.WithCancel(term)
					defer end()
					defer context.AfterFunc(ctx, end)()
					s.lead(term)
				},
				OnStoppedLeading: func() {},
			},
		})
		stop()
		working.Lock()
		release()
		working.Unlock()
	}
}

// lead does the work that only one replica may do, until ctx ends.
func (s *server) lead(ctx context.Context) {
	// A dead leader's requests have no one to take them back, so they go before anything else.
	s.purge(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	// This needs no policies: a finalizer must come off even if Kyverno is gone.
	running.Go(func() { s.keepTidy(ctx) })
	if wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		return s.records.Err() == nil && s.Index.Policies.Err() == nil, nil
	}) != nil {
		return
	}
	s.log.Info("leading")
	defer s.log.Info("no longer leading")
	s.leading.Store(true)
	defer s.leading.Store(false)
	s.reregister.Raise()
	s.reinspect.Raise()

	running.Go(func() { s.reconciler.Run(ctx) })
	running.Go(func() { s.repairer.Run(ctx) })
	wait.UntilWithContext(ctx, s.purge, min(purgeInterval, s.SweepInterval))
}

func (s *server) purge(ctx context.Context) {
	if s.Observe {
		return
	}
	call, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	s.warn(ctx, "stale UpdateRequests could not be deleted", s.requests.Purge(call))
}

// keepTidy expires old Cleanups and takes off the finalizers of earlier releases. It makes no
// call unless there is something to do.
func (s *server) keepTidy(ctx context.Context) {
	for pause := tidyInterval; kube.Sleep(ctx, pause); {
		errs := []error{s.records.Expire(ctx, s.Retention)}
		for _, o := range s.Index.Finalized() {
			if s.Observe {
				break
			}
			if err := s.reaper.Release(ctx, o); err != nil {
				errs = append(errs, fmt.Errorf("taking our finalizer off %s: %w", o.Key, err))
			}
		}
		if err := errors.Join(errs...); err != nil {
			s.warn(ctx, "tidying up failed", err)
			pause = min(2*pause, purgeInterval)
		} else {
			pause = tidyInterval
		}
	}
}

func (s *server) warn(ctx context.Context, message string, err error) {
	if err != nil && ctx.Err() == nil {
		s.log.Warn(message, "error", err)
	}
}
