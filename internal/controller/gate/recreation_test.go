package gate_test

import (
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	rig "github.com/gpol-reaper/gpol-reaper/internal/controller/controllertest"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// cleanedUp has the trigger x lose its match, and returns its downstream as Kyverno would create it again.
func cleanedUp(r *rig.Rig) *kubetest.Object {
	o := r.Generated("ConfigMap", "x", "p=on")
	r.Start(kubetest.Policy{Name: "p"})
	r.Update("x", "p")
	rig.Pass(10 * time.Second)
	r.WantExists(o, false)
	r.WantRecords("MatchLost Done TriggerUnmatched")
	return rig.Downstream("ConfigMap", r.Cluster.Get(rig.Accounts, "a/x"))
}

func TestALateRecreationIsRefusedUntilTheObjectIsWanted(t *testing.T) {
	for name, later := range map[string]func(r *rig.Rig){
		"the Cleanup has finished": func(*rig.Rig) {},
		"we have restarted":        (*rig.Rig).Restart,
		"the Cleanup has expired":  func(r *rig.Rig) { rig.Pass(2 * time.Minute); r.WantRecords() },
	} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, func(r *rig.Rig) {
				r.Retention.MaxAge = time.Minute
				o := cleanedUp(r)
				later(r)
				r.WantResult(admissionv1.Create, o, rig.Refused)
				lift := r.Cluster.Fail("get serviceaccounts", kubetest.ErrUnavailable)
				r.WantResult(admissionv1.Create, o, rig.FailedOpen)
				lift()
				r.Update("x", "p=on")
				r.WantResult(admissionv1.Create, o, rig.Allowed)
			})
		})
	}
}

func TestAFirstGenerationIsNeverRefused(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		again := cleanedUp(r)
		// We take neither to be wanted, and may be wrong.
		other := r.Trigger("y")
		r.WantResult(admissionv1.Create, rig.Downstream("ConfigMap", other), rig.Allowed)
		r.WantResult(admissionv1.Create, kubetest.Downstream("a/another-name", "p", r.Cluster.Get(rig.Accounts, "a/x")), rig.Allowed)
		r.WantResult(admissionv1.Create, kubetest.Downstream("a/p-x", "p", other), rig.Allowed)
		r.WantResult(admissionv1.Create, again, rig.Refused)
	})
}

func TestARecreationIsAllowedWhileItsUpdateIsYetToBeStored(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		o := cleanedUp(r)
		end := rig.Request(r.Cluster, admissionv1.Update, r.Cluster.Get(rig.Accounts, "a/x"))
		r.WantResult(admissionv1.Create, o, rig.Allowed)
		end()
		rig.Pass(time.Second)
		r.WantResult(admissionv1.Create, o, rig.Refused)
	})
}

// That version answers a refusal by deleting what the policy has generated for other triggers.
func TestKyverno118IsRefusedNoRecreationUnderAClusterPolicy(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Version = "1.18.2"
		r.WantResult(admissionv1.Create, cleanedUp(r), rig.Allowed)
	})
}

// It would, if a replacement has left the name twice in its cache.
func TestKyvernoMayNotPutBackWhatItHasJustDeleted(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		o := r.Generated("ConfigMap", "x", "p=off")
		r.Start(kubetest.Policy{Name: "p"})
		r.WantResult(admissionv1.Create, o, rig.Allowed)
		r.WantResult(admissionv1.Delete, o, rig.Allowed)
		r.WantResult(admissionv1.Create, o, rig.Refused)
		r.Update("x", "p=on")
		r.WantResult(admissionv1.Create, o, rig.Allowed)
	})
}

func TestKyvernoMayNotPutBackTheCloneOfWhatIsGone(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		source := r.Cluster.Apply(kubetest.Plain("Secret", "a/source"))
		clone := func() *kubetest.Object {
			o := rig.Downstream("ConfigMap", r.Cluster.Get(rig.Accounts, "a/x"))
			labels := o.GetLabels()
			labels[downstream.SourceLabel] = string(source.GetUID())
			o.SetLabels(labels)
			return o
		}
		r.Trigger("x", "p=on")
		o := r.Cluster.Apply(clone())
		r.Start(kubetest.Policy{Name: "p", Annotations: "gpol-reaper.io/cleanup: confirm", Names: "dyn(resource.Get('v1', 'secrets', 'a', 'source')).kind == 'Secret' ? 'p-x' : ''"})
		r.Cluster.Delete("secrets", "a/source")
		rig.Pass(time.Second)
		r.WantResult(admissionv1.Delete, o, rig.Refused)
		rig.Pass(10 * time.Second)
		held := r.Records.All()[0]
		r.Cluster.Edit("cleanups", held.Namespace+"/"+held.Name, func(c *kubetest.Object) {
			c.Object["spec"].(map[string]any)["approved"] = []any{string(o.GetUID())}
		})
		rig.Pass(time.Minute)
		r.WantExists(o, false)
		r.WantResult(admissionv1.Create, clone(), rig.Refused)
		source = r.Cluster.Apply(kubetest.Plain("Secret", "a/source"))
		r.WantResult(admissionv1.Create, clone(), rig.Allowed)
	})
}
