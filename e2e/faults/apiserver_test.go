package faults

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"

	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// apiServerRestart kills the API server between an UpdateRequest's create and its status write.
func apiServerRestart(r *rig) {
	policy := r.configMaps(r.ID)
	// A change that only the new list shows would otherwise wait for an approval.
	policy.Cleanup = "auto"
	r.Policy(policy)
	triggers, p := r.triggers(4), r.start()
	pid := p.PID()
	wait := p.after(step{1, func(request proxy.Request) bool { return request.Is("create", "updaterequests") }}, func() proxy.Fault {
		if err := r.RestartAPIServer(r.Context()); err != nil {
			r.Error(err)
		}
		return proxy.Drop
	})
	r.optOut(triggers[0])
	wait()
	// The watches may not be back yet.
	r.optOut(triggers[1:3]...)
	r.waitGone(triggers[:3]...)
	r.optOut(triggers[3])
	if p.PID() != pid {
		r.Error("gpol-reaper did not outlive the API server")
	}
}

// apiErrors spoils requests at random: some before they arrive, and some after they took effect.
func apiErrors(r *rig) {
	const storm = 150
	r.Policy(r.configMaps(r.ID))
	r.Policy(r.tenantConfigMaps(r.ID + "-tenant"))
	triggers, p := r.triggers(16), r.start()
	r.leader()
	faults := []proxy.Fault{
		proxy.Status(http.StatusTooManyRequests), proxy.Status(http.StatusInternalServerError),
		proxy.Status(http.StatusServiceUnavailable), proxy.Status(http.StatusGatewayTimeout), proxy.Drop,
	}
	var (
		mu      sync.Mutex
		random  = rand.New(rand.NewPCG(r.seed(), 0))
		spoiled int
	)
	spoil := func(proxy.Request) proxy.Fault {
		mu.Lock()
		defer mu.Unlock()
		if spoiled == storm || random.IntN(8) != 0 {
			return nil
		}
		spoiled++
		return faults[spoiled%len(faults)]
	}
	// Two requests get no answer at all, so that gpol-reaper's own deadline has to end them.
	var hangRead, hangDelete sync.Once
	hang := func(request proxy.Request) (fault proxy.Fault) {
		if request.Is("get", "serviceaccounts") {
			hangRead.Do(func() { fault = proxy.Hang })
		} else if request.Is("delete", "configmaps") {
			hangDelete.Do(func() { fault = proxy.Hang })
		}
		return fault
	}
	hooks := []func(){p.api.Before(hang), p.api.Before(spoil), p.api.After(spoil)}
	p.api.CutWatches()
	r.optOut(triggers[:12]...)
	r.waitGone(triggers[:12]...)
	for _, remove := range hooks {
		remove()
	}
	mu.Lock()
	defer mu.Unlock()
	if spoiled < len(faults) {
		r.Errorf("only %d requests were spoiled", spoiled)
	}
}

// expiredWatches changes triggers while no watch works, and then lets none resume.
func expiredWatches(r *rig) {
	r.Policy(r.tenantConfigMaps(r.ID))
	triggers, p := r.triggers(3), r.start()
	// Every watch must be open, or one would start after the cut.
	p.sweepTwice()
	var (
		mu     sync.Mutex
		listed []string
		down   = true
	)
	p.api.Before(func(request proxy.Request) proxy.Fault {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case request.Verb == "list" && !down:
			listed = append(listed, request.Path)
		case request.Verb != "watch" || request.Resource == "updaterequests":
		case down:
			return proxy.Status(http.StatusServiceUnavailable)
		case !slices.Contains(listed, request.Path):
			return proxy.Expired
		}
		return nil
	})
	p.api.CutWatches()
	r.release(triggers[0])
	r.Label(triggers[0], r.ID+"=off")
	r.release(triggers[1])
	r.Delete(triggers[1])
	// The index has never heard of this one, and must not take it for gone.
	newcomer := r.Account(r.namespace, "newcomer", r.On())
	generated := r.Generated(r.DownstreamOf(newcomer))
	mu.Lock()
	down = false
	mu.Unlock()

	if c := r.Record(triggers[0], api.Done, ""); c.Spec.Evidence != api.Inferred {
		r.Errorf("what only a list shows must count against the budget, got %+v", c.Spec)
	}
	r.optOut(triggers[2])
	r.mu.Lock()
	defer r.mu.Unlock()
	r.steady[generated.Name] = generated.UID
}
