package server

import (
	"fmt"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/kube/kubetest"
)

// This file has the policies of the random histories, each as CEL for us and as Go for the model of Kyverno.

const (
	kindConfigMap, kindSecret, kindBinding, kindClaim = "ConfigMap", "Secret", "RoleBinding", "PersistentVolumeClaim"

	// cloneSource is the Secret that is cloned, and switchKey the one that lookup reads.
	cloneSource, switchKey = "vault/password", "a/switch"
)

var modelResources = map[string]schema.GroupVersionResource{
	kindConfigMap:    {Version: "v1", Resource: configMaps},
	kindSecret:       {Version: "v1", Resource: "secrets"},
	kindClaim:        {Version: "v1", Resource: "persistentvolumeclaims"},
	kindBinding:      {Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "rolebindings"},
	"ServiceAccount": {Version: "v1", Resource: accounts},
	"UpdateRequest":  {Group: "kyverno.io", Version: "v2", Resource: requests},
}

// objectName has a key of the form "namespace/name".
type objectName struct{ kind, key string }

func nameOf(o *kubetest.Object) objectName {
	return objectName{o.GetKind(), path.Join(o.GetNamespace(), o.GetName())}
}

func (n objectName) String() string { return n.kind + " " + n.key }

func (n objectName) in(cluster *kubetest.Server) *kubetest.Object {
	return cluster.Get(modelResources[n.kind].Resource, n.key)
}

// output is an object beside the trigger. A name that ends in "-" is followed by the trigger's, and any other is shared.
type output struct {
	kind, name string
	// switched is generated only while the lookup is true.
	switched bool
}

func (o output) of(trigger string) objectName {
	namespace, name := path.Split(trigger)
	if !strings.HasSuffix(o.name, "-") {
		name = ""
	}
	return objectName{o.kind, namespace + o.name + name}
}

func (o output) cel() string {
	if o.kind == kindSecret {
		return "dyn(resource.Get('v1', 'secrets', 'vault', 'password'))"
	}
	name := "'" + o.name + "'"
	if strings.HasSuffix(o.name, "-") {
		name += " + object.metadata.name"
	}
	return fmt.Sprintf("dyn({'apiVersion': dyn('%s'), 'kind': dyn('%s'), 'metadata': dyn({'name': %s}), 'data': dyn({'from': 'policy'})})",
		modelResources[o.kind].GroupVersion(), o.kind, name)
}

// modelPolicy is synchronized, and triggered by the ServiceAccounts that have its name as a label with the value "on".
type modelPolicy struct {
	name, namespace string
	// byKey has a condition that fails without the label, and switched one that also needs the lookup.
	byKey, switched bool
	outputs         []output
}

var modelPolicies = []modelPolicy{
	{name: "team", outputs: []output{{kindBinding, "team-", false}, {kindConfigMap, "team-", false}, {kindConfigMap, "extra-", true}, {kindBinding, "extra-", true}}},
	{name: "clone", outputs: []output{{kindSecret, "password", false}}},
	{name: "volume", outputs: []output{{kindClaim, "data-", false}, {kindConfigMap, "mounts", false}}},
	{name: "oncall", switched: true, outputs: []output{{kindBinding, "oncall-", false}, {kindBinding, "pager", false}}},
	{name: "keyed", byKey: true, outputs: []output{{kindBinding, "keyed-", false}, {kindClaim, "scratch", false}}},
	{name: "local", namespace: "a", outputs: []output{{kindBinding, "local-", false}, {kindConfigMap, "local-", false}}},
}

func (p modelPolicy) String() string { return path.Join(p.namespace, p.name) }

func (p modelPolicy) covers(trigger string) bool {
	return p.namespace == "" || p.namespace == path.Dir(trigger)
}

// evaluate returns what the policy generates, which is nothing without a match, and whether its condition fails.
func (p modelPolicy) evaluate(trigger string, labels map[string]string, switchedOn bool) (names []objectName, fails bool) {
	value, labelled := labels[p.name]
	for _, o := range p.outputs {
		if p.covers(trigger) && value == "on" && (switchedOn || (!p.switched && !o.switched)) {
			names = append(names, o.of(trigger))
		}
	}
	return names, p.byKey && !labelled
}

func (p modelPolicy) object() *kubetest.Object {
	condition, into := kubetest.On(p.name), "object.metadata.namespace, "
	switch {
	case p.byKey:
		condition = "object.metadata.labels['" + p.name + "'] == 'on'"
	case p.switched:
		condition += " && " + lookup
	case p.namespace != "":
		into = ""
	}
	var always, all []string
	for _, o := range p.outputs {
		if all = append(all, o.cel()); !o.switched {
			always = append(always, o.cel())
		}
	}
	list := "[" + strings.Join(all, ", ") + "]"
	if len(always) < len(all) {
		list = lookup + " ? " + list + " : [" + strings.Join(always, ", ") + "]"
	}
	o := kubetest.Policy{Name: p.name, Namespace: p.namespace, Condition: condition}.Object()
	setField(o, []any{map[string]any{"expression": "generator.Apply(" + into + list + ")"}}, "spec", "generate")
	return o
}

func setField(o *kubetest.Object, value any, fields ...string) {
	if err := unstructured.SetNestedField(o.Object, value, fields...); err != nil {
		panic(err)
	}
}

func textField(object map[string]any, fields ...string) string {
	value, _, _ := unstructured.NestedString(object, fields...)
	return value
}
