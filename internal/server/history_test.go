package server

import (
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// record returns the one that is in a phase.
func (r *rig) record(phase api.Phase) *api.Cleanup {
	r.Helper()
	all := slices.DeleteFunc(r.server.records.All(), func(c *api.Cleanup) bool { return c.Status.Phase != phase })
	if len(all) != 1 {
		r.Fatalf("%d records are %s", len(all), phase)
	}
	return all[0]
}

func (r *rig) says(text, want string) {
	r.Helper()
	if !strings.Contains(text, want) {
		r.Errorf("%q lacks %q", text, want)
	}
}

func (r *rig) tells(c *api.Cleanup, want string) {
	r.Helper()
	if !slices.ContainsFunc(c.Steps(), func(s api.Step) bool { return strings.Contains(s.Message, want) }) {
		r.Errorf("the timeline lacks %q: %+v", want, c.Steps())
	}
}

func TestARefusedUpdateKeepsItsOwnRecord(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		r.generated("x", "p=on")
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"})
		r.review("x", "ada")
		pass(2 * time.Minute)
		refused := r.record(api.Withdrawn)
		r.review("x", "eve")
		pass(3 * time.Second)
		r.review("x", "bob")
		r.revoke("x")
		pass(10 * time.Second)
		if now := r.record(api.Withdrawn); now.ResourceVersion != refused.ResourceVersion || now.Spec.ChangedBy != "ada" {
			r.Errorf("the first record became %+v", now)
		}
		done := r.record(api.Done)
		r.says(done.Spec.ChangedBy, "bob")
		r.tells(done, "An update by eve")
		r.says(done.Status.Message, "ConfigMap a/p-x")
	})
}

func TestWhatSomeoneElseRemovesIsNotClaimed(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		r.generated("x", "p=on")
		r.kyverno(func(string, bool) {})
		r.start(kubetest.Policy{Name: "p"})
		r.cluster.Fail("delete "+configMaps, kubetest.ErrForbidden)
		r.revoke("x")
		pass(time.Minute)
		r.cluster.Delete(configMaps, "a/p-x")
		pass(10 * time.Second)
		if c := r.record(api.Done); c.Status.Downstreams[0].Outcome != api.OutcomeGone {
			r.Errorf("the record is %+v", c.Status)
		}
		r.says(r.record(api.Done).Status.Message, "something else removed it")
	})
}

func TestAHoldDoesNotHideADeletionThatHasBegun(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		r.generated("x", "p=on")
		r.cluster.Edit(configMaps, "a/p-x", func(o *kubetest.Object) { o.SetFinalizers([]string{"example.com/in-use"}) })
		r.start(confirmed)
		r.revoke("x")
		r.soon("p-x hold ConfirmRequired")
		r.cluster.Delete(configMaps, "a/p-x")
		r.soon("p-x keep Terminating")
		r.says(r.record(api.Pending).Status.Message, "has already begun to delete it")
	})
}

func TestADeletionForARefusedUpdateLinksToItsRepair(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		r.generated("x", "p=on")
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"})
		r.review("x", "ada")
		r.cluster.Delete(configMaps, "a/p-x")
		pass(20 * time.Second)
		if e := r.record(api.Withdrawn).Status.Downstreams[0]; e.Outcome != api.OutcomeGone || e.Repair != r.record(api.Done).Name {
			r.Errorf("the entry is %+v", e)
		}
	})
}

func TestAnApprovalLeavesATraceOnlyIfItLands(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		uid := r.generated("x", "p=on").GetUID()
		r.kyverno(r.obediently)
		r.start(confirmed)
		r.revoke("x")
		pass(3 * time.Second)
		review := func(user string, uid types.UID) []string {
			before := r.server.records.All()[0]
			after := before.DeepCopy()
			after.Spec.Approved = append(after.Spec.Approved, uid)
			return r.server.approvals.Review(before, after, user, false)
		}
		if len(review("ada", "misspelt")) != 1 || len(review("refused", uid)) > 0 {
			r.Error("only the UID that names nothing should get a warning")
		}
		if err := r.server.records.Amend(r.Context(), r.record(api.Held).Name, func(c *api.Cleanup) { c.Spec.Approved = []types.UID{"misspelt"} }); err != nil {
			r.Fatal(err)
		}
		pass(time.Minute)
		if held := r.record(api.Held).Status; len(held.Approvals) > 0 || !slices.Equal(held.UnknownApprovals, []types.UID{"misspelt"}) {
			r.Errorf("the status is %+v", held)
		}
		review("bob", uid)
		r.approve()
		pass(5 * time.Second)
		before := r.record(api.Done).DeepCopy()
		before.Spec.Approved, before.Status.Phase = nil, api.Held
		r.server.approvals.Review(before, r.record(api.Done), "late", false)
		pass(time.Second)
		done := r.record(api.Done)
		if e := done.Status.Downstreams[0]; done.ApprovedBy(e) != "bob" || e.ApprovedAt == nil || e.Outcome != api.OutcomeDeleted {
			r.Errorf("the status is %+v", done.Status)
		}
		r.tells(done, "bob approved 1 ConfigMap")
	})
}

func TestAnAnnotationOutlastsKyvernoButNotItsUser(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.options.MaxAge = time.Minute
		r.generated("x", "p=on")
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"})
		annotate := func(annotations map[string]string) *downstream.Object {
			o := r.cluster.Edit(configMaps, "a/p-x", func(o *kubetest.Object) { o.SetAnnotations(annotations) })
			return r.server.Index.Parse(o.GroupVersionKind(), o)
		}
		off := map[string]string{"gpol-reaper.io/cleanup": "off"}
		// The revocation overtakes the news of the annotation.
		catchUp := r.cluster.Lag(configMaps)
		annotate(off)
		annotate(nil)
		r.revoke("x")
		pass(2 * time.Second)
		catchUp()
		pass(3 * sweepEvery)
		r.stop()
		r.start()
		pass(10 * time.Minute)
		r.wantRecords("Witnessed Kept CleanupOff")
		r.soon("p-x keep CleanupOff")

		// Neither a typo nor a short absence ends it.
		annotate(map[string]string{"gpol-reaper.io/cleanup": "Off"})
		stripped := annotate(nil)
		r.cluster.Delete(configMaps, "a/p-x")
		pass(5 * time.Minute)
		plain := r.server.Index.Parse(stripped.WithVersion("v1"), r.generated("x"))
		r.soon("p-x keep CleanupOff")

		annotated := annotate(off)
		pass(time.Second)
		r.server.keeper.Review(annotated, plain)
		annotate(nil)
		pass(3 * sweepEvery)
		r.wantCount(configMaps, 0)
	})
}

func TestAStoredRecordGetsLabelsAndConditions(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		now := time.Now().UTC().Format(metav1.RFC3339Micro)
		r.cluster.Apply(kubetest.Parse(`{kind: Cleanup, metadata: {namespace: reaper, name: old}, status: {phase: Done, message: deleted 1 of 1 downstreams, finishedAt: %q},
  spec: {policy: {name: p}, trigger: {apiVersion: v1, kind: Namespace, name: a}, reason: MatchLost, evidence: Witnessed, changedAt: %[1]q}}`, now))
		r.start()
		pass(3 * time.Second)
		c := r.record(api.Done)
		if !meta.IsStatusConditionTrue(c.Status.Conditions, "Done") || !meta.IsStatusConditionFalse(c.Status.Conditions, "Held") || c.Labels["gpol-reaper.io/namespace"] != "a" {
			r.Errorf("the record is %+v", c)
		}
		r.says(c.Status.Message, "deleted 1 of 1 downstreams")
	})
}

func TestRepeatedReviewsMakeFewRecords(t *testing.T) {
	t.Parallel()
	unswept(t, func(r *rig) {
		r.generated("x", "p=on")
		r.start(kubetest.Policy{Name: "p"})
		for i, user := range []string{"ada", "ada", "bob", "eve", "joe"} {
			r.review("x", user)
			pass(time.Minute)
			r.wantRecords(times([]int{1, 1, 2, 3, 3}[i], "Reviewed Withdrawn NeverLanded")...)
		}
	})
}

func TestAnObjectThatComesBackIsAnnouncedOnce(t *testing.T) {
	t.Parallel()
	for name, after := range map[string]time.Duration{"before it was seen gone": 0, "afterwards": time.Second} {
		t.Run(name, func(t *testing.T) {
			unswept(t, func(r *rig) {
				r.generated("x", "p=on")
				r.kyverno(func(trigger string, _ bool) {
					r.obediently(trigger, true)
					if after == 0 {
						r.obediently(trigger, false)
					} else {
						time.AfterFunc(after, func() { r.obediently(trigger, false) })
					}
				})
				events := record.NewFakeRecorder(10)
				r.start(kubetest.Policy{Name: "p"})
				r.server.announcer.Events = events
				r.revoke("x")
				pass(time.Minute)
				r.wantRecords("Witnessed Done TriggerUnmatched")
				if len(events.Events) != 2 {
					r.Errorf("%d Events, want one on the trigger and one on the policy", len(events.Events))
				}
			})
		})
	}
}
