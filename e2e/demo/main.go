// Command demo shows an orphan and its cleanup, a lowered role being mended, and a wrong deletion being stopped. Its
// local cluster stays up until Ctrl-C.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx)
	interrupted := ctx.Err() != nil
	if stop(); err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	options := cluster.ProtectedSetup.Options
	options.Log = os.Stdout
	c, err := cluster.Start(ctx, options)
	if err != nil {
		return err
	}
	defer c.Stop()
	// Early, because the API server delays writes to a CRD that is seconds old. Nothing runs yet.
	if err := c.InstallReaper(ctx); err != nil {
		return err
	}
	d := &demo{ctx: ctx, Cluster: c}
	for _, act := range []func() error{d.orphan, d.lowerRole, d.startReaper, d.cleanup, d.mendRole, d.hold, d.rescue, d.invite} {
		if err := act(); err != nil {
			return err
		}
	}
	<-ctx.Done()
	fmt.Println("\nStopping the cluster")
	return nil
}
