package leader

import (
	"context"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// watchedLock reports when the last write to the Lease is too long ago. client-go counts from
// the answer to that write, which may come late, while the other replicas count from the write itself.
type watchedLock struct {
	resourcelock.Interface
	trusted time.Duration
	overdue func()
	timer   *time.Timer
}

func (l *watchedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

func (l *watchedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

func (l *watchedLock) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	until := time.Now().Add(l.trusted)
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	err := send(ctx, record)
	if err == nil {
		l.stop()
		l.timer = time.AfterFunc(time.Until(until), l.overdue)
	}
	return err
}

func (l *watchedLock) stop() {
	if l.timer != nil {
		l.timer.Stop()
	}
}
