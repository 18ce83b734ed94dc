package records_test

import (
	"sync"
	"testing"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/controllertest"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// The record is as bad as one can be: it names a real orphan, with its policy and its trigger.
func TestALeaderNeverActsOnACommandsRecord(t *testing.T) {
	controllertest.Run(t, func(r *controllertest.Rig) {
		orphan := controllertest.Downstream("ConfigMap", r.Trigger("app"))
		orphan = r.Cluster.Apply(orphan)
		r.Start(kubetest.Policy{Name: "p"})
		o := downstream.Parse(orphan.GroupVersionKind(), orphan, downstream.Managers())
		client, err := records.NewClient(r.Cluster.Config(), "reaper")
		if err != nil {
			r.Fatal(err)
		}
		var first sync.Mutex
		r.Cluster.Before("update cleanups", func() error {
			if first.TryLock() {
				// An earlier release takes it for open now, and would act on what it lists.
				if stored := r.Cluster.Get("cleanups", r.Cluster.Keys("cleanups")[0]); stored.Object["spec"].(map[string]any)["downstreams"] != nil {
					r.Errorf("a record without a status lists objects: %v", stored)
				}
				time.Sleep(5 * time.Second)
			}
			return nil
		})
		spec := api.CleanupSpec{
			Policy: api.PolicyRef{Name: "p"}, Trigger: downstream.RefOf(o.Subject.Trigger, "v1", o.TriggerUID), Reason: api.PruneCommand,
			ChangedAt: *records.At(time.Now()), Downstreams: []api.ObjectRef{o.Ref()},
		}
		if err := records.WriteCommand(r.Context(), client, spec, []api.DownstreamStatus{{ObjectRef: o.Ref(), Outcome: api.OutcomePruned}}, "pruned"); err != nil {
			r.Fatal(err)
		}
		controllertest.Pass(time.Minute)
		r.WantExists(orphan, true)
		if r.WantRecords("PruneCommand Done"); len(r.Records.All()[0].Status.Downstreams) != 1 {
			r.Errorf("the leader's write has won: %+v", r.Records.All()[0].Status)
		}
	})
}
