package cli_test

import (
	"strings"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/explain"
)

func explainObjects(o operator) {
	o.says(o.run(0, "explain", "ns/cli-left").stdout,
		"Policy plain on Namespace cli-left: no match",
		"no match spec.matchConditions[0] (condition-0) is false object.metadata.labels['plain'] == 'on'",
		"Policy keyed on Namespace cli-left: unknown (MissingKey)")
	o.says(o.run(0, "explain", "ns/default").stdout, "other policies, and has nothing from them")
	if one := o.run(0, "explain", "ns/default", "--policy", "plain").stdout; strings.Count(one, "Policy ") != 1 {
		o.Errorf("--policy shows others too:\n%s", one)
	}
	o.fails([]string{"explain", "ns/default", "--policy", "plian"}, `no policy "plian"`)
	o.Manifest(scene.Policy{Name: "selective", Constraints: "objectSelector: {matchLabels: {tier: gold}}"}.YAML())
	o.says(o.run(0, "explain", "ns/default", "--policy", "selective").stdout, "tier=gold", "the labels are: kubernetes.io/metadata.name=default")
	o.same(leftOrphans, decode[explain.Explanation](o, o.run(0, "explain", "Namespace", "cli-left", "-o", "json")).Downstreams)

	o.says(o.run(0, "explain", "cm/plain", "-n", "cli-stays").stdout,
		"ConfigMap cli-stays/plain is a downstream.", "Action: keep (Wanted)",
		"Policy plain on Namespace cli-stays: match", "wants ConfigMap cli-stays/plain")

	// The budget shows only when the whole cluster is judged.
	flooded := decode[explain.Explanation](o, o.run(0, "explain", "configmaps/flood-3", "-n", "cli-flood", "-o", "json"))
	o.same(map[string]string{"ConfigMap cli-flood/flood-3": "hold OverBudget"}, []report.Finding{flooded.Downstream.Finding})

	o.says(o.run(0, "explain", "clusterrole.rbac.authorization.k8s.io/view").stdout, "is not a downstream, and no policy triggers on it")
	o.fails([]string{"explain", "cm/plain"}, "default/plain does not exist")
	o.fails([]string{"explain", "gadget/plain"}, `no kind "gadget"`)

	o.Policy(scene.Policy{Name: "bygone", Resource: "serviceaccounts", Unsynchronized: true})
	account := o.Account(scene.Ref{Name: "default"}, "robot")
	left := o.Generated(scene.ConfigMap("default", "bygone-robot"))
	o.Delete(account)
	o.says(o.run(0, "explain", "sa/robot").stdout, "ServiceAccount default/robot does not exist.", "ConfigMap default/bygone-robot bygone keep NotSynchronized")
	o.Delete(left)

	// RBAC allows almost any name, and a policy almost any expression.
	o.Manifest(scene.Policy{Name: "noisy", Group: "rbac.authorization.k8s.io", Resource: "roles", Operations: "UPDATE", Conditions: []string{"object.kind == '\x1b[2J'"}}.YAML())
	role := o.Create(scene.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "Role", Namespace: "default", Name: "red\x1b[31m\u009b"})
	o.says(o.run(0, "explain", "role/"+role.Name).stdout, `red\x1b[31m\u009b`, `'\x1b[2J'`)
	if got := decode[explain.Explanation](o, o.run(0, "explain", "role/"+role.Name, "-o", "json")).Object.Name; got != role.Name {
		o.Errorf("JSON changed the name to %q", got)
	}
}
