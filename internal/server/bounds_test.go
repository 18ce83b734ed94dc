package server

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/controllertest"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

// copied makes an object with the labels of a downstream of a new trigger, which Kyverno did not write.
func (r *rig) copied(key string, labels ...string) {
	o := kubetest.Downstream(key, "p", r.cluster.Apply(kubetest.Plain("ServiceAccount", key, labels...)))
	o.SetManagedFields(nil)
	r.cluster.Apply(o)
}

func (r *rig) wantRecordsBy(group func(*api.Cleanup) string, want map[string]int) {
	r.Helper()
	got := map[string]int{}
	for _, c := range r.server.records.All() {
		got[group(c)]++
	}
	if !maps.Equal(got, want) {
		r.Fatalf("the records number %v, want %v", got, want)
	}
}

func TestCopiedLabelsGetTwentyCleanupsInANamespace(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ witnessed, original bool }{
		"found by the sweep": {}, "witnessed": {witnessed: true}, "witnessed, beside a real downstream": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.cluster.Apply(kubetest.Plain("Namespace", "b"))
				keys := []string{"b/copy"}
				for i := range 30 {
					keys = append(keys, fmt.Sprint("a/copy-", i))
				}
				// The finished ones expire.
				r.options.MaxAge = time.Second
				r.start(kubetest.Policy{Name: "p"})
				for _, key := range keys {
					if !test.witnessed {
						r.copied(key)
						continue
					}
					if r.copied(key, "p=on"); test.original {
						r.cluster.Apply(controllertest.Downstream("ConfigMap", r.cluster.Get(accounts, key)))
					}
					pass(10 * time.Millisecond)
					r.cluster.Label(accounts, key, "p")
				}
				pass(4 * sweepEvery)
				r.wantRecordsBy(func(c *api.Cleanup) string { return fmt.Sprint(c.Spec.Trigger.Namespace, " ", c.Status.Reason) },
					map[string]int{"a UnprovenOrigin": 20, "b UnprovenOrigin": 1})
				if reported := r.server.sweeper.Report().Orphans; len(reported) != len(keys) {
					r.Errorf("%d of %d are reported", len(reported), len(keys))
				}
			})
		})
	}
}

func TestATriggerThatFlapsKeepsItsLastTwentyFiveRecords(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.kyverno(r.obediently)
		r.start(kubetest.Policy{Name: "p"})
		flap := func(name string) {
			r.generated(name, "p=on")
			pass(time.Second)
			r.revoke(name)
			pass(4 * time.Second)
		}
		flap("quiet")
		for range 5 {
			flap("x")
		}
		since := time.Now()
		for range 25 {
			flap("x")
		}
		r.wantRecordsBy(func(c *api.Cleanup) string { return fmt.Sprint(c.Spec.Trigger.Name, " ", c.Status.Phase) }, map[string]int{"x Done": 25, "quiet Done": 1})
		if slices.ContainsFunc(r.server.records.All(), func(c *api.Cleanup) bool { return c.Spec.Trigger.Name == "x" && c.Spec.ChangedAt.Time.Before(since) }) {
			r.Error("an older record has outlasted a newer one")
		}
	})
}
