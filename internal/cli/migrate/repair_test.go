package migrate

import (
	"context"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func (r *rig) drifted(name string, immutable bool) *kubetest.Object {
	o := kubetest.Downstream("a/"+name, "new", r.trigger)
	if o.Object["data"] = map[string]any{"from": "team"}; immutable {
		o.Object["immutable"] = true
	}
	return r.cluster.Apply(o)
}

func (r *rig) repair() *Plan {
	r.Helper()
	r.options.CompareAll = true
	plan, err := Repair(r.Context(), r.snapshot(), Scope{Policy: "new", KyvernoNamespace: "kyverno"})
	r.must(err)
	return plan
}

// undo plays a Kyverno that reverts its own first updates, a second later.
func (r *rig) undo(times int) {
	r.cluster.React(r.Context(), configMaps, func(_, after *kubetest.Object) {
		if after != nil && after.Object["data"].(map[string]any)["from"] == "new" && times > 0 {
			times--
			time.Sleep(time.Second)
			r.cluster.Edit(configMaps, "a/"+after.GetName(), func(o *kubetest.Object) { o.Object["data"] = map[string]any{"from": "team"} })
		}
	})
}

func TestKyvernoIsAskedUntilTheContentsAreRight(t *testing.T) {
	inBubble(t, "adopt", func(r *rig) {
		r.left("one")
		r.policy(true, "one")
		r.undo(2)
		r.ends(r.run(r.adopt(Adoption{})), "one adopted")
		r.is("one", "new", "new")
	})
	inBubble(t, "repair, with drift off", func(r *rig) {
		r.drifted("one", false)
		r.policy(true, "one")
		r.annotate("generatingpolicies", "new", annotation.DriftKey, "off")
		r.undo(2)
		r.ends(r.run(r.repair()), "one repaired")
		r.is("one", "new", "new")
	})
	inBubble(t, "but not for ever", func(r *rig) {
		r.drifted("one", false)
		r.policy(true, "one")
		r.undo(maxRequests)
		r.ends(r.run(r.repair()), "one failed: changes it back")
	})
	inBubble(t, "and what it undoes beside an object that fails is not repaired", func(r *rig) {
		r.drifted("one", false)
		r.drifted("two", false)
		r.policy(true, "one", "two")
		r.immutable("two")
		r.undo(1)
		r.ends(r.run(r.repair()), "one failed", "two failed")
		r.is("one", "new", "team")
	})
}

func TestRepairDeletesOnlyWhatIsProvenToComeBack(t *testing.T) {
	for name, test := range map[string]struct {
		arrange func(r *rig)
		ends    string
	}{
		"an immutable field":           {func(*rig) {}, replaced},
		"Kyverno fails for some other": {func(r *rig) { r.failure = "forbidden" }, "failed: nothing was deleted"},
		"Kyverno cannot be asked":      {func(r *rig) { r.cluster.Fail("create updaterequests", kubetest.ErrForbidden) }, "failed: nothing was deleted"},
		"a sibling, and no gate":       {func(r *rig) { r.policy(true, "one", "two"); r.cluster.Apply(r.rendered("two")) }, "skipped: would also delete ConfigMap a/two"},
		"a protected kind":             {func(r *rig) { r.options.HoldKinds = []schema.GroupKind{{Kind: "ConfigMap"}} }, "skipped: gpol-reaper approve"},
		"cleanup is off":               {func(r *rig) { r.annotate("generatingpolicies", "new", annotation.Key, "off") }, "skipped: it must be replaced, but"},
	} {
		inBubble(t, name, func(r *rig) {
			uid := r.drifted("one", true).GetUID()
			r.policy(true, "one")
			r.immutable("one")
			r.failure = `ConfigMap "one" is invalid: data: Forbidden: field is immutable`
			test.arrange(r)
			var plan *Plan
			if writes := r.cluster.Calls("create|update|patch|delete", func() { plan = r.repair() }); len(writes) > 0 {
				r.Errorf("the plan alone made %q", writes)
			}
			// Ctrl-C comes as soon as the object is gone.
			ctx, interrupt := context.WithCancel(r.Context())
			defer interrupt()
			r.cluster.React(ctx, configMaps, func(_, after *kubetest.Object) {
				if after == nil {
					interrupt()
				}
			})
			_ = plan.Run(ctx)
			r.ends(plan, "one "+test.ends)
			if test.ends != replaced {
				if r.is("one", "new", "team"); r.cluster.Get(configMaps, "a/one").GetUID() != uid {
					r.Error("it was deleted")
				}
				return
			}
			r.is("one", "new", "new")
			records := r.cluster.Keys("cleanups")
			if len(records) != 1 || !strings.HasPrefix(records[0], "reaper/") || r.cluster.Get("cleanups", records[0]).Object["status"].(map[string]any)["phase"] != "Done" {
				r.Errorf("want one record that is done, got %q", records)
			}
		})
	}
}
