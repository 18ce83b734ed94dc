package e2e

import (
	"fmt"
	"os/exec"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/e2e/cluster"
	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const kyverno = "background-controller"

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

// plant writes a ConfigMap with a downstream's labels that the running Kyverno
// does not remember, as one from before a restart. The manager says who wrote it.
func (p *play) plant(ref, trigger scene.Ref, manager string) scene.Ref {
	p.Helper()
	const prefix = "generate.kyverno.io/"
	gvk := trigger.GroupVersionKind()
	created, err := p.Kube.CoreV1().ConfigMaps(ref.Namespace).Create(p.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name: ref.Name,
		Labels: map[string]string{
			"app.kubernetes.io/managed-by": "kyverno", prefix + "policy-name": p.ID,
			prefix + "trigger-group": gvk.Group, prefix + "trigger-version": gvk.Version, prefix + "trigger-kind": gvk.Kind,
			prefix + "trigger-namespace": trigger.Namespace, prefix + "trigger-name": trigger.Name, prefix + "trigger-uid": string(trigger.UID),
		},
	}}, metav1.CreateOptions{FieldManager: manager})
	p.Must(err)
	ref.UID = created.UID
	return ref
}

// vanished names a ServiceAccount that does not exist.
func vanished(namespace scene.Ref, name string) scene.Ref {
	return scene.Ref{APIVersion: "v1", Kind: "ServiceAccount", Namespace: namespace.Name, Name: name, UID: "00000000-0000-0000-0000-000000000000"}
}

func (p *play) approve(args ...string) {
	p.Helper()
	if out, err := exec.CommandContext(p.Context(), cluster.Binary(), append([]string{"approve", "--kubeconfig", p.Kubeconfig}, args...)...).CombinedOutput(); err != nil {
		p.Fatalf("approve: %v: %s", err, out)
	}
}

// reported waits until the sweep gives a reason for an object.
func (p *play) reported(object scene.Ref, reason api.Reason) {
	p.Helper()
	p.Eventually(func() string {
		for _, f := range p.findings() {
			if f.Downstream.String() == object.String() && f.Reason == string(reason) && f.Message != "" {
				return ""
			}
		}
		return fmt.Sprintf("%s is not reported as %s", object, reason)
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
