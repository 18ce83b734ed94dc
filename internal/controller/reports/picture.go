package reports

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
)

// picture is one look at the findings, by namespace.
type picture struct {
	results map[place]result
	// doubted are the objects about which nothing can be proven for now.
	doubted map[place]bool
	// unevaluated are the policies whose lookups fail, that do not compile, or that are still being evaluated.
	unevaluated map[string]bool
	unseen      []report.Unseen
	resourceOf  func(schema.GroupKind) string
}

// place is a result's id in a namespace.
type place struct{ namespace, id string }

func (w *Writer) picture(sweep report.Sweep) picture {
	p := picture{results: map[place]result{}, doubted: map[place]bool{}, unevaluated: map[string]bool{}, unseen: sweep.Unseen}
	p.resourceOf = func(gk schema.GroupKind) string {
		kind, _ := w.Catalog.ByKind(gk)
		return kind.GroupResource().String()
	}
	failures := w.failures()
	for rule, findings := range map[string][]report.Finding{orphan: sweep.Orphans, drifted: sweep.Drifted, missing: sweep.Missing, unadopted: sweep.Unadopted} {
		for _, f := range findings {
			if reason, found := failures[f.Downstream.UID]; found && f.Action == string(decide.Delete) {
				f.Action, f.Reason = failed, reason
			}
			for _, namespace := range w.audience(f) {
				r := resultOf(namespace, rule, f)
				p.results[place{namespace, r.id()}] = r
			}
		}
	}
	for _, f := range sweep.Undecided {
		if f.Reason == api.ReadFailed || f.Reason == api.IndexNotReady || f.Reason == api.PolicyBroken {
			for _, namespace := range w.audience(f) {
				p.doubted[place{namespace, resultOf(namespace, orphan, f).id()}] = true
				p.doubted[place{namespace, resultOf(namespace, drifted, f).id()}] = true
			}
		}
	}
	for _, policy := range slices.Concat(sweep.Broken, sweep.Evaluating) {
		p.unevaluated[policy] = true
	}
	for _, f := range sweep.Unevaluated {
		if f.Reason == api.ReadFailed {
			p.unevaluated[f.Policy.String()] = true
		}
	}
	return p
}

// failures are why Cleanups could not delete objects. A finding only says that they should go.
func (w *Writer) failures() map[types.UID]api.Reason {
	all := map[types.UID]api.Reason{}
	for _, c := range w.Cleanups() {
		for _, e := range c.Status.Downstreams {
			if e.Outcome == api.OutcomeFailed && !c.IsRepair() {
				all[e.UID] = e.Reason
			}
		}
	}
	return all
}

// audience is the downstream's namespace, or else the trigger's. A generated Namespace has both.
func (w *Writer) audience(f report.Finding) []string {
	namespaces := []string{f.Downstream.Home()}
	if f.Downstream.Namespace == "" || !w.Active(f.Downstream.Namespace) {
		namespaces = slices.Compact(append(namespaces, f.Trigger.Home()))
	}
	return slices.DeleteFunc(namespaces, func(name string) bool { return name == "" || !w.Active(name) })
}

// blindTo reports whether a result could be absent from the picture, and true all the same.
func (p picture) blindTo(at place, r result) bool {
	// Wants come from triggers and their lookups. An orphan whose trigger is unknown is among the doubted.
	wanted := r.Rule == missing || r.Rule == unadopted || r.Rule == drifted
	return p.doubted[at] || (wanted && p.unevaluated[r.Policy]) || slices.ContainsFunc(p.unseen, func(u report.Unseen) bool {
		return p.covers(u, r.Properties["kind"]) || (wanted && u.Needed && p.covers(u, r.Properties["triggerKind"]))
	})
}

func (p picture) covers(u report.Unseen, kind string) bool {
	gk := schema.ParseGroupKind(kind)
	return u.Resource == p.resourceOf(gk) || u.Resource == "*."+gk.Group
}
