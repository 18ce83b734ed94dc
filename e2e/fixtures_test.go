package e2e

import (
	"fmt"
	"os/exec"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const kyverno = scene.KyvernoManager

const exampleGrant = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: e2e:examples
  labels:
    rbac.kyverno.io/aggregate-to-background-controller: "true"
    rbac.kyverno.io/aggregate-to-admission-controller: "true"
rules: [{apiGroups: [example.com, later.example.com], resources: ["*"], verbs: [get, list, watch, create, update, delete]}]
`

func crd(kind string) string { return crdIn("example.com", kind) }

func crdIn(group, kind string) string {
	return fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[3]s.%[1]s}
spec:
  group: %[1]s
  names: {kind: %[2]s, plural: %[3]s}
  scope: Namespaced
  versions:
  - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, group, kind, strings.ToLower(kind)+"s")
}

func (p *play) plant(ref, trigger scene.Ref, manager string) scene.Ref {
	p.Helper()
	return p.Plant(ref, trigger, manager)
}

// vanished names a ServiceAccount that does not exist.
func vanished(namespace scene.Ref, name string) scene.Ref {
	return scene.Ref{APIVersion: "v1", Kind: "ServiceAccount", Namespace: namespace.Name, Name: name, UID: "00000000-0000-0000-0000-000000000000"}
}

func (p *play) approve(args ...string) {
	p.Helper()
	p.command(0, append([]string{"approve"}, args...)...)
}

// command runs gpol-reaper as the administrator, and returns all that it prints.
func (p *play) command(exitCode int, args ...string) string {
	p.Helper()
	cmd := exec.CommandContext(p.Context(), cluster.Binary(), append(args, "--kubeconfig", p.Kubeconfig)...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != exitCode {
		p.Fatalf("%q: %v, want exit code %d: %s", args, err, exitCode, out)
	}
	return string(out)
}

// reported waits until the sweep gives a reason for an object.
func (p *play) reported(object scene.Ref, reason api.Reason) {
	p.Helper()
	p.reportedAs("orphans", object, reason)
}

func (p *play) reportedAs(list string, object scene.Ref, reason api.Reason) {
	p.Helper()
	p.Eventually(func() string {
		for _, f := range items[finding](p, list) {
			if f.Downstream.String() == object.String() && f.Reason == string(reason) && f.Message != "" {
				return ""
			}
		}
		return fmt.Sprintf("%s is not among the %s as %s: %+v", object, list, reason, items[finding](p, list))
	})
}

// byNames generates one ConfigMap for each dot-separated name in the label "names".
func byNames() string {
	return "generator.Apply(object.metadata.name, object.metadata.labels.names.split('.').filter(n, n != 'none').map(n, " +
		scene.Object("v1", "ConfigMap", "n") + "))"
}

// switchedOn is a condition that reads the label of the ConfigMap "switch".
func (p *play) switchedOn(namespace scene.Ref) string {
	return fmt.Sprintf("dyn(resource.Get('v1', 'configmaps', '%s', 'switch')).metadata.?labels[?'%s'].orValue('') == 'on'", namespace.Name, p.ID)
}
