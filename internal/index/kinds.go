package index

import (
	"maps"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Generated returns the kinds that the inventory follows, or is about to, in a fixed order.
// They are complete once a scan has looked at every kind that we may list.
func (x *Index) Generated() (generated []kube.Kind, complete bool) {
	x.mu.RLock()
	followed := maps.Clone(x.generated)
	complete = x.unscanned != nil && len(x.options.Catalog.Silent()) == 0
	for _, err := range x.unscanned {
		complete = complete && unlistable(err)
	}
	x.mu.RUnlock()
	for _, p := range x.options.Policies.Set().All {
		for _, output := range p.Outputs() {
			if kind, served := policies.OutputKind(output, x.options.Catalog); served {
				followed[kind.GroupKind] = true
			}
		}
	}
	return slices.DeleteFunc(x.options.Catalog.Watchable(), func(kind kube.Kind) bool { return !followed[kind.GroupKind] }), complete
}

func (x *Index) announcePlan() {
	for _, l := range x.listeners {
		if l.Planned != nil {
			l.Planned()
		}
	}
}
