package migrate

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func TestNamesNarrowACommand(t *testing.T) {
	configMap := func(name string) cel.Key {
		return cel.Key{GroupKind: schema.GroupKind{Kind: "ConfigMap"}, Namespace: "a", Name: name}
	}
	inBubble(t, "prune", func(r *rig) {
		r.left("one")
		r.left("other")
		r.ends(r.run(r.prune(Pruning{Named: []cel.Key{configMap("one")}})), "one deleted")
		r.is("other", "old", "team")
		if _, err := Prune(r.Context(), r.snapshot(), Pruning{Scope: Scope{Policy: "old"}, Named: []cel.Key{configMap("ohter")}}); err == nil {
			r.Error("a misspelt name passes")
		}
	})
	inBubble(t, "backfill", func(r *rig) {
		r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/other", "new=on"))
		r.cluster.Apply(kubetest.Policy{Name: "new", Names: "object.metadata.name + '-1'; object.metadata.name + '-2'"}.Object())
		plan, err := Backfill(r.Context(), r.snapshot(), Scope{Policy: "new"}, configMap("app-1"))
		r.must(err)
		r.ends(plan, "app-1 planned", "app-2 planned")
		if _, err := Backfill(r.Context(), r.snapshot(), Scope{Policy: "new"}, configMap("apq-1")); err == nil {
			r.Error("a misspelt name passes")
		}
	})
}
