package cli_test

import (
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
)

// flood is one more trigger than a small policy's budget.
const flood = 11

func optIn(label string) []string {
	return []string{fmt.Sprintf("object.metadata.labels['%s'] == 'on'", label)}
}

var (
	plain  = scene.Policy{Name: "plain", Conditions: optIn("plain")}
	loose  = scene.Policy{Name: "loose", Conditions: optIn("loose"), Unsynchronized: true}
	volume = scene.Object("v1", "PersistentVolumeClaim", "'data'",
		"'spec': dyn({'accessModes': dyn(['ReadWriteOnce']), 'resources': dyn({'requests': {'storage': '1Gi'}})})")
)

// makeOrphans leaves one orphan of each sort in cli-left, a flood in cli-flood, and wanted objects in cli-stays.
func makeOrphans(o operator) {
	policies := []scene.Policy{
		plain, loose,
		{Name: "careful", Conditions: optIn("careful"), Cleanup: "confirm"},
		{Name: "keyed", Conditions: optIn("keyed")},
		{Name: "disks", Conditions: optIn("disks"), Generate: "generator.Apply(object.metadata.name, [" + volume + "])"},
		{Name: "flood", Constraints: "namespaceSelector: {matchLabels: {flood: 'on'}}", Resource: "serviceaccounts"},
		// The name depends on who asked, so nothing can be proven.
		{Name: "asker", Conditions: []string{"object.metadata.name == 'cli-stays'"},
			Generate: "generator.Apply(object.metadata.name, " + scene.ConfigMaps("request.userInfo.username == '' ? 'nobody' : 'asker'") + ")"},
	}
	for _, p := range policies {
		o.Must(o.Apply(o.Context(), p.YAML()))
	}
	for _, p := range policies {
		o.Must(o.WaitPolicy(o.Context(), "", p.Name))
	}
	on := []string{"plain=on", "loose=on", "careful=on", "keyed=on", "disks=on"}
	left, stays := o.Namespace("left", on...), o.Namespace("stays", on...)
	flooded := o.Namespace("flood", "flood=on")
	var accounts []scene.Ref
	for i := range flood {
		accounts = append(accounts, o.Account(flooded, fmt.Sprint(i)))
	}
	generated := []scene.Ref{scene.ConfigMap(stays.Name, "asker")}
	for _, ns := range []string{left.Name, stays.Name} {
		generated = append(generated, scene.Ref{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: ns, Name: "data"})
		for _, name := range []string{"plain", "loose", "careful", "keyed"} {
			generated = append(generated, scene.ConfigMap(ns, name))
		}
	}
	for _, account := range accounts {
		generated = append(generated, scene.ConfigMap(flooded.Name, "flood-"+account.Name))
	}
	o.Expect(scene.End{There: generated})

	// Kyverno sees neither a change through /status nor one to a trigger's namespace.
	const relabel = `{"metadata": {"labels": {"plain": "off", "loose": "off", "careful": "off", "disks": "off", "keyed": null}}}`
	_, err := o.Kube.CoreV1().Namespaces().Patch(o.Context(), left.Name, types.MergePatchType, []byte(relabel), metav1.PatchOptions{}, "status")
	o.Must(err)
	o.Label(flooded, "flood=off")
	o.Must(o.Drain(o.Context()))
}

var (
	leftOrphans = map[string]string{
		"ConfigMap cli-left/plain":            "delete TriggerUnmatched",
		"ConfigMap cli-left/loose":            "keep NotSynchronized",
		"ConfigMap cli-left/careful":          "hold ConfirmRequired",
		"ConfigMap cli-left/keyed":            "hold MissingKey",
		"PersistentVolumeClaim cli-left/data": "hold ProtectedKind",
	}
	undecided = map[string]string{"ConfigMap cli-stays/asker": "keep SetIncomplete"}
)

func floodOrphans() map[string]string {
	all := map[string]string{}
	for i := range flood {
		all[fmt.Sprint("ConfigMap cli-flood/flood-", i)] = "hold OverBudget"
	}
	return all
}

func allOrphans() map[string]string {
	all := floodOrphans()
	maps.Copy(all, leftOrphans)
	return all
}

func fates(findings []report.Finding) map[string]string {
	all := map[string]string{}
	for _, f := range findings {
		all[f.Downstream.String()] = f.Action + " " + string(f.Reason)
	}
	return all
}
