// Package leader runs the work that only one replica may do.
package leader

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// LeaseName is the Lease that the leader holds.
const LeaseName = "gpol-reaper"

// Election is one replica's part in it.
type Election struct {
	Leases              coordinationclient.LeasesGetter
	Namespace, Identity string
	LeaseDuration       time.Duration
}

// Campaign leads whenever it can, until ctx ends. Losing the Lease stops the work but
// not the process, which still has admission to answer.
func (e Election) Campaign(ctx context.Context, lead func(context.Context)) {
	lock := &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: e.Namespace, Name: LeaseName}, Client: e.Leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: e.Identity},
	}
	for ctx.Err() == nil {
		e.term(ctx, lock, lead)
	}
	e.release(context.WithoutCancel(ctx), lock)
}

// term returns when the work has stopped. The Lease is renewed until then.
func (e Election) term(ctx context.Context, lock resourcelock.Interface, lead func(context.Context)) {
	election, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	// The Lease holds whole seconds. What is left of it is for the work to stop in.
	watched := &watchedLock{Interface: lock, trusted: e.LeaseDuration.Truncate(time.Second) * 4 / 5, overdue: end}
	defer watched.stop()
	elected, over := make(chan context.Context, 1), make(chan struct{})
	go func() {
		defer close(over)
		// Not ReleaseOnCancel: after a failed renewal it tries the release first, and the work goes on meanwhile.
		leaderelection.RunOrDie(election, leaderelection.LeaderElectionConfig{
			Lock: watched, LeaseDuration: e.LeaseDuration, RenewDeadline: e.LeaseDuration * 2 / 3, RetryPeriod: e.LeaseDuration * 2 / 15,
			Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { elected <- term }, OnStoppedLeading: func() {}},
		})
	}()
	select {
	case term := <-elected:
		working, stop := context.WithCancel(term)
		defer stop()
		defer context.AfterFunc(ctx, stop)()
		lead(working)
	case <-ctx.Done():
	case <-over:
	}
	end()
	<-over
}

// release spares the next leader the wait.
func (e Election) release(ctx context.Context, lock resourcelock.Interface) {
	ctx, cancel := context.WithTimeout(ctx, e.LeaseDuration/3)
	defer cancel()
	if record, _, err := lock.Get(ctx); err == nil && record.HolderIdentity == e.Identity {
		record.HolderIdentity, record.LeaseDurationSeconds = "", 1
		_ = lock.Update(ctx, *record) // It runs out by itself.
	}
}
