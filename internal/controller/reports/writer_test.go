package reports

import (
	"errors"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clienttesting "k8s.io/client-go/testing"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

func TestWrittenOnlyOnChange(t *testing.T) {
	run(t, func(r *rig) {
		r.writes(soon, func() { r.sweep.Orphans = holds("a") }, "create policyreports a")
		if calls := r.set(4*time.Minute, nothing); len(calls) > 0 {
			r.Errorf("idle calls: %q", calls)
		}
		r.stop()
		r.start((*Writer).Run)
		r.writes(time.Hour, nothing)
		r.writes(soon, func() { r.sweep.Orphans = []report.Finding{finding("a", "c", "hold", api.OverBudget)} }, "update policyreports a")
		r.writes(soon, func() { r.sweep.Orphans = nil }, "delete policyreports a")
	})
}

func TestWhatPassesIsNotWritten(t *testing.T) {
	run(t, func(r *rig) {
		r.writes(interval+time.Second, func() { r.sweep.Orphans = holds("a") })
		r.writes(time.Minute, func() { r.sweep.Orphans = []report.Finding{finding("a", "c", "delete", api.TriggerGone)} })
		r.writes(time.Hour, func() { r.sweep.Orphans = nil })
		r.writes(soon, func() { r.sweep.Orphans = holds("a") }, "create policyreports a")
		r.writes(interval, func() { r.sweep.Orphans = nil })
		r.writes(time.Hour, func() { r.sweep.Orphans = holds("a") })
	})
}

func TestAHoldThatHasEndedIsNotShownForLong(t *testing.T) {
	run(t, func(r *rig) {
		r.writes(soon, func() { r.sweep.Orphans = holds("a") }, "create policyreports a")
		r.writes(soon, func() { r.sweep.Orphans = []report.Finding{finding("a", "c", "delete", api.TriggerGone)} }, "update policyreports a")
	})
}

func TestShorterSweepsShortenTheLooks(t *testing.T) {
	for sweep, want := range map[time.Duration]time.Duration{0: interval, time.Second: leastInterval, 3 * time.Second: 3 * time.Second, time.Hour: interval} {
		if got := (&Writer{SweepInterval: sweep}).pause(); got != want {
			t.Errorf("with sweeps every %s, it looks every %s", sweep, got)
		}
	}
}

func TestNoFalseAllClear(t *testing.T) {
	orphans := func(s *report.Sweep) { s.Orphans = holds("a") }
	gaps := func(s *report.Sweep) { s.Missing = []report.Finding{finding("a", "c", report.Backfill, api.Missing)} }
	for name, c := range map[string]struct {
		find  func(*report.Sweep)
		blind func(*rig)
	}{
		"not current":         {orphans, func(r *rig) { r.stale = true }},
		"no sweep yet":        {orphans, func(r *rig) { r.sweep.FinishedAt = time.Time{} }},
		"unlisted downstream": {orphans, func(r *rig) { r.sweep.Unseen = []report.Unseen{{Resource: "configmaps"}} }},
		"unlisted trigger":    {gaps, func(r *rig) { r.sweep.Unseen = []report.Unseen{{Resource: "namespaces", Needed: true}} }},
		"undecided":           {orphans, func(r *rig) { r.sweep.Undecided = []report.Finding{finding("a", "c", "keep", api.ReadFailed)} }},
		"broken policy":       {gaps, func(r *rig) { r.sweep.Broken = []string{finding("a", "", "", "").Policy.Name} }},
		"failed lookup":       {gaps, func(r *rig) { r.sweep.Unevaluated = []report.Finding{finding("a", "", report.None, api.ReadFailed)} }},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				empty := r.sweep
				r.writes(soon, func() { c.find(&r.sweep) }, "create policyreports a")
				r.writes(time.Hour, func() { r.sweep = empty; c.blind(r) })
				r.stop()
				r.start((*Writer).Run)
				r.writes(time.Hour, nothing)
				r.writes(soon, func() {
					r.sweep, r.stale = empty, false
					r.sweep.Unseen = []report.Unseen{{Resource: "secrets", Needed: true}}
				}, "delete policyreports a")
			})
		})
	}
}

func TestHealing(t *testing.T) {
	run(t, func(r *rig) {
		r.writes(soon, func() { r.sweep.Orphans = holds("a") }, "create policyreports a")
		r.writes(soon, func() { r.must(r.client.Tracker().Delete(wg.Resource, "a", Name)) }, "create policyreports a")
		edit := func(change func(*unstructured.Unstructured)) func() {
			return func() {
				o := r.object(wg, "a")
				change(o)
				r.must(r.client.Tracker().Update(wg.Resource, o, "a"))
			}
		}
		r.writes(soon, edit(func(o *unstructured.Unstructured) { o.SetLabels(map[string]string{managedBy: "kyverno", "team": "x"}) }), "update policyreports a")
		r.writes(soon, edit(func(o *unstructured.Unstructured) { delete(o.Object, "results") }), "update policyreports a")
		r.writes(soon, edit(func(o *unstructured.Unstructured) { o.SetAnnotations(map[string]string{"seen": "yes"}) }))
		if got := r.report(wg, "a"); len(got.Results) != 1 || got.Labels[managedBy] != Name || got.Labels["team"] != "x" {
			r.Errorf("not healed: %+v", got)
		}
	})
}

func TestOthersReportsAreLeftAlone(t *testing.T) {
	run(t, func(r *rig) {
		theirs := &unstructured.Unstructured{}
		theirs.SetName(Name)
		theirs.SetNamespace("a")
		r.must(r.client.Tracker().Create(wg.Resource, theirs, "a"))
		r.writes(time.Hour, nothing)
		r.writes(time.Hour, func() { r.sweep.Orphans = holds("a", "b") }, "create policyreports b")
		if r.warnings() != 1 {
			r.Errorf("want one warning: %s", &r.log)
		}
		r.stop()
		r.writes(time.Hour, func() { r.start((*Writer).Withdraw) }, "delete policyreports b")
	})
}

func TestReportsFollowTheCRDs(t *testing.T) {
	run(t, func(r *rig) {
		r.writes(time.Minute, func() { r.served, r.sweep.Orphans = nil, holds("a") })
		r.writes(2*soon, func() { r.served = []API{open} }, "create reports a")
		r.writes(2*soon, func() { r.served = APIs }, "create policyreports a", "delete reports a")
		r.writes(2*soon, func() { r.served = []API{open} }, "create reports a")
	})
}

func TestRefusalsBackOff(t *testing.T) {
	for name, c := range map[string]struct {
		verb, namespace, message string
		// most is the number of calls in an hour.
		most int
	}{
		"may not list":   {"list", "", `User "x" cannot list resource`, 20},
		"may not create": {"create", "", `User "x" cannot create resource`, 20},
		"a quota":        {"create", "a", "exceeded quota", 22},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.stop()
				allow := r.refuse
				calls := r.set(time.Hour, func() {
					r.sweep.Orphans = holds("a", "b", "c")
					r.refuse = func(a clienttesting.Action) error {
						if a.GetVerb() != c.verb || (c.namespace != "" && a.GetNamespace() != c.namespace) {
							return nil
						}
						return apierrors.NewForbidden(wg.Resource.GroupResource(), "", errors.New(c.message))
					}
					r.start((*Writer).Run)
				})
				refused := 0
				for _, call := range calls {
					if strings.HasPrefix(call, c.verb) {
						refused++
					}
				}
				if refused > c.most || r.warnings() != 1 {
					r.Errorf("%d calls in an hour, and the log has: %s", refused, &r.log)
				}
				if c.namespace != "" {
					r.object(wg, "b")
				}
				r.set(6*time.Minute, func() { r.refuse = allow })
				r.object(wg, "a")
			})
		})
	}
}

func TestATerminatingNamespaceCostsNothing(t *testing.T) {
	run(t, func(r *rig) {
		r.writes(soon, func() { r.sweep.Orphans = holds("a") }, "create policyreports a")
		r.writes(time.Hour, func() {
			r.inactive = []string{"a"}
			r.must(r.client.Tracker().Delete(wg.Resource, "a", Name))
		})
	})
}
