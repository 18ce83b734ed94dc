package server

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

// configure writes Kyverno's ConfigMap, with the entries of a YAML map beside the default excludeGroups.
func (r *rig) configure(entries string) {
	r.options.KyvernoOverrides.ResourceFilters = nil
	r.cluster.Apply(kubetest.Parse("{kind: ConfigMap, metadata: {namespace: kyverno, name: kyverno}, data: {excludeGroups: 'system:nodes', %s}}", entries))
}

// lookAlike has every label and field manager of the downstream of a/<name>, all of which a tenant can write.
func (r *rig) lookAlike(name string) {
	r.cluster.Apply(kubetest.Downstream("a/p-"+name, "p", r.cluster.Get(accounts, "a/"+name)))
}

// reportGenerated is the end of a request of Kyverno's own that lists a/p-x.
func (r *rig) reportGenerated(policy string, cacheRestore bool) {
	r.cluster.Apply(kubetest.Parse(`{kind: UpdateRequest, metadata: {namespace: kyverno, name: theirs},
  spec: {requestType: cel-generate, policy: %s, ruleContext: [{cacheRestore: %t, trigger: {uid: %s}}]},
  status: {state: Completed, generatedResources: [{apiVersion: v1, kind: ConfigMap, namespace: a, name: p-x}]}}`,
		policy, cacheRestore, r.cluster.Get(accounts, "a/x").GetUID()))
	r.cluster.Delete(requests, "kyverno/theirs")
}

func (r *rig) wantNoRequest(during func()) {
	r.Helper()
	if sent := r.cluster.Calls("create "+requests, during); len(sent) > 0 {
		r.Errorf("%d requests were written", len(sent))
	}
}

func TestBackfillLeavesOutWhatKyvernoDoes(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ config, finding string }{
		"namespaceSelector": {`webhooks: '{"namespaceSelector": {"matchLabels": {"governed": "yes"}}}'`, ""},
		"objectSelector":    {`webhooks: '{"objectSelector": {"matchExpressions": [{"key": "p", "operator": "DoesNotExist"}]}}'`, ""},
		"a user":            {"excludeUsernames: alice", "p-x report MayBeExcluded"},
		"a cluster role":    {"excludeClusterRoles: 'tenant-*'", "p-x report MayBeExcluded"},
	} {
		t.Run(name, func(t *testing.T) {
			lacking(t, func(r *rig) {
				r.configure(test.config)
				r.wantNoRequest(func() {
					r.start(backfilled)
					for _, labels := range []string{"p", "p=on"} {
						r.cluster.Label(accounts, "a/x", labels)
						pass(2 * sweepEvery)
					}
					r.lookAlike("x")
					r.cluster.Delete(configMaps, "a/p-x")
					pass(3 * sweepEvery)
				})
				r.wantRecords()
				r.wantFindings(r.server.Status().Sweep.Missing, test.finding)
				if calls := r.cluster.Calls("get "+accounts, func() { pass(3 * sweepEvery) }); len(calls) > 0 {
					r.Errorf("a trigger that did not change was read again: %q", calls)
				}
			})
		})
	}
}

func TestBackfillWorksUnderSettingsThatLetTheTriggerThrough(t *testing.T) {
	t.Parallel()
	lacking(t, func(r *rig) {
		r.configure(`excludeUsernames: '!system:kube-scheduler', webhooks: '{"objectSelector": {"matchLabels": {"p": "on"}},
  "namespaceSelector": {"matchExpressions": [{"key": "exempt", "operator": "DoesNotExist"}]}}'`)
		r.kyverno(r.obediently)
		r.start(backfilled)
		pass(2 * sweepEvery)
		r.wantRecords("Inferred Done Restored")
	})
}

func TestBackfillDoesNotFeedOnWhatWasGenerated(t *testing.T) {
	t.Parallel()
	feeds := func(name, on string) kubetest.Policy {
		p := backfilled
		p.Name, p.Resource, p.Condition = name, configMaps, fmt.Sprintf("object.metadata.name.matches('^(seed|%s-)')", on)
		return p
	}
	for name, test := range map[string]struct {
		policies []kubetest.Policy
		hears    bool
		finding  string
	}{
		"its own":                    {policies: []kubetest.Policy{feeds("p", "p")}},
		"another policy's":           {policies: []kubetest.Policy{feeds("p", "q"), feeds("q", "p")}},
		"skipBackgroundRequests off": {[]kubetest.Policy{feeds("p", "p")}, true, "p-p-seed backfill Missing"},
	} {
		t.Run(name, func(t *testing.T) {
			lacking(t, func(r *rig) {
				seed := r.cluster.Apply(kubetest.Plain("ConfigMap", "a/seed"))
				for _, p := range test.policies {
					o := p.Object()
					_ = unstructured.SetNestedField(o.Object, !test.hears, "spec", "evaluation", "skipBackgroundRequests")
					r.cluster.Apply(o)
				}
				r.wantNoRequest(func() {
					r.start()
					for _, p := range test.policies {
						r.cluster.Apply(kubetest.Downstream("a/"+p.Name+"-seed", p.Name, seed))
					}
					pass(3 * sweepEvery)
				})
				r.wantFindings(r.server.Status().Sweep.Missing, test.finding)
			})
		})
	}
}

func TestBackfillDoesNotFeedOnItsOutputThroughAList(t *testing.T) {
	t.Parallel()
	lacking(t, func(r *rig) {
		p := backfilled
		p.Names = "'first'; 'after-' + string(size(resource.List('v1', 'configmaps', 'a').items))"
		r.cluster.Apply(kubetest.Downstream("a/first", "p", r.cluster.Get(accounts, "a/x")))
		r.wantNoRequest(func() { r.start(p); pass(3 * sweepEvery) })
		r.wantCount(configMaps, 1)
		if missing := r.server.Status().Sweep.Missing; len(missing) != 1 {
			r.Errorf("this is missing: %+v", missing)
		}
	})
}

func TestLabelsOnATriggerDoNotHideWhatItLacks(t *testing.T) {
	t.Parallel()
	lacking(t, func(r *rig) {
		p := backfilled
		p.Resource, p.Condition = configMaps, "object.metadata.name == 'mine'"
		r.cluster.Apply(kubetest.Downstream("a/mine", "made-up", r.cluster.Get(accounts, "a/x")))
		r.wantNoRequest(func() { r.start(p); pass(3 * sweepEvery) })
		r.wantFindings(r.server.Status().Sweep.Missing, "p-mine report MayBeExcluded")
	})
}

func TestOnlyWhatKyvernoGeneratedIsRepaired(t *testing.T) {
	t.Parallel()
	p := kubetest.Policy{Name: "p", Annotations: "gpol-reaper.io/backfill: 'off'"}
	// In each, the trigger a/x exists already, and the object is deleted afterwards.
	for name, test := range map[string]struct {
		repaired bool
		history  func(*rig)
	}{
		"planted while we watch":  {false, func(r *rig) { r.start(p); r.lookAlike("x") }},
		"planted before we start": {false, func(r *rig) { pass(time.Hour); r.lookAlike("x"); r.start(p) }},
		"planted twice": {false, func(r *rig) {
			r.start(p)
			r.lookAlike("x")
			r.cluster.Delete(configMaps, "a/p-x")
			r.lookAlike("x")
		}},
		"planted, and taken into Kyverno's cache": {false, func(r *rig) { r.start(p); r.lookAlike("x"); r.reportGenerated("p", true) }},
		"generated by a tenant's namesake policy": {false, func(r *rig) { r.start(p); r.lookAlike("x"); r.reportGenerated("a/p", false) }},
		"generated by a request": {true, func(r *rig) {
			pass(time.Hour)
			r.configure("excludeUsernames: alice")
			r.start(p)
			r.lookAlike("x")
			r.reportGenerated("p", false)
		}},
		"there before us, for a trigger that was updated under the policy": {true, func(r *rig) {
			pass(time.Hour)
			r.cluster.Apply(p.Object())
			pass(time.Hour)
			r.cluster.Edit(accounts, "a/x", func(o *kubetest.Object) {
				o.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "kubectl-label", Time: new(metav1.Now())}})
			})
			r.lookAlike("x")
			r.start()
		}},
		"there before us, and put back once by Kyverno": {true, func(r *rig) {
			r.lookAlike("x")
			r.start(p)
			r.cluster.Delete(configMaps, "a/p-x")
			r.lookAlike("x")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			lacking(t, func(r *rig) {
				r.kyverno(r.obediently)
				test.history(r)
				pass(2 * sweepEvery)
				r.cluster.Delete(configMaps, "a/p-x")
				pass(2 * sweepEvery)
				if test.repaired {
					r.wantRecords("Witnessed Done Restored")
					return
				}
				r.wantRecords()
				r.wantFindings(r.server.Status().Sweep.Missing, "p-x backfill OlderThanPolicy")
			})
		})
	}
}

func TestOurOwnDeletionOfALookAlikeProvesNothing(t *testing.T) {
	t.Parallel()
	for name, planted := range map[string]bool{"planted": true, "there before us": false} {
		t.Run(name, func(t *testing.T) {
			lacking(t, func(r *rig) {
				r.kyverno(r.obediently)
				r.cluster.Label("namespaces", "a", "opted=in")
				if !planted {
					r.lookAlike("x")
				}
				r.start(kubetest.Policy{Name: "p", Constraints: "namespaceSelector: {matchLabels: {opted: in}}"})
				if planted {
					r.lookAlike("x")
				}
				pass(time.Second)
				r.cluster.Label("namespaces", "a", "opted")
				pass(10 * sweepEvery)
				r.wantCount(configMaps, 0)
				r.cluster.Label("namespaces", "a", "opted=in")
				pass(2 * sweepEvery)
				if back := r.cluster.Get(configMaps, "a/p-x") != nil; back == planted {
					r.Errorf("generated: %t", back)
				}
			})
		})
	}
}

func TestNoRepairIsOpenedWhileTheVerdictIsNotKnown(t *testing.T) {
	t.Parallel()
	const slow = "[0,1,2,3,4,5,6,7,8,9]"
	for name, test := range map[string]struct {
		condition string
		obscure   func(*rig) (lift func())
	}{
		"a lookup fails": {lookup, func(r *rig) func() { return r.cluster.Fail("get secrets", kubetest.ErrUnavailable) }},
		"over the limit": {
			"!has(object.metadata.labels.costly) || " + strings.Repeat(slow+".all(i, ", 8) + "true" + strings.Repeat(")", 8),
			func(r *rig) func() {
				r.cluster.Label(accounts, "a/x", "costly=yes")
				return func() { r.cluster.Label(accounts, "a/x", "costly") }
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				r.generated("x", "p=on")
				r.kyverno(r.obediently)
				r.start(kubetest.Policy{Name: "p", Condition: test.condition})
				lift := test.obscure(r)
				r.cluster.Delete(configMaps, "a/p-x")
				pass(10 * time.Second)
				r.wantRecords()
				lift()
				pass(10 * sweepEvery)
				r.wantRecords("Witnessed Done Restored")
			})
		})
	}
}

func TestLookAlikesCostNoRead(t *testing.T) {
	t.Parallel()
	lacking(t, func(r *rig) {
		r.start(kubetest.Policy{Name: "p"})
		if calls := r.cluster.Calls("get "+accounts, func() {
			for range 50 {
				r.lookAlike("x")
				r.cluster.Delete(configMaps, "a/p-x")
				pass(3 * time.Second)
			}
		}); len(calls) > 0 {
			r.Errorf("the trigger was read %d times", len(calls))
		}
		r.wantRecords()
	})
}

func TestRepairsThatATenantRepeatsStayFew(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.generated("x", "p=on")
		r.start(kubetest.Policy{Name: "p"})
		created := r.cluster.Calls("create cleanups", func() {
			for range 150 {
				// While Kyverno is busy no request is sent, so these never count as a fight.
				r.cluster.Apply(kubetest.Parse("{kind: UpdateRequest, metadata: {namespace: kyverno, name: theirs}, spec: {requestType: cel-generate, policy: p}}"))
				r.cluster.Delete(configMaps, "a/p-x")
				pass(3 * time.Second)
				r.lookAlike("x")
				r.cluster.Delete(requests, "kyverno/theirs")
				pass(time.Second)
			}
		})
		// Ten at once, and then one a minute.
		if kept := r.server.records.All(); len(created) < 15 || len(created) > 20 || len(kept) != 10 || kept[0].Spec.Reason != api.DownstreamLost {
			r.Errorf("%d records were written in ten minutes, and %d are left", len(created), len(kept))
		}
	})
}

func TestChangesToALookAlikeDoNotDriveAnOpenRepair(t *testing.T) {
	t.Parallel()
	inBubble(t, func(r *rig) {
		r.generated("x", "p=on")
		r.start(kubetest.Policy{Name: "p", Data: "{'by': request.userInfo.?username.orValue('')}"})
		r.cluster.Delete(configMaps, "a/p-x")
		pass(5 * time.Second)
		r.wantRecords("Witnessed Failed Unrepairable")
		r.cluster.Apply(kubetest.Downstream("a/other", "p", r.cluster.Get(accounts, "a/x")))
		if calls := r.cluster.Calls("get configmaps a/p-x", func() {
			for i := range 200 {
				r.cluster.Label(configMaps, "a/other", fmt.Sprint("round=", i))
				pass(10 * time.Millisecond)
			}
		}); len(calls) == 0 || len(calls) > 10 {
			r.Errorf("the repair looked %d times in two seconds", len(calls))
		}
	})
}
