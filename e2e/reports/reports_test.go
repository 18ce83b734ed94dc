package reports_test

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const (
	inRed  = "missing late, held rep"
	inBlue = "held abroad, unadopted late"
	// theirs has our report's name, in a namespace with no findings.
	theirs = "{apiVersion: wgpolicyk8s.io/v1alpha2, kind: PolicyReport, metadata: {name: gpol-reaper, namespace: default}}"
)

func (p *play) setUp() {
	p.red, p.blue = p.Namespace("red", "late=on"), p.Namespace("blue", "late=on")
	for _, namespace := range []string{p.red.Name, p.blue.Name} {
		for _, role := range []string{"view", "admin"} {
			p.kubectl("create", "rolebinding", role, "--clusterrole="+role, "--user="+role+"-of-"+namespace, "--namespace="+namespace)
		}
	}
	p.Must(p.Apply(p.Context(), theirs))
	p.Create(scene.ConfigMap(p.blue.Name, "late"))
	p.Policy(scene.Policy{Cleanup: "confirm", Conditions: []string{p.OptIn()}, Generate: fmt.Sprintf(
		"generator.Apply(object.metadata.name, %s) && generator.Apply('%s', %s)", scene.ConfigMaps("'rep'"), p.blue.Name, scene.ConfigMaps("'abroad'"))})
	p.Label(p.red, p.On())
	p.Generated(p.DownstreamOf(p.red))
	p.Generated(scene.ConfigMap(p.blue.Name, "abroad"))
	p.startKyvernos()
	p.serve()
	p.Gated(p.DownstreamOf(p.red))
	p.Label(p.red, p.Off())
	p.Record(p.red, api.Held, api.ConfirmRequired)
	// Its triggers are older than it, so Kyverno generates nothing.
	p.Policy(scene.Policy{Name: "late", Conditions: []string{"object.metadata.?labels.late.orValue('') == 'on'"}})
}

func tenantsReadThem(p *play) {
	red := p.shows(polr, p.red, inRed)
	if hold := red.Results[1]; red.Summary["fail"] != 2 || hold.Source != "gpol-reaper" || hold.Policy != "rep" || hold.Result != "fail" ||
		hold.Severity != "medium" || !strings.HasSuffix(hold.Message, "ask them to approve its deletion.") {
		p.Errorf("summary %v, results %+v", red.Summary, red.Results)
	}
	p.first = red
	p.shows(polr, p.blue, inBlue)
	p.namesNoOther("polr")
}

func (p *play) namesNoOther(resource string) {
	p.Helper()
	for own, other := range map[scene.Ref]scene.Ref{p.red: p.blue, p.blue: p.red} {
		if text := p.as("admin", own, "get", resource, "-o=json"); strings.Contains(text, other.Name) || !strings.Contains(text, "ConfirmRequired") {
			p.Errorf("%s should see its hold, and nothing of %s: %s", own.Name, other.Name, text)
		}
	}
}

func events(p *play) {
	for _, show := range []func() string{
		func() string { return p.as("admin", p.red, "get", "events") },
		func() string { return p.as("admin", p.red, "events", "--for=namespace/"+p.red.Name) },
		func() string { return p.as("admin", p.blue, "describe", "configmap", "abroad") },
		func() string { return p.kubectl("describe", "generatingpolicy", p.ID) },
	} {
		p.Eventually(func() string {
			if out := show(); !strings.Contains(out, "CleanupHeld") {
				return "no CleanupHeld in:\n" + out
			}
			return ""
		})
	}
	p.namesNoOther("events")
}

// drift has a tenant follow a lowered role, from its report to the Event of its replacement.
func drift(p *play) {
	p.Policy(scene.Policy{
		Name: "access", Drift: "report", Conditions: []string{"object.metadata.?labels.role.hasValue()"},
		Generate: "generator.Apply(object.metadata.name, [" + scene.Binding("'team'", "'ann'", "object.metadata.labels.role") + "])",
	})
	green := p.Namespace("green", "role=admin")
	p.kubectl("create", "rolebinding", "view", "--clusterrole=view", "--user=view-of-"+green.Name, "--namespace="+green.Name)
	p.Generated(scene.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding", Namespace: green.Name, Name: "team"})
	p.Label(green, "role=edit")
	if message := p.shows(polr, green, "drifted team").Results[0].Message; !strings.Contains(message, "roleRef") || regexp.MustCompile(`\badmin\b`).MatchString(message) {
		p.Errorf("the result should name the field, and no value: %s", message)
	}
	p.kubectl("annotate", "generatingpolicy", "access", "--overwrite", "gpol-reaper.io/drift=repair")
	p.Eventually(func() string {
		if out := p.as("view", green, "get", "events"); !strings.Contains(out, "DriftReplaced") || strings.Contains(out, "Restored") {
			return "want DriftReplaced, and nothing restored, in:\n" + out
		}
		return ""
	})
	p.shows(polr, green, "")
}

func healedAndInherited(p *play) {
	before := p.shows(polr, p.red, inRed)
	p.Must(p.reaper.Stop())
	p.as("admin", p.blue, "patch", polr, "gpol-reaper", "--type=merge", `--patch={"metadata":{"labels":null},"results":[]}`)
	p.serve()
	p.shows(polr, p.blue, inBlue)
	p.as("admin", p.blue, "delete", polr, "gpol-reaper")
	p.shows(polr, p.blue, inBlue)
	if after := p.shows(polr, p.red, inRed); after.ResourceVersion != before.ResourceVersion {
		p.Errorf("the report was written again:\n%+v\n%+v", before.Results, after.Results)
	}
}

// startKyvernos comes long before besideKyvernos, since Kyverno waits 40 seconds before it writes a report.
func (p *play) startKyvernos() {
	var err error
	p.stopReports, err = p.StartReports(p.Context())
	p.Must(err)
	p.Must(p.Apply(p.Context(), fmt.Sprintf(`
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: scanned}
spec:
  validationActions: [Audit]
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps], resourceNames: [%s]}]}
  validations: [{expression: "false"}]`, p.ID)))
}

// besideKyvernos has Kyverno write a report about the held object too, and then tidy it away.
func besideKyvernos(p *play) {
	defer p.stopReports()
	before := p.first
	kyvernoReportsOn := func(want string) {
		p.Eventually(func() string {
			if got := p.as("view", p.red, "get", polr, "-l=app.kubernetes.io/managed-by=kyverno", "-o=jsonpath={.items[*].scope.name}"); got != want {
				return fmt.Sprintf("Kyverno reports on %q, want %q", got, want)
			}
			return ""
		})
	}
	kyvernoReportsOn(p.ID)
	p.kubectl("delete", "validatingpolicy", "scanned")
	kyvernoReportsOn("")
	if after := p.shows(polr, p.red, inRed); after.ResourceVersion != before.ResourceVersion {
		p.Errorf("our report was written or replaced:\n%+v\n%+v", before, after)
	}
}

func observed(p *play) {
	p.Must(p.reaper.Stop())
	p.kubectl("delete", polr, "gpol-reaper", "--namespace="+p.red.Name)
	p.serve("--mode=observe")
	p.shows(polr, p.red, inRed)
}

func followTheCRDs(p *play) {
	crds, err := cluster.Objects(p.kubectl("get", "crd", polr, "-o=yaml"))
	p.Must(err)
	crds[0].Object["metadata"] = map[string]any{"name": polr}
	original, err := yaml.Marshal(crds[0].Object)
	p.Must(err)

	p.Must(p.Apply(p.Context(), p.openReportsCRD()))
	p.kubectl("delete", "crd", polr)
	p.shows(reps, p.red, inRed)
	p.shows(reps, p.blue, inBlue)

	// Meanwhile blue is put right, so its report has no successor.
	p.Delete(scene.ConfigMap(p.blue.Name, "late"))
	p.Label(p.blue, "late-")
	p.Delete(scene.ConfigMap(p.blue.Name, "abroad"))
	p.Must(p.Apply(p.Context(), string(original)))
	p.kubectl("wait", "--for=condition=Established", "crd/"+polr)
	p.Must(p.Apply(p.Context(), theirs))
	p.shows(polr, p.red, inRed)
	p.shows(reps, p.red, "")
	p.shows(reps, p.blue, "")
}

func removed(p *play) {
	p.Must(p.reaper.Stop())
	saved, err := cluster.Objects(p.kubectl("get", polr, "gpol-reaper", "--namespace="+p.red.Name, "-o=yaml"))
	p.Must(err)
	p.Must(p.InstallReaper(p.Context(), "policyReports.enabled=false"))
	p.serve()
	p.shows(polr, p.red, "")
	p.Must(p.reaper.Stop())

	// Helm makes the Job's account only for the Job, so it is made here from the same template.
	saved[0].SetResourceVersion("")
	p.Must(p.Client.Create(p.Context(), saved[0]))
	hooks, _, err := p.Helm(p.Context(), "get", "hooks", "gpol-reaper")
	p.Must(err)
	documents := slices.DeleteFunc(strings.Split(hooks, "\n---\n"), func(text string) bool { return strings.Contains(text, "\nkind: Job\n") })
	p.Must(p.Apply(p.Context(), strings.Join(documents, "\n---\n")))
	p.Must(p.WaitRBAC(p.Context()))
	kubeconfig, err := p.KubeconfigFor(p.Context(), cluster.Namespace, "gpol-reaper-uninstall")
	p.Must(err)
	out, err := exec.CommandContext(p.Context(), cluster.Binary(), "uninstall", "--kubeconfig="+kubeconfig).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "Deleted 1 report in wgpolicyk8s.io.") {
		p.Errorf("uninstall: %v\n%s", err, out)
	}
	if left := p.kubectl("get", polr, "--all-namespaces", "-o=jsonpath={.items[*].metadata.namespace}"); left != "default" {
		p.Errorf("only the report that is not ours should be left, but there are some in %q", left)
	}
}
