package server

import (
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
	owner    ownedBy
	// random has a value that differs each time it is rendered.
	random bool
}

// ownedBy says where an output's owner comes from. A binding's role always comes from the trigger's label.
type ownedBy int

const (
	unowned ownedBy = iota
	ownedByLabel
	ownedByLookup
)

func (o output) of(trigger string) objectName {
	namespace, name := path.Split(trigger)
	if !strings.HasSuffix(o.name, "-") {
		name = ""
	}
	return objectName{o.kind, namespace + o.name + name}
}

// modelPolicy is triggered by the ServiceAccounts that have its name as a label with the value "on".
type modelPolicy struct {
	name, namespace string
	// byKey has a condition that fails without the label, and switched one that also needs the lookup.
	byKey, switched bool
	unsynchronized  bool
	outputs         []output
}

var modelPolicies = []modelPolicy{
	{name: "team", outputs: []output{
		{kind: kindBinding, name: "team-", owner: ownedByLabel}, {kind: kindConfigMap, name: "team-", owner: ownedByLabel},
		{kind: kindConfigMap, name: "extra-", switched: true}, {kind: kindBinding, name: "extra-", owner: ownedByLabel, switched: true},
	}},
	{name: "clone", outputs: []output{{kind: kindSecret, name: "password"}}},
	{name: "volume", outputs: []output{{kind: kindClaim, name: "data-"}, {kind: kindConfigMap, name: "mounts"}}},
	{name: "oncall", switched: true, outputs: []output{{kind: kindBinding, name: "oncall-", owner: ownedByLookup}, {kind: kindBinding, name: "pager", owner: ownedByLookup}}},
	{name: "keyed", byKey: true, outputs: []output{{kind: kindBinding, name: "keyed-", owner: ownedByLabel}, {kind: kindClaim, name: "scratch"}}},
	{name: "local", namespace: "a", outputs: []output{{kind: kindBinding, name: "local-", owner: ownedByLabel}, {kind: kindConfigMap, name: "local-", owner: ownedByLookup}}},
	{name: "token", outputs: []output{{kind: kindConfigMap, name: "token-", random: true}, {kind: kindBinding, name: "token-", owner: ownedByLookup}}},
	{name: "once", unsynchronized: true, outputs: []output{{kind: kindConfigMap, name: "once-", owner: ownedByLookup}, {kind: kindBinding, name: "once-", owner: ownedByLabel}}},
}

func (p modelPolicy) String() string { return path.Join(p.namespace, p.name) }

func (p modelPolicy) covers(trigger string) bool {
	return p.namespace == "" || p.namespace == path.Dir(trigger)
}

// evaluate returns what the policy generates, which is nothing without a match, and whether its condition fails.
func (p modelPolicy) evaluate(trigger string, labels map[string]string, read lookedUp) (outputs []output, fails bool) {
	value, labelled := labels[p.name]
	for _, o := range p.outputs {
		if p.covers(trigger) && value == "on" && (!read.switchedOff || (!p.switched && !o.switched)) {
			outputs = append(outputs, o)
		}
	}
	return outputs, p.byKey && !labelled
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
	setField(o, !p.unsynchronized, "spec", "evaluation", "synchronize", "enabled")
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
