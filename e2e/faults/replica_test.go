package faults

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

// replica is a gpol-reaper behind a proxy of its own.
type replica struct {
	*cluster.Reaper
	api *proxy.Proxy
	rig *rig
}

func (r *rig) start(args ...string) *replica {
	r.Helper()
	p, err := proxy.Start(r.Config)
	r.Must(err)
	r.Cleanup(p.Close)
	p.Before(r.guardSteady)
	args = append([]string{"--sweep-interval=1s", "--update-request-timeout=5s", "--log-format=text"}, args...)
	reaper, err := r.StartReaper(r.Context(), cluster.ReaperOptions{Server: p.URL, Args: args})
	r.Must(err)
	r.Cleanup(func() {
		reaper.Kill()
		if r.Failed() {
			lines := strings.SplitAfter(reaper.Logs(), "\n")
			r.Logf("the end of the log of %s:\n%s", reaper.HTTPURL, strings.Join(lines[max(0, len(lines)-15):], ""))
		}
	})
	started := &replica{reaper, p, r}
	r.replicas = append(r.replicas, started)
	return started
}

// guardSteady catches a wrong deletion even if it fails, or is repaired.
func (r *rig) guardSteady(request proxy.Request) proxy.Fault {
	var targets []string
	if request.Namespace == r.namespace.Name && (request.Verb == "delete" || request.Verb == "update") {
		targets = append(targets, request.Name)
	}
	targets = append(targets, r.askedToDelete(request)...)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range targets {
		if r.steady[name] != types.UID("") {
			r.Errorf("loss: %s went for %s, whose trigger has always matched", request, name)
		}
	}
	return nil
}

// askedToDelete returns the downstreams that a new UpdateRequest would have Kyverno delete.
func (r *rig) askedToDelete(request proxy.Request) []string {
	if !request.Is("create", "updaterequests") {
		return nil
	}
	var body struct {
		Spec struct {
			Policy      string
			RuleContext []struct {
				DeleteDownstream bool
				Trigger          scene.Ref
			}
		}
	}
	if err := json.Unmarshal(request.Body, &body); err != nil {
		r.Errorf("reading an UpdateRequest: %v", err)
	}
	var names []string
	for _, entry := range body.Spec.RuleContext {
		if entry.DeleteDownstream {
			names = append(names, strings.TrimPrefix(body.Spec.Policy, r.namespace.Name+"/")+"-"+entry.Trigger.Name)
		}
	}
	return names
}

// step picks the nth request of some kind that the API server answers.
type step struct {
	nth     int32
	matches func(proxy.Request) bool
}

// hold keeps requests from the API server until release. wait returns when the first has come.
func (p *replica) hold(matches func(proxy.Request) bool) (wait, release func()) {
	var came atomic.Bool
	held, release := context.WithCancel(p.rig.Context())
	p.api.Before(func(request proxy.Request) proxy.Fault {
		if held.Err() == nil && matches(request) {
			came.Store(true)
			<-held.Done()
		}
		return nil
	})
	return func() {
		p.rig.Helper()
		p.rig.until("gpol-reaper makes the request that is to be held", came.Load)
	}, release
}

// after runs act once, between a step and its answer. wait returns when act has.
// The replica does not stand still meanwhile, since its watches show it what the step did.
func (p *replica) after(s step, act func() proxy.Fault) (wait func()) {
	var (
		seen  atomic.Int32
		acted atomic.Bool
	)
	remove := p.api.After(func(request proxy.Request) proxy.Fault {
		if !s.matches(request) || seen.Add(1) != s.nth {
			return nil
		}
		defer acted.Store(true)
		return act()
	})
	return func() {
		p.rig.Helper()
		defer remove()
		p.rig.until("gpol-reaper takes the chosen step", acted.Load)
	}
}

// crash is kill -9.
func (p *replica) crash() proxy.Fault {
	p.Kill()
	return proxy.Drop
}

func (p *replica) restart() {
	p.rig.Helper()
	p.rig.Must(p.Start(p.rig.Context()))
}

func (p *replica) get(url string) string {
	p.rig.Helper()
	response, err := http.Get(url)
	p.rig.Must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	p.rig.Must(err)
	return string(body)
}

// metric sums the series that start with a prefix.
func (p *replica) metric(prefix string) float64 {
	p.rig.Helper()
	var sum float64
	for line := range strings.Lines(p.get(p.HTTPURL + "/metrics")) {
		if fields := strings.Fields(line); strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			p.rig.Must(err)
			sum += value
		}
	}
	return sum
}

// count is how many of the replica's requests so far pass a check.
func (p *replica) count(passes func(proxy.Request) bool) int {
	return len(slices.DeleteFunc(p.api.Requests(), func(request proxy.Request) bool { return !passes(request) }))
}

func (p *replica) leads() bool { return p.PID() != 0 && p.metric("gpol_reaper_leader") == 1 }

// sweepTwice waits for as long as it takes the sweep to act on an orphan.
func (p *replica) sweepTwice() {
	p.rig.Helper()
	const finished = "gpol_reaper_last_sweep_timestamp_seconds"
	for range 2 {
		last := p.metric(finished)
		p.rig.until("a sweep finishes", func() bool { return p.metric(finished) > last })
	}
}

// leader waits until exactly one replica leads.
func (r *rig) leader() *replica {
	r.Helper()
	var leaders []*replica
	r.until("exactly one replica leads", func() bool {
		leaders = nil
		for _, p := range r.replicas {
			if p.leads() {
				leaders = append(leaders, p)
			}
		}
		return len(leaders) == 1
	})
	return leaders[0]
}
