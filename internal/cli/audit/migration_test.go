package audit

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/diff"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/input"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/engine"
	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// migration is a cluster with the ClusterPolicy "old", whose ConfigMaps are named for what the draft does to them.
type migration struct {
	*testing.T
	cluster *kubetest.Server
	options snapshot.Options
	// data is what a draft renders.
	data string
}

func migrating(t *testing.T, name string, test func(m *migration)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			m := &migration{T: t, cluster: kubetest.New(), data: "{'level': 'low'}", options: snapshot.Options{Namespace: "reaper", Options: engine.Options{
				Managers: downstream.Managers(), Kyverno: kyverno.Options{Overrides: kyverno.Overrides{Version: version.MustParseSemantic("1.19.1")}},
			}}}
			m.cluster.Apply(kubetest.Plain("Namespace", "a"))
			m.oldPolicy("old", "")
			m.oldPolicy("unrelated", "")
			trigger := m.cluster.Apply(kubetest.Plain("ServiceAccount", "a/app", "new=on"))
			for name, policy := range map[string]string{"same": "old", "edited": "old", "unlabelled": "old", "dropped": "old", "others": "unrelated"} {
				o := kubetest.Downstream("a/"+name, policy, trigger)
				if o.Object["data"] = map[string]any{"level": "low"}; name == "edited" {
					o.Object["data"] = map[string]any{"level": "high"}
				}
				o.SetManagedFields(append(o.GetManagedFields(), metav1.ManagedFieldsEntry{
					Manager: "background-controller", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:labels":{"f:tier":{}}}}`),
				}))
				m.cluster.Apply(o)
				m.cluster.Label("configmaps", "a/"+name, "generate.kyverno.io/trigger-name", "generate.kyverno.io/rule-name=rule", "by-someone-else=x")
			}
			m.cluster.Label("configmaps", "a/unlabelled", "tier=gold")
			m.draft("'same'; 'edited'; 'unlabelled'; 'fresh'")
			test(m)
		})
	})
}

func (m *migration) oldPolicy(name, context string) {
	m.cluster.Apply(kubetest.Parse("{kind: ClusterPolicy, metadata: {name: %s}, spec: {rules: [{context: [%s], generate: {kind: ConfigMap}}]}}", name, context))
}

func (m *migration) must(err error) {
	if m.Helper(); err != nil {
		m.Fatal(err)
	}
}

func (m *migration) draft(names string) *unstructured.Unstructured {
	policy := kubetest.Policy{Name: "new", Names: names, Data: m.data}.Object()
	policy.SetAPIVersion("policies.kyverno.io/v1")
	var err error
	m.options.Drafts, err = Drafts([]input.Policy{{Object: policy.DeepCopy()}}, "")
	m.must(err)
	return policy
}

func (m *migration) preview(from string) *Report {
	r, err := Preview(m.Context(), m.cluster.Config(), m.options, "", from)
	m.must(err)
	return r
}

func (m *migration) lists(want string, lists ...[]report.Finding) {
	m.Helper()
	got := make([][]string, len(lists))
	for i, findings := range lists {
		for _, f := range findings {
			got[i] = append(got[i], strings.Join(append([]string{f.Downstream.Name}, f.Fields...), ":"))
		}
	}
	if fmt.Sprint(got) != want {
		m.Errorf("got %v, want %s", got, want)
	}
}

func (m *migration) changedLines() (lines []string) {
	result, err := diff.Run(m.Context(), m.cluster.Config(), m.options, diff.Scope{})
	m.must(err)
	for line := range strings.Lines(strings.Join(result.Diffs, "")) {
		if (line[0] == '+' || line[0] == '-') && line[1] == ' ' && !strings.HasSuffix(line, ":\n") && !strings.Contains(line, "namespace:") {
			lines = append(lines, strings.Join(strings.Fields(line), " "))
		}
	}
	return lines
}

func TestThePlanOfAMigration(t *testing.T) {
	const plan = "[[same] [edited:data.level unlabelled:metadata.labels.tier] [fresh] [dropped]]"
	migrating(t, "has every object of the old policy, and no other's", func(m *migration) {
		var r *Report
		if writes := m.cluster.Calls("update|patch|delete", func() { r = m.preview("") }); len(writes) > 0 {
			m.Errorf("it made %q", writes)
		}
		m.lists(plan, r.Plan.Unchanged, r.Plan.Changed, r.Plan.Generated, r.Plan.Unwanted)
		m.lists("[[edited:data.level] [dropped]]", r.Drifted, r.Leftovers)
		want := "gpol-reaper adopt --policy new --from old"
		if got := strings.Join(r.Plan.Commands, "; "); got != want {
			m.Errorf("the commands are %s", got)
		}
		if got := strings.Join(m.changedLines(), "; "); got != "- name: dropped; - level: high; + level: low; + level: low; + name: fresh; - tier: gold" {
			m.Errorf("the diff has %s", got)
		}
	})
	migrating(t, "is still whole when the file is applied and the old policy deleted", func(m *migration) {
		m.cluster.Apply(m.draft("'same'; 'edited'; 'unlabelled'; 'fresh'"))
		m.cluster.Delete("clusterpolicies", "old")
		r := m.preview("")
		m.lists(plan, r.Plan.Unchanged, r.Plan.Changed, r.Plan.Generated, r.Plan.Unwanted)
		m.lists("[[] []]", r.Drifted, r.Leftovers)
	})
	migrating(t, "warns against the old name if an object cannot be updated", func(m *migration) {
		m.cluster.Edit("configmaps", "a/edited", func(o *kubetest.Object) { o.Object["immutable"] = true })
		renamed := m.preview("").Plan.Warnings
		m.cluster.Label("configmaps", "a/edited", downstream.PolicyLabel+"=new")
		if same := m.preview("").Plan.Warnings; len(renamed) > 0 || !strings.Contains(fmt.Sprint(same), "a new name") {
			m.Errorf("it warns %q under a new name, and %q under the old", renamed, same)
		}
	})
	migrating(t, "needs --from if every name is wrong", func(m *migration) {
		m.draft("'misspelt'")
		m.cluster.Label("serviceaccounts", "a/app", "new=off")
		if r := m.preview(""); r.Plan != nil || !strings.Contains(fmt.Sprint(r.Notes), "--from NAME") {
			m.Errorf("got %+v", r)
		}
		m.lists("[[dropped edited same unlabelled]]", m.preview("old").Plan.Unwanted)
		if _, err := Preview(m.Context(), m.cluster.Config(), m.options, "", "odl"); err == nil {
			m.Error("a misspelt --from passes")
		}
	})
	migrating(t, "fails on a change that is no drift", func(m *migration) {
		m.draft("'unlabelled'")
		if r := m.preview(""); len(r.Drifted) > 0 || r.Count("drifted") != 1 {
			m.Errorf("%d are drifted, and --fail-on counts %d", len(r.Drifted), r.Count("drifted"))
		}
	})
	migrating(t, "warns of a new password, and of rules that generate nothing", func(m *migration) {
		m.cluster.Apply(kubetest.Parse("{kind: ClusterPolicy, metadata: {name: old}, spec: {rules: [{generate: {kind: ConfigMap}}, {validate: {}}]}}"))
		m.data = "{'level': random('[a-z]{3}')}"
		m.draft("'same'")
		plan := m.preview("").Plan
		m.lists("[[] [same]]", plan.Unchanged, plan.Changed)
		if got := fmt.Sprint(plan.Warnings); !strings.Contains(got, "password") || !strings.Contains(got, "generate nothing") {
			m.Errorf("it warns %s", got)
		}
	})
	migrating(t, "has no commands if it shows one namespace", func(m *migration) {
		r, err := Preview(m.Context(), m.cluster.Config(), m.options, "a", "")
		if m.must(err); len(r.Plan.Unchanged) != 1 || len(r.Plan.Commands) > 0 {
			m.Errorf("got %+v", r.Plan)
		}
	})
	migrating(t, "suggests no --from on a tenant's word", func(m *migration) {
		suggests := func() (names []string) {
			m.options.Drafts = nil
			r, err := Run(m.Context(), m.cluster.Config(), m.options, "")
			m.must(err)
			for _, f := range r.Unadopted {
				names = append(names, fmt.Sprint(f.Downstream.Name, ":", strings.Contains(f.Remedy, "--from")))
			}
			return names
		}
		m.cluster.Edit("configmaps", "a/others", func(o *kubetest.Object) { o.SetManagedFields(nil) })
		m.cluster.Apply(m.draft("'same'; 'others'"))
		m.cluster.Apply(kubetest.Policy{Namespace: "a", Name: "own", Condition: "true", Names: "'edited'"}.Object())
		if got := fmt.Sprint(slices.Sorted(slices.Values(suggests()))); got != "[edited:false others:false same:true]" {
			m.Errorf("got %s", got)
		}
	})
	migrating(t, "does not name a policy on a tenant's word", func(m *migration) {
		m.cluster.Edit("configmaps", "a/others", func(o *kubetest.Object) { o.SetManagedFields(nil) })
		m.draft("'same'; 'others'")
		if from := m.preview("").Plan.From; fmt.Sprint(from) != "[old]" {
			m.Errorf("it replaces %v", from)
		}
	})
	migrating(t, "masks what the old policy may have taken from a Secret", func(m *migration) {
		m.oldPolicy("old", "{apiCall: {urlPath: /api/v1/namespaces/a/secrets/db}}")
		if got := fmt.Sprint(m.changedLines()); strings.Contains(got, "high") || strings.Contains(got, "gold") || !strings.Contains(got, "(before)") {
			m.Errorf("the diff has %s", got)
		}
	})
	migrating(t, "is not what a plain audit checks", func(m *migration) {
		m.options.Drafts = nil
		m.cluster.Apply(kubetest.Parse("{kind: ClusterPolicy, metadata: {name: validates}, spec: {rules: [{validate: {}}]}}"))
		r, err := Run(m.Context(), m.cluster.Config(), m.options, "")
		if m.must(err); !strings.HasPrefix(r.summary(), "2 ClusterPolicies not checked. 0 orphans.") {
			m.Errorf("it says %s", r.summary())
		}
	})
}

func TestATenantIsToldWhereToLook(t *testing.T) {
	migrating(t, "audit -n", func(m *migration) {
		m.cluster.Fail("list generatingpolicies", kubetest.ErrForbidden)
		if _, err := Run(m.Context(), m.cluster.Config(), m.options, "a"); err == nil || !strings.Contains(err.Error(), "kubectl get policyreports") {
			m.Errorf("got %v", err)
		}
	})
}

func TestARemedyHasTheFlagsOfItsFinding(t *testing.T) {
	migrating(t, "prune", func(m *migration) {
		m.cluster.Delete("clusterpolicies", "old")
		m.options.Drafts, m.options.HoldKinds, m.options.Managers = nil, []schema.GroupKind{{Kind: "Secret"}}, append(m.options.Managers, "fork")
		r, err := Run(m.Context(), m.cluster.Config(), m.options, "")
		if m.must(err); !strings.Contains(r.Leftovers[0].Remedy, "prune --policy old --hold-kinds=Secret --field-managers=fork ") {
			m.Errorf("got %s", r.Leftovers[0].Remedy)
		}
	})
}

func TestTheSummaryIsNoAllClearForWhatWasNotChecked(t *testing.T) {
	for want, spoil := range map[string]func(m *migration){
		"1 policy that does not compile. 0 orphans.":                  func(m *migration) { m.cluster.Apply(kubetest.Policy{Name: "p", Condition: "object.("}.Object()) },
		"ClusterPolicies not checked, since they could not be listed": func(m *migration) { m.cluster.Fail("list clusterpolicies", kubetest.ErrForbidden) },
		"1 resource that no policy names could not be searched.":      func(m *migration) { m.cluster.Fail("list secrets", kubetest.ErrForbidden) },
	} {
		migrating(t, want, func(m *migration) {
			m.options.Drafts = nil
			spoil(m)
			r, err := Run(m.Context(), m.cluster.Config(), m.options, "")
			if m.must(err); !strings.Contains(r.summary(), want) || r.Doubt([]string{"missing", "leftovers"}) == "" {
				m.Errorf("it says %q, and doubts %q", r.summary(), r.Doubt(FailOn))
			}
		})
	}
}
