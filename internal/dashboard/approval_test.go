package dashboard

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// holding returns a Cleanup that holds a ConfigMap and a PersistentVolumeClaim.
func holding(name string, reason v1alpha1.Reason) *v1alpha1.Cleanup {
	c := record(name, "storage", 0, v1alpha1.Held, reason)
	claim := v1alpha1.ObjectRef{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: "ns-" + name, Name: "data", UID: types.UID("claim-" + name)}
	c.Status.Downstreams = append(c.Status.Downstreams, v1alpha1.DownstreamStatus{ObjectRef: claim, Outcome: v1alpha1.OutcomeHeld, Reason: reason, Protected: true})
	return c
}

func TestACardCountsAllThatItsCommandReleases(t *testing.T) {
	source := only(record("elsewhere", "pull", time.Hour, v1alpha1.Held, v1alpha1.ConfirmRequired), record("other", "storage", time.Minute, v1alpha1.Held, v1alpha1.OverBudget))
	for i := range maxNamed {
		source.cleanups = append(source.cleanups, holding(fmt.Sprint(i), v1alpha1.ConfirmRequired))
	}
	says(t, source, "/", "releases 3 PersistentVolumeClaim (protected) 3 ConfigMap ProtectedKind: Save the data",
		"gpol-reaper keep persistentvolumeclaim/data -n ns-2 --reaper-namespace reaper")
	says(t, source, "/cleanups?q=data", "ConfirmRequired To do: Save the data")

	// With one more, the command takes the policy, and so the hold for another reason too.
	source.cleanups = append(source.cleanups, holding("3", v1alpha1.ConfirmRequired))
	var all []v1alpha1.DownstreamStatus
	for _, c := range source.cleanups[1:] {
		all = append(all, c.Status.Downstreams...)
	}
	got := getJSON[overview](t, source.handler(), "/overview").Attention.Items[0].Remedy
	if got.Releases.String() != "4 PersistentVolumeClaim (protected), 5 ConfigMap" || got.Command != "gpol-reaper approve --policy storage -n reaper --shown "+v1alpha1.Digest(all) ||
		!strings.Contains(fmt.Sprint(got.Reasons), "Check the last edit") {
		t.Errorf("%+v", got)
	}
}

func TestNoApprovalIsAskedForInVain(t *testing.T) {
	for want, change := range map[string]func(*fixed){
		"No replica leads": func(f *fixed) { f.status.Health.Leader = "" },
		"cut off":          func(f *fixed) { f.status.Health.Connected = false },
		"This is approved": func(f *fixed) { f.cleanups[0].Spec.Approved = []types.UID{"uid-ns-a", "claim-a"} },
	} {
		source := only(holding("a", v1alpha1.ConfirmRequired))
		change(&source)
		for _, path := range []string{"/", "/cleanups/a"} {
			if text := says(t, source, path, want); strings.Contains(text, "gpol-reaper approve") || strings.Contains(text, "To do") || strings.Contains(text, "kubectl patch") {
				t.Errorf("%s, %s asks for an approval: %s", want, path, text)
			}
		}
	}
}

func TestAnApprovalLeavesATrace(t *testing.T) {
	c, at := holding("a", v1alpha1.ConfirmRequired), metav1.NewMicroTime(time.Now().Add(-time.Hour))
	c.Spec.Approved, c.Status.UnknownApprovals = []types.UID{"typo", "uid-ns-a"}, []types.UID{"typo"}
	c.Status.Downstreams[0].ApprovedAt = &at
	says(t, only(c), "/", "typo in spec.approved is the UID of none")
	says(t, only(c), "/cleanups/a", "approved 1 h ago; no admission review named the user", "An approval names nothing",
		`-p '[{"op":"add","path":"/spec/approved/-","value":"claim-a"}]'`)

	c.Status.Approvals = []v1alpha1.Approval{{At: at, By: "Alice", UIDs: c.Spec.Approved}}
	says(t, only(c), "/cleanups/a", "approved 1 h ago by Alice", "Alice approved 1 ConfigMap")
}

func TestAKeptObjectIsNoCleanup(t *testing.T) {
	c := record("keep", "pull", time.Hour, v1alpha1.Pending, "")
	c.Spec.Reason, c.Spec.Keep, c.Status.Downstreams = v1alpha1.KeepRequested, &v1alpha1.Keep{Object: configMap("team")}, nil
	for _, path := range []string{"/", "/cleanups?phase=Kept&q=cm/settings+-n+team", "/cleanups/keep"} {
		says(t, only(c), path, "ConfigMap team/settings is to be kept", "gpol-reaper keep configmap/settings -n team --undo --reaper-namespace reaper")
	}
	if got := getJSON[overview](t, only(c).handler(), "/overview"); len(got.History.Totals)+len(got.Attention.Items) > 0 {
		t.Errorf("chart %v, attention %v", got.History.Totals, got.Attention)
	}
}

func TestEveryProblemHasItsRemedy(t *testing.T) {
	for path, command := range map[string]string{
		"/orphans?action=keep": "gpol-reaper prune --policy ", "/orphans?action=undecided": "kubectl edit generatingpolicy/",
		"/cleanups?phase=Held": "gpol-reaper approve held -n reaper --shown ", "/cleanups?phase=Failed": "--serviceaccount=reaper:gpol-reaper",
	} {
		if got := getJSON[list[struct{ Remedy string }]](t, sample().handler(), path).Items[0].Remedy; !strings.Contains(got, command) {
			t.Errorf("%s: %q", path, got)
		}
		says(t, sample(), path, command)
	}
}
