package faults

import (
	"bytes"
	"net/http"

	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

// crashWhileAsking kills gpol-reaper after each write of a cleanup that goes through an UpdateRequest.
func crashWhileAsking(r *rig) {
	r.Policy(r.configMaps(r.ID))
	crashes := []struct {
		name, verb, resource string
		nth                  int32
		// stranded is set if the crash leaves an UpdateRequest that Kyverno will never take.
		stranded, optInAgain bool
	}{
		{name: "Cleanup created", verb: "create", resource: "cleanups", nth: 1},
		{name: "attempt saved", verb: "update", resource: "cleanups/status", nth: 1},
		{name: "UpdateRequest created", verb: "create", resource: "updaterequests", nth: 1, stranded: true},
		{name: "UpdateRequest created", verb: "create", resource: "updaterequests", nth: 1, stranded: true, optInAgain: true},
		{name: "marked Pending", verb: "patch", resource: "updaterequests/status", nth: 1},
		{name: "marked Pending", verb: "patch", resource: "updaterequests/status", nth: 1, optInAgain: true},
		{name: "request saved", verb: "update", resource: "cleanups/status", nth: 2},
		{name: "its end saved", verb: "update", resource: "cleanups/status", nth: 3},
	}
	triggers, p := r.triggers(len(crashes)), r.start()
	for i, crash := range crashes {
		r.Logf("%s: %+v", triggers[i].Name, crash)
		wait := p.after(step{crash.nth, func(request proxy.Request) bool {
			// Earlier Cleanups may still be writing their status. The patch names no trigger.
			return request.Is(crash.verb, crash.resource) && request.Code < http.StatusBadRequest &&
				(crash.verb == "patch" || bytes.Contains(request.Body, []byte(triggers[i].UID)))
		}}, p.crash)
		r.optOut(triggers[i])
		wait()
		if crash.stranded && len(r.ourRequests()) == 0 {
			r.Fatal("the crash left no UpdateRequest behind, so it came at the wrong step")
		}
		r.resume(p, triggers[i], crash.optInAgain)
	}
}

// crashWhileDeleting kills gpol-reaper, and with it the gate, right after it has deleted what Kyverno then puts back.
func crashWhileDeleting(r *rig) {
	r.Policy(r.tenantConfigMaps(r.ID))
	r.Policy(r.tenantRoleBindings(r.ID + "-binding"))
	triggers, p := r.triggers(2*len(r.outputs)), r.start()
	for i, trigger := range triggers {
		target, optInAgain := r.downstreamsOf(trigger)[i%len(r.outputs)], i >= len(r.outputs)
		r.Logf("%s, opting in again: %t", target, optInAgain)
		wait := p.after(step{1, func(request proxy.Request) bool {
			return request.Verb == "delete" && request.Name == target.Name && request.Code < http.StatusBadRequest
		}}, p.crash)
		r.optOut(trigger)
		wait()
		r.resume(p, trigger, optInAgain)
	}
}

// unmarkedRequest kills the leader between an UpdateRequest's create and its status write.
// Kyverno 1.20 would start that request, so it must go before anyone leads again.
func unmarkedRequest(r *rig) {
	r.Policy(r.configMaps(r.ID))
	triggers, first := r.triggers(1), r.start("--lease-duration=5s")
	r.leader()
	unblock := r.start("--lease-duration=5s").api.Before(func(request proxy.Request) proxy.Fault {
		if request.Resource == "leases" {
			return proxy.Status(http.StatusServiceUnavailable)
		}
		return nil
	})
	defer unblock()
	wait := first.after(step{1, func(request proxy.Request) bool {
		return request.Is("create", "updaterequests") && request.Code < http.StatusBadRequest
	}}, first.crash)
	r.optOut(triggers...)
	wait()
	r.until("the follower has deleted the request", func() bool { return len(r.ourRequests()) == 0 })
}

// resume starts a crashed replica, perhaps after the user has changed their mind.
func (r *rig) resume(p *replica, trigger scene.Ref, optInAgain bool) {
	r.Helper()
	if optInAgain {
		r.Label(trigger, r.On())
		r.Must(r.Drain(r.Context()))
	}
	p.restart()
	if !optInAgain {
		r.waitGone(trigger)
	}
	r.until("the dead replica's UpdateRequests are gone", func() bool { return len(r.ourRequests()) == 0 })
}
