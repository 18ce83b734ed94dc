package keep_test

import (
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	rig "github.com/gpol-reaper/gpol-reaper/internal/controller/controllertest"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func TestAnAnnotationOnASecretEndsWithItAndDoesNotHoldTheNext(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		o := r.Generated("Secret", "x", "p=on")
		r.Start(kubetest.Policy{Name: "p", Kind: "Secret"})
		annotate(r, o, "off")
		rig.Pass(time.Minute)
		r.WantRecords(kept)
		r.Cluster.Delete(rig.Locate(o))
		rig.Pass(15 * time.Second)
		r.WantRecords()
		next := r.Cluster.Apply(o)
		rig.Pass(time.Second)
		r.Update("x", "p")
		rig.Pass(10 * time.Second)
		r.WantExists(next, false)
	})
}

func TestAnAnnotationOnAConfigMapWaitsADayForItToComeBack(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		o := r.Generated("ConfigMap", "x", "p=on")
		r.Retention.MaxAge = time.Second
		r.Start(kubetest.Policy{Name: "p"})
		annotate(r, o, "off")
		r.Cluster.Delete(rig.Locate(o))
		rig.Pass(time.Minute)
		r.KeeperAhead.Store(int64(23 * time.Hour))
		rig.Pass(time.Minute)
		r.WantRecords(kept)
		r.KeeperAhead.Store(int64(24 * time.Hour))
		rig.Pass(time.Minute)
		r.WantRecords()
	})
}

func TestTheRecordOfAnOwedDeletionLastsAsLongAsTheDebt(t *testing.T) {
	for name, end := range map[string]func(r *rig.Rig){
		"the object goes": func(r *rig.Rig) { r.Cluster.Delete("configmaps", "a/p-first") },
		"it is put back, and then generated for the sharer": func(r *rig.Rig) {
			o := r.Cluster.Get("configmaps", "a/p-first")
			r.Cluster.Delete(rig.Locate(o))
			r.Cluster.Apply(o)
			rig.Pass(time.Minute)
			r.WantRecords("KyvernoDeletion Withdrawn WantedByOther")
			r.Cluster.Label("configmaps", "a/p-first", "generate.kyverno.io/trigger-name=second")
		},
		"its first trigger wants it again": func(r *rig.Rig) { r.Update("first", "p=on") },
	} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, func(r *rig.Rig) {
				r.Retention.MaxAge = time.Minute
				o := r.Shared(kubetest.Policy{})
				r.RefusedDeletion(admissionv1.Update, r.Update("first", "p"), o)
				rig.Pass(2 * r.Retention.MaxAge)
				// An inventory that is not known is not empty.
				lift := r.Cluster.Fail("list configmaps metadata", kubetest.ErrUnavailable)
				r.Restart()
				rig.Pass(time.Minute)
				lift()
				rig.Pass(time.Minute)
				r.WantRecords("KyvernoDeletion Withdrawn WantedByOther")
				end(r)
				rig.Pass(2 * time.Second)
				r.WantRecords()
			})
		})
	}
}

func TestAKeptObjectThatVanishesDuringAnOutageIsALostHold(t *testing.T) {
	for name, test := range map[string]struct {
		namespaceToo bool
		want         []string
	}{
		"alone":              {false, []string{kept, "KeptObjectGone Done HoldLost"}},
		"with its namespace": {true, nil},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, func(r *rig.Rig) {
				o := r.Generated("ConfigMap", "x", "p=on")
				r.Start(kubetest.Policy{Name: "p"})
				annotate(r, o, "off")
				r.Update("x", "p")
				rig.Pass(time.Minute)
				r.Stop()
				if r.Cluster.Delete(rig.Locate(o)); test.namespaceToo {
					r.Cluster.Delete(rig.Accounts, "a/x")
					r.Cluster.Delete("namespaces", "a")
				}
				// The second start must not report it again.
				r.Start()
				rig.Pass(time.Minute)
				r.Restart()
				rig.Pass(time.Minute)
				r.WantRecords(test.want...)
			})
		})
	}
}
