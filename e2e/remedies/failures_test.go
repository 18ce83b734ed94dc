package remedies_test

import (
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// grant follows a remedy that gives gpol-reaper all that it lacks, once the other such case has seen its finding too.
func (p *play) grant(f *shown) {
	p.Helper()
	p.stage.lacking.Add(-1)
	p.Eventually(func() string {
		if p.stage.lacking.Load() > 0 {
			return "another case has yet to see what gpol-reaper lacks"
		}
		return ""
	})
	p.stage.grants.Lock()
	defer p.stage.grants.Unlock()
	p.follow(f)
}

var failureCases = map[string]func(*play){
	"ReadFailed": func(p *play) {
		p.stage.lacking.Add(1)
		_, object := p.planted(scene.Policy{Conditions: []string{"size(dyn(resource.List('v1', 'nodes', '')).items) > 0"}})
		p.until(served)
		f := p.sees(p.page("orphans", object), "gpol-reaper rbac")
		p.grant(f)
		p.ordinary(object)
	},
	// gpol-reaper may read Leases, and no more.
	"PermissionDenied": func(p *play) {
		p.stage.lacking.Add(1)
		trigger := p.Account(p.home(), "app")
		object := scene.Ref{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: trigger.Namespace, Name: p.ID}
		p.Plant(object, trigger, scene.KyvernoManager)
		p.policy(scene.Policy{Generate: generating(scene.Object(object.APIVersion, object.Kind, "'"+p.ID+"'"))})
		p.until(hurried)
		p.Record(trigger, api.Failed, p.reason)
		p.until(served)
		f := p.sees(p.record())
		p.grant(f)
		p.goes(p.record(), object, gone)
	},
	// The server's backfill has failed, and would wait ever longer.
	"Unrepairable": func(p *play) {
		home := p.home()
		allow := p.refuse("CREATE")
		p.policy(scene.Policy{GenerateExisting: true})
		p.until(served)
		object := p.DownstreamOf(p.Account(home, "app", p.On()))
		f := p.sees(p.record())
		allow()
		p.follow(f)
		p.goes(p.record(), object, there)
	},
}
