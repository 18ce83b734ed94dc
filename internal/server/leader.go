package server

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gpol-reaper/gpol-reaper/internal/controller/leader"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

const (
	tidyInterval  = time.Second
	purgeInterval = 30 * time.Second
)

func (s *server) campaign(ctx context.Context) {
	if !s.LeaderElect {
		s.lead(ctx)
		return
	}
	leader.Election{
		Leases: s.Kube.CoordinationV1(), Namespace: s.Namespace, Identity: s.identity, LeaseDuration: s.LeaseDuration,
	}.Campaign(ctx, s.lead)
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
		return s.records.Err() == nil && s.Policies.Err() == nil, nil
	}) != nil {
		return
	}
	s.log.Info("leading")
	defer s.log.Info("no longer leading")
	s.leading.Store(true)
	defer s.leading.Store(false)
	s.reregister.Raise()
	s.inspectAll()

	running.Go(func() { s.cleaner.Run(ctx) })
	running.Go(func() { s.repairer.Run(ctx) })
	running.Go(func() { s.keepReports(ctx) })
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

// keepTidy expires old Cleanups, and brings what earlier releases left up to date. It makes no
// call unless there is something to do.
func (s *server) keepTidy(ctx context.Context) {
	completed := sets.New[types.UID]()
	for pause := tidyInterval; kube.Sleep(ctx, pause); {
		errs := []error{s.records.Expire(ctx, s.Retention, s.keeper.Ended), s.records.Complete(ctx, completed)}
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
