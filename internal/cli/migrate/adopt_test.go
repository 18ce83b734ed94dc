package migrate

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func forbidden(why string) *apierrors.StatusError {
	return apierrors.NewForbidden(schema.GroupResource{Resource: configMaps}, "", errors.New(why))
}

// immutable refuses new contents for one ConfigMap.
func (r *rig) immutable(name string) {
	r.admit = func(method string, o *kubetest.Object) *apierrors.StatusError {
		if method == http.MethodPut && o.GetName() == name && o.Object["data"].(map[string]any)["from"] == "new" {
			return forbidden("data is immutable\na long diff")
		}
		return nil
	}
}

func TestAdoptionRendersOnlyWhatItShould(t *testing.T) {
	for name, test := range map[string]struct {
		arrange      func(r *rig)
		ends         []string
		first, other string
	}{
		"synchronized":     {func(*rig) {}, []string{"first adopted", "other adopted"}, "new", "new"},
		"not synchronized": {func(r *rig) { r.policy(false, "first", "other") }, []string{"first adopted: not synchronized", "other adopted: keeps its contents"}, "team", "team"},
		"an update would fail": {func(r *rig) { r.immutable("first") },
			[]string{"first adopted: data is immutable", "other adopted: will fail on ConfigMap a/first"}, "team", "new"},
		"an update would fail on one that is the policy's": {func(r *rig) {
			r.immutable("first")
			r.cluster.Label(configMaps, "a/first", policyLabel+"=new")
		}, []string{"other adopted: without also updating ConfigMap a/first"}, "team", "team"},
		"an update would strip the annotation": {func(r *rig) { r.annotate(configMaps, "a/first", annotation.Key, "Off") },
			[]string{"first adopted: strips its annotation", "other adopted"}, "team", "new"},
	} {
		inBubble(t, name, func(r *rig) {
			uid := r.left("first").GetUID()
			r.leftByClusterPolicy("other")
			r.policy(true, "first", "other")
			test.arrange(r)
			var plan *Plan
			if writes := r.cluster.Calls("create|update|patch|delete", func() { plan = r.adopt(Adoption{}) }); len(writes) > 0 {
				r.Errorf("the plan alone made %q", writes)
			}
			r.ends(r.run(plan), test.ends...)
			r.is("first", "new", test.first)
			r.is("other", "new", test.other)
			if r.cluster.Get(configMaps, "a/first").GetUID() != uid {
				r.Error("it was not adopted in place")
			}
			r.ends(r.adopt(Adoption{}))
			r.cluster.Label(accounts, "a/app", "new")
			r.ends(r.adopt(Adoption{}))
		})
	}
}

func TestAnInterruptedAdoptionIsFinished(t *testing.T) {
	inBubble(t, "the request is refused once", func(r *rig) {
		r.left("one")
		r.policy(true, "one")
		lift := r.cluster.Fail("create updaterequests", kubetest.ErrForbidden)
		r.ends(r.run(r.adopt(Adoption{})), "one failed: run this again")
		lift()
		r.ends(r.run(r.adopt(Adoption{})), "one adopted")
		r.is("one", "new", "new")
	})
}

func TestAdoptReadsBack(t *testing.T) {
	for name, a := range map[string]Adoption{"in place": {}, "replace": {Replace: true}} {
		inBubble(t, name, func(r *rig) {
			r.remember(r.left("one"))
			r.policy(true, "one")
			r.ends(r.run(r.adopt(a)), "one failed: kubectl rollout restart")
		})
	}
	inBubble(t, "Kyverno completes the request and does nothing", func(r *rig) {
		r.left("one")
		r.policy(true, "one")
		r.renders = nil
		r.ends(r.run(r.adopt(Adoption{})), "one failed: has not rendered it")
	})
}

func TestReplaceDeletesOnlyWhatIsProvenToComeBack(t *testing.T) {
	refuse := func(unlabelled *apierrors.StatusError) func(r *rig) {
		return func(r *rig) {
			r.admit = func(_ string, o *kubetest.Object) *apierrors.StatusError {
				// Only what Kyverno itself writes has managedFields.
				if o.GetLabels()[policyLabel] != "" && o.GetManagedFields() == nil {
					return forbidden("Kyverno generate labels can only be set by Kyverno")
				}
				return unlabelled
			}
		}
	}
	for name, test := range map[string]struct {
		arrange func(r *rig)
		ends    string
	}{
		"label protection is no obstacle": {refuse(nil), "replaced"},
		"a quota behind it is":            {refuse(forbidden("exceeded quota")), "skipped: exceeded quota"},
		"we may not create":               {refuse(forbidden(`User "me" cannot create resource "configmaps"`)), "skipped: needs the right"},
		"Kyverno may not create": {func(r *rig) {
			r.kyvernoMay = func(a authorizationv1.ResourceAttributes) bool { return a.Verb != "create" }
		}, "skipped: kyverno may not create"},
		"Kyverno may create in that namespace": {func(r *rig) {
			r.kyvernoMay = func(a authorizationv1.ResourceAttributes) bool { return a.Namespace == "a" }
		}, "replaced"},
		"a long name": {func(r *rig) {
			r.cluster.Delete(accounts, "a/app")
			r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/"+strings.Repeat("n", 70), "new=on"))
		}, "skipped: label generate.kyverno.io/trigger-name is not valid"},
		"a finalizer": {func(r *rig) {
			r.cluster.Edit(configMaps, "a/one", func(o *kubetest.Object) { o.SetFinalizers([]string{"example.com/slow"}) })
		}, "skipped: example.com/slow"},
		"a protected kind":   {func(r *rig) { r.options.HoldKinds = []schema.GroupKind{{Kind: "ConfigMap"}} }, "skipped: never replaced"},
		"the policy says so": {func(r *rig) { r.annotate("generatingpolicies", "new", annotation.Key, "confirm") }, "skipped: policy new has"},
		"the new trigger says so": {func(r *rig) {
			r.cluster.Delete(accounts, "a/app")
			r.cluster.Apply(kubetest.Plain("ServiceAccount", "a/next", "new=on"))
			r.annotate(accounts, "a/next", annotation.Key, "off")
		}, "skipped: trigger has"},
		"an edit, and no synchronization": {func(r *rig) { r.policy(false, "one") }, "skipped: not synchronized"},
		"no edit, and no synchronization": {func(r *rig) {
			r.policy(false, "one")
			r.cluster.Edit(configMaps, "a/one", func(o *kubetest.Object) { o.Object["data"] = map[string]any{"from": "new"} })
		}, "replaced"},
		"Kyverno cannot be asked": {func(r *rig) { r.cluster.Fail("create updaterequests", kubetest.ErrForbidden) }, "failed: nothing was deleted"},
	} {
		inBubble(t, name, func(r *rig) {
			uid := r.left("one").GetUID()
			r.policy(true, "one")
			test.arrange(r)
			r.ends(r.run(r.adopt(Adoption{Replace: true})), "one "+test.ends)
			if test.ends == replaced {
				r.is("one", "new", "new")
			} else if r.is("one", "old", "team"); r.cluster.Get(configMaps, "a/one").GetUID() != uid {
				r.Error("it was deleted")
			}
		})
	}
}
