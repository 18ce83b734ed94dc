package nominate_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	rig "github.com/gpol-reaper/gpol-reaper/internal/controller/controllertest"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

// createOnly has us hold an orphan with NoUpdateRule, unless we owe Kyverno its deletion.
var createOnly = kubetest.Policy{Name: "p", Names: "'p-first'", Operations: "CREATE"}

// owed has the first trigger leave a shared object, which Kyverno is then refused to delete.
func owed(r *rig.Rig) *kubetest.Object {
	o := r.Shared(createOnly)
	r.RefusedDeletion(admissionv1.Update, r.Update("first", "p"), o)
	rig.Pass(time.Minute)
	return o
}

func edit(r *rig.Rig, condition string) {
	edited := createOnly
	edited.Condition = condition
	r.Cluster.Apply(edited.Object())
	rig.Pass(time.Second)
}

func TestAnOwedDeletionIsMadeWhenTheLastSharerLeaves(t *testing.T) {
	for name, meanwhile := range map[string]func(r *rig.Rig){
		"soon":                func(*rig.Rig) {},
		"much later":          func(r *rig.Rig) { rig.Pass(11 * time.Minute); r.Nominator.Prune() },
		"after a restart":     (*rig.Rig).Restart,
		"after a policy edit": func(r *rig.Rig) { edit(r, kubetest.On("p")+" && true") },
	} {
		for how, leave := range map[string]func(r *rig.Rig, trigger string){
			"it loses its match": func(r *rig.Rig, trigger string) { r.Update(trigger, "p") },
			"it is deleted":      func(r *rig.Rig, trigger string) { r.Cluster.Delete(rig.Accounts, "a/"+trigger) },
		} {
			t.Run(name+"/"+how, func(t *testing.T) {
				rig.Run(t, func(r *rig.Rig) {
					r.Retention.MaxAge = time.Minute
					o := owed(r)
					r.Trigger("third", "p=on")
					meanwhile(r)
					leave(r, "second")
					rig.Pass(time.Minute)
					r.WantExists(o, true)
					leave(r, "third")
					rig.Pass(10 * time.Second)
					r.WantExists(o, false)
					if all := r.Records.All(); len(all) != 1 || all[0].Status.Phase != api.Done || all[0].Spec.Evidence != api.Witnessed {
						r.Errorf("the records are %+v", all)
					}
				})
			})
		}
	}
}

func TestAfterARestartTheRecordNamesTheSharerThatLeft(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		owed(r)
		r.Restart()
		r.Update("second", "p")
		rig.Pass(10 * time.Second)
		r.WantRecords("NoLongerGenerated Done TriggerUnmatched")
		if spec := r.Records.All()[0].Spec; spec.Trigger.Name != "first" || !strings.Contains(spec.Message, "a/second") {
			r.Errorf("it is about %s, and says %q", spec.Trigger, spec.Message)
		}
	})
}

func TestAPolicyEditIsNoSharerThatLeaves(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		o := owed(r)
		edit(r, "object.metadata.labels['typo'] == 'on'")
		rig.Pass(11 * time.Minute)
		r.WantExists(o, true)
		r.WantRecords("KyvernoDeletion Withdrawn WantedByOther")
	})
}

func TestWithoutARefusalASharerThatLeavesLiftsNoHold(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		o := r.Shared(createOnly)
		r.Update("first", "p")
		rig.Pass(11 * time.Minute)
		r.Nominator.Prune()
		r.WantRecords()
		r.Update("second", "p")
		rig.Pass(time.Minute)
		r.WantRecords("MatchLost Held NoUpdateRule")
		r.WantExists(o, true)
	})
}

func TestADownstreamThatComesBackGetsOnlyAFewMoreRecords(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		o := r.Generated("ConfigMap", "x", "p=on")
		r.Start(kubetest.Policy{Name: "p"})
		r.Update("x", "p")
		for range 6 {
			rig.Pass(time.Minute)
			o = r.Cluster.Apply(o)
		}
		// The sweep, with its budget, takes over.
		r.WantExists(o, true)
		r.WantRecords(slices.Repeat([]string{"MatchLost Done TriggerUnmatched"}, 4)...)
	})
}

func TestKyvernosRequestNamesWhoMadeTheChange(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		r.Generated("ConfigMap", "x", "p=on")
		r.Start(kubetest.Policy{Name: "p"})
		rig.Request(r.Cluster, admissionv1.Update, r.Update("x", "p"))()
		rig.Pass(10 * time.Second)
		r.WantRecords("MatchLost Done TriggerUnmatched")
		if by := r.Records.All()[0].Spec.ChangedBy; by != "ada" {
			r.Errorf("it was changed by %q", by)
		}
	})
}
