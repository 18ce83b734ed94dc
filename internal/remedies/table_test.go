package remedies

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

var (
	states = []State{Orphan, Drifted, Missing, Unadopted, Leftover}
	claim  = api.ObjectRef{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: "blog", Name: "data", UID: "claim"}
	config = api.ObjectRef{APIVersion: "v1", Kind: "ConfigMap", Namespace: "blog", Name: "settings", UID: "config"}
)

func finding(object api.ObjectRef, reason api.Reason, p report.Particulars) report.Finding {
	trigger := api.ObjectRef{APIVersion: "v1", Kind: "ServiceAccount", Namespace: "blog", Name: "app"}
	return report.Finding{Policy: api.PolicyRef{Name: "disks"}, Trigger: trigger, Downstream: object, Reason: reason, Particulars: p}
}

func TestEveryReasonHasOneRow(t *testing.T) {
	source, err := os.ReadFile("../api/v1alpha1/reasons.go")
	if err != nil {
		t.Fatal(err)
	}
	var declared, listed []string
	for _, match := range regexp.MustCompile(`Reason = "(\w+)"`).FindAllSubmatch(source, -1) {
		declared = append(declared, string(match[1]))
	}
	for _, s := range table {
		for _, r := range s.rows {
			for _, c := range r.causes {
				listed = append(listed, string(c.reason))
			}
		}
	}
	slices.Sort(declared)
	slices.Sort(listed)
	if diff := cmp.Diff(declared, listed); diff != "" {
		t.Errorf("(-declared +in the table):\n%s", diff)
	}
}

// The test in e2e/remedies checks this too, but only among the slow ones.
func TestEveryCommandHasACaseOnARealCluster(t *testing.T) {
	files, _ := filepath.Glob("../../e2e/remedies/*_test.go")
	var cases []byte
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		cases = append(cases, source...)
	}
	for _, reason := range Runnable() {
		if !regexp.MustCompile(`(?m)^\t"` + string(reason) + `(-\w+)?":`).Match(cases) {
			t.Errorf("the remedy of %s has a command, and no case in e2e/remedies runs it", reason)
		}
	}
}

func TestNoRemedyLeavesANameToFillIn(t *testing.T) {
	capitals := regexp.MustCompile(`\b[A-Z]{3,}\b|''`)
	a := NewAdvisor(Site{Namespace: "reaper"})
	for reason := range rows {
		for _, state := range states {
			f := finding(config, reason, report.Particulars{ClusterPolicy: api.PolicyRef{Name: "old"}, Source: config})
			for _, step := range a.For(state, f) {
				if step.Text == "" || capitals.MatchString(step.Command) {
					t.Errorf("%s in state %d: %+v", reason, state, step)
				}
			}
		}
	}
}

func TestATenantIsToldOnlyWhatATenantCanDo(t *testing.T) {
	operators := regexp.MustCompile("`gpol-reaper |[ `]--\\w|helm|chart|message|mode=|other-")
	elsewhere := api.ObjectRef{APIVersion: "v1", Kind: "Secret", Namespace: "other-team", Name: "other-secret"}
	for reason := range rows {
		for _, state := range states {
			own := finding(config, reason, report.Particulars{Source: elsewhere})
			foreign := finding(elsewhere, reason, report.Particulars{})
			foreign.Trigger = elsewhere
			for _, f := range []report.Finding{own, foreign} {
				if text := Gloss(reason) + " " + ForTenant("blog", state, f); operators.MatchString(strings.ReplaceAll(text, "annotate --overwrite", "")) {
					t.Errorf("%s in state %d: %s", reason, state, text)
				}
			}
		}
	}
	if got := ForTenant("blog", Orphan, finding(config, api.NotSynchronized, report.Particulars{})); !strings.Contains(got, "`kubectl delete configmap/settings -n blog`") {
		t.Error(got)
	}
}

func TestARemedyFitsItsFinding(t *testing.T) {
	held := func(cause api.Cause, reason api.Reason) []*api.Cleanup {
		return []*api.Cleanup{{ObjectMeta: metav1.ObjectMeta{Name: "c"}, Spec: api.CleanupSpec{Reason: cause}, Status: api.CleanupStatus{Downstreams: []api.DownstreamStatus{
			{ObjectRef: config, Outcome: api.OutcomeHeld, Reason: reason}, {ObjectRef: claim, Outcome: api.OutcomeHeld, Reason: reason, Protected: true},
		}}}}
	}
	type p = report.Particulars
	for name, c := range map[string]struct {
		state        State
		finding      report.Finding
		cleanups     []*api.Cleanup
		says, avoids string
	}{
		"an approval that takes a volume along": {Orphan, finding(config, api.ConfirmRequired, p{}), held(api.MatchLost, api.ConfirmRequired),
			"^Save the data.*1 PersistentVolumeClaim \\(protected\\), 1 ConfigMap: `gpol-reaper approve c -n reaper --shown \\w+`", "prune"},
		"a hold of drift": {Drifted, finding(config, api.ConfirmRequired, p{}), held(api.DownstreamDrifted, api.ConfirmRequired),
			"gpol-reaper diff --policy disks -n blog.*deleted and generated again", "nobody needs|gpol-reaper keep"},
		"drift that is kept":                 {Drifted, finding(config, api.CleanupOff, p{}), nil, "keep configmap/settings -n blog --undo", "explain"},
		"drift of a deleted policy's object": {Drifted, finding(config, api.PolicyGone, p{}), nil, "adopt --policy disks", "prune"},
		"a hold with no Cleanup":             {Orphan, finding(config, api.MissingKey, p{}), nil, "no Cleanup", "gpol-reaper approve|kubectl delete"},
		"a leftover volume": {Leftover, finding(claim, api.ProtectedKind, p{}), nil,
			"^Save the data.*prune --policy disks persistentvolumeclaim/data -n blog --overrides=allow --reaper-namespace reaper --kinds PersistentVolumeClaim --backup", "approve"},
		"a copy that prune would skip": {Orphan, finding(config, api.PolicyGone, p{PruneSkips: api.UnprovenOrigin}), nil, "kubectl delete configmap/settings -n blog", "gpol-reaper prune"},
		"an object of a ClusterPolicy": {Unadopted, finding(config, api.ClusterPolicyExists, p{ClusterPolicy: api.PolicyRef{Name: "old"}, LabelledAs: "kyverno"}), nil,
			"adopt --policy disks --from old --as=kyverno", "kubectl delete"},
		"a copy of a ClusterPolicy's object":               {Unadopted, finding(config, api.ClusterPolicyExists, p{Copied: true}), nil, "kubectl delete configmap/settings.*backfill", "--from"},
		"a tenant's policy wants a ClusterPolicy's object": {Unadopted, finding(config, api.ClusterPolicyExists, p{}), nil, "Leave it", "`"},
		"drift that the command would skip":                {Drifted, finding(config, api.ReportOnly, p{WouldHold: true}), nil, "generatingpolicy/disks gpol-reaper.io/drift=repair", "gpol-reaper repair"},
		"an orphan under a server that observes": {Orphan, report.Finding{Downstream: config, Action: "delete", Reason: api.TriggerUnmatched},
			held(api.MatchLost, api.ObserveMode), "mode=enforce", "Nothing"},
		"one missing object":      {Missing, finding(config, api.Missing, p{}), nil, "backfill --policy disks configmap/settings -n blog", "kubectl"},
		"Kyverno cannot be asked": {Missing, finding(config, api.Missing, p{NoBackfill: true}), nil, "kubectl annotate --overwrite serviceaccount/app -n blog", "backfill"},
		"nor hears of an update":  {Missing, finding(config, api.Missing, p{NoBackfill: true, NoUpdate: true}), nil, "create the trigger again", "`"},
	} {
		got := NewAdvisor(Site{Namespace: "reaper", Cleanups: c.cleanups, RuleFlags: []string{"--overrides=allow"}}).For(c.state, c.finding).String()
		if !regexp.MustCompile(c.says).MatchString(got) || regexp.MustCompile(c.avoids).MatchString(got) {
			t.Errorf("%s: %s", name, got)
		}
	}
}
