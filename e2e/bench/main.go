// Command bench measures gpol-reaper's speed and memory on local clusters, each
// figure beside its baseline. docs/performance.md has the method that all share, and each measure function its own.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A measurement fails if what it timed was not the intended work. A missed target is only a row.
type measurement struct {
	name string
	run  func(context.Context, scale) ([]row, error)
}

var measurements = []measurement{
	{"admission", measureAdmission},
	{"handler", measureHandler},
	{"calls", measureCalls},
	{"cleanup", measureCleanup},
	{"lookups", measureLookups},
	{"sweep", measureSweep},
	{"incomplete", measureIncomplete},
	{"tenants", measureTenants},
	{"lists", measureLists},
	{"secrets", measureSecrets},
	{"held", measureHeld},
	{"mass", measureMass},
	{"mass-calls", measureMassCalls},
	{"volumes", measureVolumes},
	{"finalizers", measureFinalizers},
	{"rotation", measureRotation},
	{"looked-up", measureLookedUp},
	{"rest", measureRest},
	{"clones", measureClones},
	{onRequest, measureLarge},
}

// onRequest runs only if -rows names it.
const onRequest = "large"

// scale multiplies the numbers of objects and samples, but not of policies.
type scale float64

func (s scale) of(n int) int { return max(1, int(float64(n)*float64(s))) }

func main() {
	log.SetFlags(log.Ltime)
	var err error
	if len(os.Args) == 4 && os.Args[1] == allowCommand {
		err = serveAllow(os.Args[2], os.Args[3])
	} else {
		err = run()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run() error {
	var names []string
	for _, m := range measurements {
		names = append(names, m.name)
	}
	usual := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == onRequest })
	rows := flag.String("rows", strings.Join(usual, ","), "what to measure, separated by commas; there is also "+onRequest)
	size := flag.Float64("scale", 1, "multiplies the numbers of objects and samples; the targets are set for 1")
	flag.Parse()
	selected := map[string]bool{}
	for name := range strings.SplitSeq(*rows, ",") {
		if !slices.Contains(names, name) {
			return fmt.Errorf("-rows takes %s; got %q", strings.Join(names, ", "), name)
		}
		selected[name] = true
	}
	if !(*size >= 0.01 && *size <= 10) {
		return fmt.Errorf("-scale must be from 0.01 to 10; got %v", *size)
	}
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	host, err := describeMachine(ctx)
	if err != nil {
		return err
	}
	started := time.Now()
	var table []row
	var failures error
	for _, m := range measurements {
		if !selected[m.name] || ctx.Err() != nil {
			continue
		}
		log.Printf("Measuring: %s", m.name)
		measured, err := m.run(ctx, scale(*size))
		table = append(table, measured...)
		for _, r := range measured {
			log.Print(r)
		}
		if err != nil {
			log.Printf("Failed: %v", err)
			failures = errors.Join(failures, fmt.Errorf("%s: %w", m.name, err))
		}
	}
	fmt.Printf("%s\n%s Scale %g; the run took %s.\n", markdown(table), host, *size, time.Since(started).Round(time.Second))
	return errors.Join(failures, ctx.Err())
}
