package keep_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	rig "github.com/gpol-reaper/gpol-reaper/internal/controller/controllertest"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

const kept = "KeepRequested Kept CleanupOff"

// annotate has a user set gpol-reaper.io/cleanup, and Kyverno strip it at once.
func annotate(r *rig.Rig, o *kubetest.Object, value string) {
	resource, key := rig.Locate(o)
	r.Cluster.Edit(resource, key, func(o *kubetest.Object) { o.SetAnnotations(map[string]string{"gpol-reaper.io/cleanup": value}) })
	r.Cluster.Edit(resource, key, func(o *kubetest.Object) { o.SetAnnotations(nil) })
	rig.Pass(2 * time.Second)
}

// forged has Kyverno's labels and field manager and the annotation, and no trigger wants it.
func forged(key string, trigger *kubetest.Object) *kubetest.Object {
	o := kubetest.Downstream(key, "p", trigger)
	o.SetAnnotations(map[string]string{"gpol-reaper.io/cleanup": "off"})
	return o
}

func TestAnAnnotationCountsAfterKyvernoHasStrippedIt(t *testing.T) {
	for value, want := range map[string][]string{
		"off":     {kept},
		"confirm": {"KeepRequested Kept ConfirmRequired", "MatchLost Held ConfirmRequired"},
	} {
		t.Run(value, func(t *testing.T) {
			rig.Run(t, func(r *rig.Rig) {
				o := r.Generated("ConfigMap", "x", "p=on")
				r.Start(kubetest.Policy{Name: "p"})
				annotate(r, o, value)
				r.Restart()
				r.Update("x", "p")
				rig.Pass(time.Minute)
				r.WantRecords(want...)
				r.WantResult(admissionv1.Delete, o, rig.Refused)
			})
		})
	}
}

func TestAnAnnotationCountsBeforeItsRecordIsWritten(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		o := r.Generated("ConfigMap", "x")
		r.Start(kubetest.Policy{Name: "p"})
		lift := r.Cluster.Fail("create cleanups", kubetest.ErrUnavailable)
		annotate(r, o, "off")
		r.WantRecords()
		r.WantResult(admissionv1.Delete, o, rig.Refused)
		lift()
		rig.Pass(time.Minute)
		r.WantRecords(kept)
	})
}

func TestACopyGetsNoRecord(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		trigger := r.Trigger("x")
		r.Start(kubetest.Policy{Name: "p"})
		duplicate := forged("a/copy", trigger)
		duplicate.SetManagedFields(nil)
		r.Cluster.Apply(duplicate)
		rig.Pass(time.Minute)
		r.WantRecords()
		r.Cluster.Apply(forged("a/original", trigger))
		rig.Pass(time.Minute)
		r.WantRecords(kept)
	})
}

func TestForgedObjectsGetTwentyRecordsInANamespaceAndCrowdOutNoOther(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Cluster.Apply(kubetest.Plain("Namespace", "b"))
		trigger, wanted := r.Trigger("x"), r.Generated("ConfigMap", "y", "p=on")
		r.Start(kubetest.Policy{Name: "p"})
		for i := range 50 {
			r.Cluster.Apply(forged(fmt.Sprint("a/forged-", i), trigger))
			rig.Pass(time.Millisecond)
		}
		rig.Pass(time.Minute)
		r.WantRecords(slices.Repeat([]string{kept}, 20)...)
		annotate(r, wanted, "off")
		r.Cluster.Apply(forged("b/elsewhere", trigger))
		rig.Pass(time.Minute)
		r.WantRecords(slices.Repeat([]string{kept}, 22)...)
	})
}

func TestForgedObjectsThatComeAndGoLeaveNoPileOfRecords(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		trigger := r.Trigger("x")
		r.Start(kubetest.Policy{Name: "p"})
		for i := range 100 {
			key := fmt.Sprint("a/forged-", i)
			r.Cluster.Apply(forged(key, trigger))
			rig.Pass(time.Second)
			r.Cluster.Delete("configmaps", key)
		}
		rig.Pass(time.Minute)
		if n := len(r.Records.All()); n == 0 || n > 2*20 {
			r.Errorf("there are %d records", n)
		}
	})
}
