package server

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

const (
	scanInterval = time.Hour
	// settleLimit is how long a sweep waits for the indexes. What is behind after that is unknown.
	settleLimit = 2 * time.Minute
)

// keepSweeping runs on every replica, so that all show the same, and a new leader's first sweep is a second one.
func (s *server) keepSweeping(ctx context.Context) {
	var scannedAt time.Time
	settle := func() {
		limited, cancel := context.WithTimeout(ctx, settleLimit)
		defer cancel()
		s.warn(ctx, "sweeping before the indexes have settled", s.Index.Settle(limited))
	}
	for errors.Is(s.records.Err(), kube.ErrSyncing) && kube.Sleep(ctx, 10*time.Millisecond) {
		continue
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		started := time.Now()
		s.Index.Refresh()
		settle()
		if time.Since(scannedAt) > scanInterval {
			s.Index.Scan(ctx)
			scannedAt = time.Now()
			settle()
			// The pages of all those lists are garbage now, and the process may be idle for long.
			defer debug.FreeOSMemory()
		} else {
			s.Index.Rescan(ctx)
		}
		s.warn(ctx, "the sweep did not finish", s.sweeper.Sweep(ctx, started))
		s.checkDefinition(ctx)
		s.nominator.Prune()
		s.repairer.Prune()
		s.inspectAll()
	}, s.SweepInterval)
}
