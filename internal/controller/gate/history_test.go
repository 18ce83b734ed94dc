package gate_test

import (
	"fmt"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	rig "github.com/gpol-reaper/gpol-reaper/internal/controller/controllertest"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

// wantOneRecord repeats a refused deletion, and checks that only the first is written.
func wantOneRecord(r *rig.Rig, o *kubetest.Object, want string, refuse func(round string)) {
	r.Helper()
	refuse("round=0")
	rig.Pass(time.Minute)
	r.WantRecords(want)
	writes := r.Cluster.Calls("(create|update|patch|delete) cleanups", func() {
		for i := range 5 {
			refuse(fmt.Sprint("round=", i+1))
			rig.Pass(time.Minute)
		}
	})
	r.WantRecords(want)
	r.WantExists(o, true)
	if c := r.Records.All()[0]; len(writes) > 0 || len(c.Spec.Gate) != 1 || !c.RefusedDeletion(o.GetUID()) {
		r.Errorf("after %q, the record has the reviews %q", writes, c.Spec.Gate)
	}
}

func TestUpdatesUnderACreateOnlyPolicyMakeOneRecord(t *testing.T) {
	for name, landing := range map[string]time.Duration{"stored at once": 0, "stored while the gate waits": 300 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, func(r *rig.Rig) {
				o := r.Generated("ConfigMap", "x", "p=on")
				r.Start(kubetest.Policy{Name: "p", Operations: "CREATE"})
				wantOneRecord(r, o, "KyvernoDeletion Withdrawn Wanted", func(round string) {
					before := r.Cluster.Get(rig.Accounts, "a/x")
					time.AfterFunc(landing, func() { r.Cluster.Label(rig.Accounts, "a/x", round) })
					r.RefusedDeletion(admissionv1.Update, before, o)
				})
			})
		})
	}
}

func TestHourlyPassesUnderAnUpdateOnlyPolicyMakeOneRecord(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		o := r.Generated("ConfigMap", "x", "p=on")
		r.Start(kubetest.Policy{Name: "p", Operations: "UPDATE"})
		wantOneRecord(r, o, "KyvernoDeletion Withdrawn Wanted", func(string) {
			r.RefusedDeletion(rig.HourlyPass, r.Cluster.Get(rig.Accounts, "a/x"), o)
		})
	})
}

func TestUpdatesOfTheFirstTriggerOfASharedObjectMakeOneRecord(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		o := r.Shared(kubetest.Policy{})
		wantOneRecord(r, o, "KyvernoDeletion Withdrawn WantedByOther", func(round string) {
			r.RefusedDeletion(admissionv1.Update, r.Update("first", "p", round), o)
		})
	})
}

func TestUpdatesOfTheTriggerOfAHeldObjectMakeOneRecord(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		o := r.Generated(claim, "x", "p=on")
		r.Start(kubetest.Policy{Name: "p", Kind: claim})
		wantOneRecord(r, o, "MatchLost Held ProtectedKind", func(round string) {
			r.RefusedDeletion(admissionv1.Update, r.Update("x", "p", round), o)
		})
	})
}

// Under a CREATE-only policy we would hold the orphan with NoUpdateRule, so only the owed deletion removes it.
func TestARefusedDeletionIsCarriedOutWhenItsUpdateLandsLate(t *testing.T) {
	for name, test := range map[string]struct {
		landing time.Duration
		// earlier is set if the same refusal is on record for an earlier update.
		earlier, restart bool
	}{
		"while its record waits":         {landing: 3 * time.Second},
		"after its record is withdrawn":  {landing: 30 * time.Second},
		"after a restart":                {landing: 30 * time.Second, restart: true},
		"after a refusal that was right": {landing: 3 * time.Second, earlier: true},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, func(r *rig.Rig) {
				o := r.Generated("ConfigMap", "x", "p=on")
				r.Start(kubetest.Policy{Name: "p", Operations: "CREATE"})
				if test.earlier {
					r.RefusedDeletion(admissionv1.Update, r.Update("x", "unrelated=yes"), o)
					rig.Pass(time.Minute)
				}
				r.RefusedDeletion(admissionv1.Update, r.Cluster.Get(rig.Accounts, "a/x"), o)
				if rig.Pass(test.landing); test.restart {
					r.Restart()
				}
				r.WantExists(o, true)
				r.Update("x", "p")
				rig.Pass(10 * time.Second)
				r.WantExists(o, false)
			})
		})
	}
}

func TestARefusalForAnUpdateThatNeverLandsOwesNothingLater(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		o := r.Generated("ConfigMap", "x", "p=on")
		r.Start(kubetest.Policy{Name: "p", Operations: "CREATE"})
		r.RefusedDeletion(admissionv1.Update, r.Cluster.Get(rig.Accounts, "a/x"), o)
		rig.Pass(time.Minute)
		r.Update("x", "unrelated=yes")
		r.Update("x", "p")
		rig.Pass(time.Minute)
		r.WantRecords("KyvernoDeletion Withdrawn NeverLanded", "MatchLost Held NoUpdateRule")
		r.WantExists(o, true)
	})
}

func TestAHoldThatTheGateRecordedFirstEndsUpInOneRecord(t *testing.T) {
	rig.Run(t, func(r *rig.Rig) {
		o := r.Generated(claim, "x", "p=on")
		r.Start(kubetest.Policy{Name: "p", Kind: claim})
		catchUp := r.Cluster.Lag(rig.Accounts)
		trigger := r.Cluster.Label(rig.Accounts, "a/x", "p=off")
		rig.Request(r.Cluster, "", trigger)
		rig.Pass(time.Second)
		r.WantResult(admissionv1.Delete, o, rig.Refused)
		rig.Pass(time.Second)
		catchUp()
		rig.Pass(time.Minute)
		r.WantRecords("MatchLost Held ProtectedKind", "KyvernoDeletion Withdrawn Superseded")
	})
}
