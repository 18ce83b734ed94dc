package migrate

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

const clusterPolicies = "clusterpolicies"

func oldPolicy() *kubetest.Object {
	return kubetest.Parse(`{kind: ClusterPolicy, metadata: {name: old}, spec: {rules: [
		{generate: {kind: ConfigMap, name: one, synchronize: true}}, {generate: {cloneList: {kinds: [v1/Secret]}}}]}}`)
}

// migrating has the ClusterPolicy "old" with two objects, of which the policy "new" wants one.
func (r *rig) migrating() {
	r.cluster.Apply(oldPolicy())
	r.leftByClusterPolicy("one")
	r.leftByClusterPolicy("other")
	r.policy(true, "one")
}

func (r *rig) oldRules() (all []string) {
	rules, _, _ := unstructured.NestedSlice(r.cluster.Get(clusterPolicies, "old").Object, "spec", "rules")
	for _, rule := range rules {
		generate := rule.(map[string]any)["generate"].(map[string]any)
		all = append(all, fmt.Sprint(generate["orphanDownstreamOnPolicyDelete"] == true, "/", generate["synchronize"] == true))
	}
	return all
}

func (r *rig) advises(plan *Plan, outcome string, mayDelete bool, words ...string) {
	r.Helper()
	text := fmt.Sprint(plan.From.Message, plan.From.Advice, plan.From.Commands)
	if plan.From.Outcome != outcome || strings.Contains(text, "kubectl delete") != mayDelete {
		r.Errorf("the old policy is %s: %s", plan.From.Outcome, text)
	}
	for _, word := range words {
		if !strings.Contains(text, word) {
			r.Errorf("want %q in %s", word, text)
		}
	}
}

func TestAdoptFrom(t *testing.T) {
	from := Adoption{From: "old"}
	inBubble(t, "changes every generate rule first", func(r *rig) {
		r.migrating()
		r.ends(r.adopt(Adoption{}), "one skipped: pass --from old")
		var plan *Plan
		if writes := r.cluster.Calls("create|update|patch|delete", func() { plan = r.adopt(from) }); len(writes) > 0 {
			r.Errorf("the plan alone made %q", writes)
		}
		r.advises(plan, planned, false, "Do not delete it")
		if writes := r.cluster.Calls("create|update|patch|delete", func() { r.run(plan) }); !strings.Contains(writes[0], clusterPolicies) {
			r.Errorf("the writes were %q", writes)
		}
		r.ends(plan, "one adopted")
		r.is("one", "new", "new")
		r.is("other", "old", "team")
		if got := fmt.Sprint(r.oldRules()); got != "[true/false true/false]" {
			r.Errorf("orphan/synchronize of the rules: %s", got)
		}
		r.advises(plan, "changed", true, "1 object that this policy does not want", "prune --policy old", "--backup")
		r.advises(r.adopt(from), "unchanged", true)
	})
	inBubble(t, "keeps a policy that also validates", func(r *rig) {
		r.migrating()
		r.cluster.Apply(kubetest.Parse(`{kind: ClusterPolicy, metadata: {name: old}, spec: {rules: [{generate: {kind: ConfigMap}}, {validate: {}, generate: {clone: {}}}]}}`))
		r.advises(r.run(r.adopt(from)), "changed", false, "1 rule that generates nothing")
		if got := fmt.Sprint(r.oldRules()); got != "[true/false false/false]" {
			r.Errorf("orphan/synchronize of the rules: %s", got)
		}
	})
	inBubble(t, "keeps a password", func(r *rig) {
		r.migrating()
		r.cluster.Apply(kubetest.Policy{Name: "new", Names: "'one'", Data: "{'from': random('[a-z]{3}')}"}.Object())
		r.ends(r.run(r.adopt(from)), "one adopted: cannot be repeated")
		r.is("one", "new", "team")
	})
	for fault, policy := range map[string]kubetest.Policy{
		"wants none of its objects": {Name: "new", Names: "'one'", Condition: "false"},
		"is not known whether":      {Name: "new", Names: "object.metadata.title"},
	} {
		inBubble(t, "gives no all-clear if it "+fault, func(r *rig) {
			r.migrating()
			r.cluster.Apply(policy.Object())
			plan := r.run(r.adopt(from))
			if r.advises(plan, "changed", false, fault); plan.Complete() || len(plan.From.Commands) > 0 {
				r.Errorf("it reports success, or offers %q", plan.From.Commands)
			}
		})
	}
	inBubble(t, "under the same name", func(r *rig) {
		r.migrating()
		namesake := oldPolicy()
		namesake.SetName("new")
		r.cluster.Apply(namesake)
		// Its contents are right, and Kyverno undoes its first update, from a cache that has the old labels.
		r.cluster.Label(configMaps, "a/one", policyLabel+"=new")
		cached, undone := r.cluster.Edit(configMaps, "a/one", func(o *kubetest.Object) { o.Object["data"] = map[string]any{"from": "new"} }), false
		r.cluster.React(r.Context(), configMaps, func(_, after *kubetest.Object) {
			if !undone && after.GetLabels()["generate.kyverno.io/rule-name"] == "" && len(after.GetAnnotations()) == 0 {
				undone = true
				r.cluster.Apply(cached)
			}
		})
		plan := r.run(r.adopt(Adoption{From: "new"}))
		r.ends(plan, "one adopted")
		r.is("one", "new", "new")
		r.advises(plan, "changed", true, "synchronize: false")
	})
	inBubble(t, "plans for a policy that is not applied", func(r *rig) {
		r.migrating()
		r.options.Drafts = []*kubetest.Object{r.cluster.Get("generatingpolicies", "new")}
		r.cluster.Delete("generatingpolicies", "new")
		r.ends(r.adopt(from), "one planned: data.from")
	})
	inBubble(t, "leaves it synchronized if nothing is adopted", func(r *rig) {
		r.migrating()
		r.policy(true, "misspelt")
		if r.run(r.adopt(from)); r.oldRules()[0] != "true/true" {
			r.Errorf("orphan/synchronize of the rules: %s", r.oldRules())
		}
	})
	inBubble(t, "touches no object if the change fails", func(r *rig) {
		r.migrating()
		plan := r.adopt(from)
		r.cluster.Fail("update clusterpolicies", kubetest.ErrForbidden)
		if plan.Run(r.Context()) == nil {
			r.Error("it reports success")
		}
		r.is("one", "old", "team")
		r.advises(plan, failed, false)
	})
	inBubble(t, "notices a GitOps controller", func(r *rig) {
		r.migrating()
		plan := r.adopt(from)
		time.AfterFunc(2*time.Second, func() { r.cluster.Apply(oldPolicy()) })
		if r.advises(r.run(plan), failed, false, "In Git"); plan.Complete() {
			r.Error("it reports success")
		}
	})
	for release, inert := range map[string]bool{"1.19.1": false, "1.20.0": true} {
		inBubble(t, "a change is refused on "+release, func(r *rig) {
			r.migrating()
			r.options.Kyverno.Version = version.MustParseSemantic(release)
			r.admit = func(method string, o *kubetest.Object) *apierrors.StatusError {
				if method == http.MethodPut && o.GetKind() == "ClusterPolicy" {
					return forbidden("no longer supported")
				}
				return nil
			}
			plan, err := Adopt(r.Context(), r.snapshot(), Adoption{From: "old", Scope: Scope{Policy: "new", KyvernoNamespace: "kyverno"}})
			if (err == nil) != inert {
				r.Fatalf("got %v", err)
			} else if inert {
				r.ends(r.run(plan), "one adopted")
				r.advises(plan, "unchanged", true, "no longer runs it")
			}
		})
	}
	inBubble(t, "a misspelt name", func(r *rig) {
		r.migrating()
		if _, err := Adopt(r.Context(), r.snapshot(), Adoption{From: "odl", Scope: Scope{Policy: "new"}}); err == nil || !strings.Contains(err.Error(), "check the name") {
			r.Errorf("got %v", err)
		}
	})
}
