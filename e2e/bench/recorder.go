package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
)

// recorder sees a replica's API calls.
type recorder struct{ *proxy.Proxy }

// newRecordedReplica is newReplica behind a recorder, which the caller closes.
func (r rig) newRecordedReplica(ctx context.Context, args ...string) (replica, recorder, error) {
	p, err := proxy.Start(r.Config)
	if err != nil {
		return replica{}, recorder{}, err
	}
	reaper, err := r.newReplica(ctx, cluster.ReaperOptions{Server: p.URL, Args: args})
	if err != nil {
		p.Close()
	}
	return reaper, recorder{p}, err
}

// since leaves out the first n calls, and those that run on a clock: for the Lease and the certificate.
func (r recorder) since(n int) []proxy.Request {
	return slices.DeleteFunc(r.Requests(), func(call proxy.Request) bool {
		return call.Resource == "leases" || (call.Resource == "secrets" && call.Namespace == cluster.Namespace)
	})[n:]
}

func (r recorder) count() int { return len(r.since(0)) }

// waitQuiet returns the count once it has stood still for a while.
func (r recorder) waitQuiet(ctx context.Context, while time.Duration) (count int, err error) {
	err = until(ctx, "the calls to end", func(ctx context.Context) (bool, error) {
		count = r.count()
		err := pause(ctx, while)
		return r.count() == count, err
	})
	return count, err
}

func only(calls []proxy.Request, verb, resource string) []proxy.Request {
	return slices.DeleteFunc(slices.Clone(calls), func(call proxy.Request) bool { return !call.Is(verb, resource) })
}

// breakdown counts calls by verb and resource.
func breakdown(calls []proxy.Request) string {
	counts := map[string]int{}
	for _, call := range calls {
		counts[call.Verb+" "+call.Resource]++
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[kind], kind))
	}
	return strings.Join(parts, ", ")
}
