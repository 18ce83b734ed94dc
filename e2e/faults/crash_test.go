package faults

import (
	"bytes"
	"net/http"
	"sync/atomic"

	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/internal/downstream"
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

// crashWhileDisowning kills gpol-reaper after each write to a downstream that Kyverno keeps putting back.
func crashWhileDisowning(r *rig) {
	r.Policy(r.tenantConfigMaps(r.ID))
	r.Policy(r.tenantRoleBindings(r.ID + "-binding"))
	crashes := []struct {
		after      string
		optInAgain bool
	}{
		{directDelete, false},
		{finalizerAdded, false}, {finalizerAdded, true},
		{deletedUnderFinalizer, false}, {deletedUnderFinalizer, true},
		{labelRemoved, false},
		{finalizerRemoved, false},
	}
	triggers, p := r.triggers(len(crashes)*len(r.outputs)), r.start()
	for i, trigger := range triggers {
		crash, target := crashes[i/len(r.outputs)], r.downstreamsOf(trigger)[i%len(r.outputs)]
		r.Logf("%s: %+v", target, crash)
		var disowning atomic.Bool
		wait := p.after(step{1, func(request proxy.Request) bool {
			return request.Name == target.Name && disownStep(request, &disowning) == crash.after
		}}, p.crash)
		r.optOut(trigger)
		wait()
		r.resume(p, trigger, crash.optInAgain)
	}
}

const (
	directDelete          = "direct delete"
	finalizerAdded        = "finalizer added"
	deletedUnderFinalizer = "deleted under the finalizer"
	labelRemoved          = "label removed"
	finalizerRemoved      = "finalizer removed"
)

// disownStep names a write to one downstream. disowning remembers whether the finalizer was added.
func disownStep(request proxy.Request, disowning *atomic.Bool) string {
	has := func(text string) bool { return bytes.Contains(request.Body, []byte(text)) }
	switch {
	case request.Verb == "update" && !has(`"`+downstream.Finalizer+`"`):
		// Even if it failed: by undoing the edit before it, Kyverno may have let the object go.
		return finalizerRemoved
	case request.Code >= http.StatusBadRequest:
		return ""
	case request.Verb == "update" && has(`"`+downstream.ManagedByLabel+`"`):
		disowning.Store(true)
		return finalizerAdded
	case request.Verb == "update":
		return labelRemoved
	case request.Verb == "delete" && disowning.Load():
		return deletedUnderFinalizer
	case request.Verb == "delete":
		return directDelete
	}
	return ""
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
