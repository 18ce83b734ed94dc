package cli_test

import (
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/approve"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
)

func (o operator) cleanupOf(policy string) *api.Cleanup {
	o.Helper()
	all := o.cleanups()
	i := slices.IndexFunc(all, func(c api.Cleanup) bool { return c.Spec.Policy.Name == policy })
	if i < 0 {
		o.Fatalf("policy %s has no Cleanup", policy)
	}
	return &all[i]
}

func approveRefuses(o operator) {
	held, done := o.cleanupOf("careful").Name, o.cleanupOf("plain").Name
	o.fails([]string{"approve", held, "nonesuch"}, `no Cleanup "nonesuch" in namespace "gpol-reaper"`)
	o.fails([]string{"approve", held, done}, done+" holds nothing")
	o.fails([]string{"approve", "--policy", "cli-left/careful"}, `holds anything under policy "cli-left/careful"`)
	o.says(o.run(0, "approve", held, "--dry-run").stdout, "Would approve", "ConfigMap cli-left/careful (ConfirmRequired)")
	if approved := o.cleanupOf("careful").Spec.Approved; len(approved) > 0 {
		o.Errorf("a refusal or a dry run approved %v", approved)
	}
	if offered := o.run(0, "__complete", "approve", "").stdout; !strings.Contains(offered, held+"\n") || strings.Contains(offered, done) {
		o.Error("completion should offer the held Cleanups alone")
	}
	o.says(o.run(0, "__complete", "approve", "--policy", "").stdout, "careful disks flood keyed :")
}

// approveListed plays the server, which is stopped, so as to change a Cleanup between the read and the write.
func approveListed(o operator) {
	client, err := records.NewClient(o.Config, cluster.Namespace)
	o.Must(err)
	spec := o.cleanupOf("careful").Spec
	spec.Policy = api.PolicyRef{Namespace: "tenant", Name: "staged"}
	c, err := client.Create(o.Context(), &api.Cleanup{ObjectMeta: metav1.ObjectMeta{Name: "staged"}, Spec: spec}, metav1.CreateOptions{})
	o.Must(err)
	defer func() { o.Must(client.Delete(o.Context(), c.Name, metav1.DeleteOptions{})) }()
	entry := func(uid types.UID, outcome api.Outcome, reason api.Reason) api.DownstreamStatus {
		ref := scene.ConfigMap("tenant", string(uid))
		ref.UID = uid
		return api.DownstreamStatus{ObjectRef: ref, Outcome: outcome, Reason: reason}
	}
	hold := func(entries ...api.DownstreamStatus) *api.Cleanup {
		current := o.cleanupOf("staged")
		current.Status = api.CleanupStatus{Phase: api.Held, Reason: entries[0].Reason, Downstreams: entries}
		current, err := client.UpdateStatus(o.Context(), current, metav1.UpdateOptions{})
		o.Must(err)
		return current
	}
	observed, kept := entry("observed", api.OutcomeHeld, api.ObserveMode), entry("kept", api.OutcomeKept, api.CleanupOff)
	listed, late := entry("listed", api.OutcomeHeld, api.ConfirmRequired), entry("late", api.OutcomeHeld, api.ConfirmRequired)

	hold(observed)
	o.fails([]string{"approve", "staged"}, "--mode=enforce")

	read := hold(listed, observed, kept)
	o.fails([]string{"approve", "--policy", "staged"}, "--policy tenant/staged")
	hold(late)
	if _, err := approve.Release(o.Context(), client, read); err == nil {
		o.Error("an approval went through though nothing that was listed is still held")
	}
	hold(late, listed, observed, kept)
	_, err = approve.Release(o.Context(), client, read)
	o.Must(err)
	if diff := cmp.Diff([]types.UID{"listed"}, o.cleanupOf("staged").Spec.Approved); diff != "" {
		o.Errorf("-want +approved:\n%s", diff)
	}
	o.run(0, "approve", "--policy", "tenant/staged")
	if diff := cmp.Diff([]types.UID{"listed", "late"}, o.cleanupOf("staged").Spec.Approved); diff != "" {
		o.Errorf("-want +approved:\n%s", diff)
	}
}

func approvePolicy(o operator) {
	o.says(o.run(0, "approve", o.cleanupOf("keyed").Name).stdout, "Approved", "ConfigMap cli-left/keyed (MissingKey)")
	if out := o.run(0, "approve", "--policy", "flood").stdout; strings.Count(out, "(OverBudget)") != flood {
		o.Errorf("want %d objects approved", flood)
	}
	var end scene.End
	for _, f := range o.audit(1).Orphans {
		if f.Action == "delete" {
			end.Gone = append(end.Gone, f.Downstream)
		} else {
			end.Untouched = append(end.Untouched, f.Downstream)
		}
	}
	if len(end.Gone) != flood+1 || len(end.Untouched) != 3 {
		o.Errorf("audit does not count the approvals: it would delete %v", end.Gone)
	}
	stop := o.startServer()
	o.Expect(end)
	stop()
}
