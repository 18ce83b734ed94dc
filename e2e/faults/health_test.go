package faults

import (
	"net/http"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/e2e/proxy"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// everyPageSays waits for a text to be on all pages, or on none.
func (p *replica) everyPageSays(text string, want bool) {
	p.rig.Helper()
	for _, page := range []string{"/", "/cleanups", "/update-requests", "/orphans", "/missing", "/policies"} {
		p.rig.until(page+" has changed its mind about: "+text, func() bool { return strings.Contains(p.get(p.DashboardURL+page), text) == want })
	}
}

// cutOff drops the replica's packets: its watches stay open, and are silent.
func cutOff(r *rig) {
	r.Policy(r.configMaps(r.ID))
	triggers, p := r.triggers(1), r.start()
	r.until("it leads", p.leads)
	catchUp, reconnect := p.api.Lag("serviceaccounts"), p.api.Before(func(proxy.Request) proxy.Fault { return proxy.Hang })
	r.optOut(triggers...)
	r.until("the metrics say so", func() bool { return p.metric("gpol_reaper_connected") == 0 })
	p.everyPageSays("nothing is being cleaned", true)
	reconnect()
	catchUp()
	r.waitGone(triggers...)
	p.everyPageSays("nothing is being cleaned", false)
}

func noLeader(r *rig) {
	policy := r.configMaps(r.ID)
	policy.Cleanup = "confirm"
	r.Policy(policy)
	triggers, p := r.triggers(1), r.start()
	r.optOut(triggers...)
	held := r.Record(triggers[0], api.Held, api.ConfirmRequired)
	allow := p.api.Before(func(request proxy.Request) proxy.Fault {
		if request.Resource == "leases" {
			return proxy.Status(http.StatusForbidden)
		}
		return nil
	})
	r.until("the metrics say so", func() bool { return p.metric("gpol_reaper_has_leader") == 0 })
	r.approve(held, held.Status.Downstreams[0].UID)
	p.everyPageSays("No replica leads", true)
	r.until("the approver is on record", func() bool { return len(r.Record(triggers[0], api.Held, "").Status.Approvals) == 1 })
	allow()
	r.waitGone(triggers...)
}
