package faults

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// takeover has triggers lose their label while no one leads, and then kills the
// next leader in the middle of that mass cleanup.
func takeover(r *rig) {
	r.Policy(r.configMaps(r.ID))
	triggers := r.triggers(100)
	early, mass := triggers[:3], triggers[3:]
	var (
		leaseBlocked atomic.Bool
		mu           sync.Mutex
		batches      [][]string
	)
	for range 3 {
		r.start("--lease-duration=5s", "--update-request-timeout=30s").api.Before(func(request proxy.Request) proxy.Fault {
			if request.Resource == "leases" && leaseBlocked.Load() {
				return proxy.Status(http.StatusServiceUnavailable)
			}
			if names := r.askedToDelete(request); len(names) > 0 {
				mu.Lock()
				defer mu.Unlock()
				batches = append(batches, names)
			}
			return nil
		})
	}
	for _, p := range r.replicas {
		review := r.forgeOptOut(r.account(early[0]))
		review.DryRun = new(true)
		if warnings, err := p.review(review); err != nil || len(warnings) != 1 {
			r.Fatalf("%s answered a lost match with the warnings %q and the error %v", p.WebhookURL, warnings, err)
		}
	}
	r.optOut(early...)
	r.expectRest()
	finished := r.cleanups()

	first := r.leader()
	leaseBlocked.Store(true)
	first.Kill()
	r.optOut(mass...)
	r.Must(r.Drain(r.Context()))
	r.until("the followers have recorded every transition", func() bool {
		return len(slices.DeleteFunc(r.cleanups(), func(c api.Cleanup) bool { return c.Spec.Evidence != api.Witnessed })) == len(finished)+len(mass)
	})
	if left := len(r.downstreams()); left != len(mass)+1 {
		r.Fatalf("%d downstreams are left of %d, though no one leads", left, len(mass)+1)
	}

	var (
		marked  atomic.Int32
		crashed atomic.Bool
	)
	for _, p := range r.replicas {
		p.api.After(func(request proxy.Request) proxy.Fault {
			if !request.Is("patch", "updaterequests/status") || marked.Add(1) != 2 {
				return nil
			}
			defer crashed.Store(true)
			return p.crash()
		})
	}
	leaseBlocked.Store(false)
	r.until("the second leader is killed", crashed.Load)
	r.expectRest()

	cleanups := r.cleanups()
	// A slow Kyverno may put an object back after its Cleanup has finished. That is new work, with a new UID.
	byUID, owed := map[types.UID]string{}, map[string]int{}
	for _, c := range cleanups {
		for _, ref := range c.Spec.Downstreams {
			if other, twice := byUID[ref.UID]; twice {
				r.Errorf("Cleanups %s and %s are both for %s", other, c.Name, ref)
			}
			byUID[ref.UID] = c.Name
			owed[ref.Name]++
		}
	}
	for _, before := range finished {
		if !slices.ContainsFunc(cleanups, func(c api.Cleanup) bool { return c.Name == before.Name && c.ResourceVersion == before.ResourceVersion }) {
			r.Errorf("Cleanup %s was written again after it had finished", before.Name)
		}
	}
	mu.Lock()
	defer mu.Unlock()
	asked := slices.Concat(batches...)
	for _, name := range asked {
		if owed[name]--; owed[name] < 0 {
			r.Errorf("Kyverno was asked twice to delete the same %s", name)
		}
	}
	if len(batches)*2 > len(asked) {
		r.Errorf("%d UpdateRequests carried %d triggers, so they were not batched", len(batches), len(asked))
	}
}

// outstandingRequests has one update call for more requests than the limit.
// They are for different policies, so they cannot share.
func outstandingRequests(r *rig) {
	const policies, limit = 56, 50
	for i := range policies {
		r.Manifest(r.configMaps(fmt.Sprint(r.ID, i)).YAML())
	}
	r.Must(r.WaitPolicy(r.Context(), "", r.outputs[policies-1].policy))
	triggers, p := r.triggers(1), r.start("--update-request-timeout=5m")

	// Kyverno cannot finish a request that has not been marked.
	gate := make(chan struct{})
	open := sync.OnceFunc(func() { close(gate) })
	defer open()
	p.api.Before(func(request proxy.Request) proxy.Fault {
		if request.Is("patch", "updaterequests/status") {
			<-gate
		}
		return nil
	})
	r.optOut(triggers...)
	r.until("every Cleanup has asked", func() bool {
		asking := slices.DeleteFunc(r.cleanups(), func(c api.Cleanup) bool { return c.Status.Attempts == 0 })
		return len(asking) == policies && len(r.ourRequests()) >= limit
	})
	p.sweepTwice()
	if n := len(r.ourRequests()); n != limit {
		r.Errorf("%d UpdateRequests of ours are outstanding, want %d", n, limit)
	}
}
