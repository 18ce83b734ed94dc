package gate_test

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	rig "github.com/gpol-reaper/gpol-reaper/internal/controller/controllertest"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

const claim = "PersistentVolumeClaim"

func TestADeletionIsRefusedIfTheObjectIsWantedOrHeld(t *testing.T) {
	for name, test := range map[string]struct {
		policy  kubetest.Policy
		trigger string
		want    rig.Result
	}{
		"wanted":               {kubetest.Policy{Kind: "ConfigMap"}, "p=on", rig.Refused},
		"an orphan":            {kubetest.Policy{Kind: "ConfigMap"}, "p=off", rig.Allowed},
		"to be confirmed":      {kubetest.Policy{Kind: "ConfigMap", Annotations: "gpol-reaper.io/cleanup: confirm"}, "p=off", rig.Refused},
		"protected":            {kubetest.Policy{Kind: claim}, "p=off", rig.Refused},
		"protected, with auto": {kubetest.Policy{Kind: claim, Annotations: "gpol-reaper.io/cleanup: auto"}, "p=off", rig.Allowed},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, func(r *rig.Rig) {
				o := r.Generated(test.policy.Kind, "x", test.trigger)
				test.policy.Name = "p"
				r.Start(test.policy)
				r.WantResult(admissionv1.Delete, o, test.want)
				// Anyone can send a review, and no watch bears this one out.
				rig.Pass(time.Minute)
				r.WantRecords()
			})
		})
	}
}

func TestWhenTheGateCannotTellOnlyAProtectedKindIsRefused(t *testing.T) {
	for name, pattern := range map[string]string{
		"the trigger cannot be read":     "get serviceaccounts",
		"the object cannot be read":      "get (configmaps|persistentvolumeclaims) a/",
		"the triggers have not synced":   "list serviceaccounts",
		"the policies have not synced":   "list generatingpolicies",
		"the Cleanups have not synced":   "list cleanups",
		"Kyverno's requests are unknown": "list updaterequests",
	} {
		for kind, want := range map[string]rig.Result{"ConfigMap": rig.FailedOpen, claim: rig.FailedClosed} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				rig.Run(t, func(r *rig.Rig) {
					// Nothing but the fault stands in the way of this deletion.
					o := r.Generated(kind, "x")
					lift := r.Cluster.Fail(pattern, kubetest.ErrUnavailable)
					r.Start(kubetest.Policy{Name: "p", Kind: kind, Annotations: "gpol-reaper.io/cleanup: auto"})
					r.WantResult(admissionv1.Delete, o, want)
					lift()
					rig.Pass(time.Minute)
					r.WantResult(admissionv1.Delete, o, rig.Allowed)
				})
			})
		}
	}
}

func TestWithTooManyReviewsAtOnceOnlyAProtectedKindIsRefused(t *testing.T) {
	for kind, want := range map[string]rig.Result{"ConfigMap": rig.FailedOpen, claim: rig.FailedClosed} {
		t.Run(kind, func(t *testing.T) {
			rig.Run(t, func(r *rig.Rig) {
				slow, o := r.Generated(kind, "slow", "p=on"), r.Generated(kind, "x", "p=on")
				r.Start(kubetest.Policy{Name: "p", Kind: kind})
				// Each of its reviews waits for an update to be stored.
				rig.Request(r.Cluster, admissionv1.Update, r.Cluster.Get(rig.Accounts, "a/slow"))
				var reviews sync.WaitGroup
				defer reviews.Wait()
				occupy := func(n int) {
					for range n {
						reviews.Go(func() { r.Gate.Review(r.Context(), rig.Review(r.T, admissionv1.Delete, slow)) })
					}
					synctest.Wait()
				}
				occupy(31)
				r.WantResult(admissionv1.Delete, o, rig.Refused)
				occupy(1)
				r.WantResult(admissionv1.Delete, o, want)
				reviews.Wait()
				r.WantResult(admissionv1.Delete, o, rig.Refused)
			})
		})
	}
}

func TestAProtectedKindIsGuardedBeforeOtherDeletionsAre(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Refuses.Deletion = false
		volume, plain := r.Generated(claim, "x"), r.Generated("ConfigMap", "y", "p=on")
		r.Start(kubetest.Policy{Name: "p", Kind: claim})
		r.WantResult(admissionv1.Delete, volume, rig.Refused)
		r.WantResult(admissionv1.Delete, plain, rig.NotCounted)
		r.Refuses.Protected = false
		r.WantResult(admissionv1.Delete, volume, rig.NotCounted)
	})
}

func TestKyvernoMayNotDeleteAnObjectWithoutItsLabels(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		own := r.Cluster.Apply(kubetest.Plain("ConfigMap", "a/own", "team=a"))
		// This needs nothing from the cluster.
		r.Cluster.Fail("get|list", kubetest.ErrUnavailable)
		r.Start(kubetest.Policy{Name: "p"})
		r.WantResult(admissionv1.Delete, own, rig.Refused)
		r.WantResult(admissionv1.Delete, kubetest.Plain("ConfigMap", "a/clone", "generate.kyverno.io/source-uid=1"), rig.Allowed)
		r.WantResult(admissionv1.Create, own, rig.Allowed)
		r.Refuses.Unlabelled = false
		r.WantResult(admissionv1.Delete, own, rig.Allowed)
	})
}

func TestNobodyButKyvernoIsRefused(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		objects := []*kubetest.Object{r.Generated(claim, "x", "p=on"), r.Cluster.Apply(kubetest.Plain(claim, "a/own"))}
		r.Start(kubetest.Policy{Name: "p", Kind: claim})
		for _, o := range objects {
			request := rig.Review(r.T, admissionv1.Delete, o)
			rig.WantResult(r.T, r.Gate, request, rig.Refused)
			request.UserInfo.Username = "system:serviceaccount:kube-system:namespace-controller"
			rig.WantResult(r.T, r.Gate, request, rig.NotCounted)
		}
	})
}

func TestTakingTheLabelsOffSavesNoDownstreamButAVolume(t *testing.T) {
	for kind, want := range map[string]rig.Result{"ConfigMap": rig.Allowed, claim: rig.Refused} {
		rig.Run(t, func(r *rig.Rig) {
			strip := func(name string, managers bool) *kubetest.Object {
				return r.Cluster.Edit(strings.ToLower(kind)+"s", "a/p-"+name, func(o *kubetest.Object) {
					if o.SetLabels(nil); managers {
						o.SetManagedFields(nil)
					}
				})
			}
			r.Generated(kind, "early")
			r.Generated(kind, "late")
			early := strip("early", false)
			r.Start(kubetest.Policy{Name: "p", Kind: kind})
			late := strip("late", true)
			rig.Pass(time.Second)
			r.WantResult(admissionv1.Delete, early, want)
			r.WantResult(admissionv1.Delete, late, want)
		})
	}
}
