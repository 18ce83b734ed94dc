package server

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

func (r *rig) finalize(key string, finalizers ...string) {
	r.cluster.Edit(configMaps, key, func(o *kubetest.Object) { o.SetFinalizers(finalizers) })
}

func TestCleanupsThatWaitForAFinalizerMakeNoCallsAndFinishWhenItGoes(t *testing.T) {
	t.Parallel()
	const count = 5
	for name, test := range map[string]struct {
		// sibling is the value of gpol-reaper.io/cleanup on a second downstream, or "none" if there is none.
		sibling, end string
		left         int
	}{
		"alone":                    {"none", "Witnessed Done TriggerUnmatched", 0},
		"beside a deleted sibling": {"", "Witnessed Done TriggerUnmatched", 0},
		"beside a held sibling":    {"confirm", "Witnessed Held ConfirmRequired", count},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				policy, keeps := kubetest.Policy{Name: "p"}, []string(nil)
				for i := range count {
					o := r.generated(fmt.Sprint(i), "p=on")
					r.finalize("a/"+o.GetName(), "example.com/wait")
					if test.sibling == "none" {
						continue
					}
					policy.Names = "'p-' + object.metadata.name; 'sibling-' + object.metadata.name"
					if o.SetName(fmt.Sprint("sibling-", i)); test.sibling != "" {
						o.SetAnnotations(map[string]string{"gpol-reaper.io/cleanup": test.sibling})
						keeps = append(keeps, "Witnessed Kept ConfirmRequired")
					}
					r.cluster.Apply(o)
				}
				r.kyverno(func(string, bool) {})
				r.start(policy)
				for i := range count {
					r.revoke(fmt.Sprint(i))
				}
				pass(2 * sweepEvery)
				r.wantRecords(append(times(count, "Witnessed Failed ForeignFinalizer"), keeps...)...)
				const about = "(get|list) (configmaps|serviceaccounts|namespaces|cleanups|generatingpolicies)|create|update|patch|delete"
				if calls := r.cluster.Calls(about, func() { pass(4 * sweepEvery) }); len(calls) > 0 {
					r.Errorf("at rest it makes the calls %q", calls)
				}
				for i := range count {
					r.finalize(fmt.Sprint("a/p-", i))
				}
				pass(3 * time.Second)
				r.wantRecords(append(times(count, test.end), keeps...)...)
				r.wantCount(configMaps, test.left)
			})
		})
	}
}

func TestAWantedObjectThatIsTerminatingIsListed(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.generated("x", "p=on")
		r.generated("y", "p=on")
		r.finalize("a/p-x", "example.com/wait")
		r.start(kubetest.Policy{Name: "p"})
		r.cluster.Delete(configMaps, "a/p-x")
		for _, wait := range []time.Duration{5 * time.Second, 2 * sweepEvery} {
			pass(wait)
			sweep := r.server.sweeper.Report()
			if found := slices.Concat(sweep.Orphans, sweep.Undecided); !slices.EqualFunc(found, []string{"p-x"}, func(f report.Finding, name string) bool {
				return f.Downstream.Name == name && f.Reason == api.WantedTerminating
			}) || len(sweep.Orphans) > 0 {
				r.Errorf("after %s, the findings are %+v", wait, found)
			}
		}
	})
}
