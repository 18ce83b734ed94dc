package kubetest

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Plain returns an object that has only a key and labels, given as "key=value".
func Plain(kind, key string, labels ...string) *Object {
	o := Parse("{kind: %s, metadata: {name: %q}}", kind, path.Base(key))
	o.SetNamespace(strings.TrimSuffix(strings.TrimSuffix(key, o.GetName()), "/"))
	label(o, labels)
	return o
}

// Downstream returns a ConfigMap as Kyverno leaves it, for a trigger that has been stored.
func Downstream(key, policy string, trigger *Object) *Object {
	const prefix = "generate.kyverno.io/"
	kind := trigger.GroupVersionKind()
	o := Plain("ConfigMap", key, "app.kubernetes.io/managed-by=kyverno", prefix+"policy-name="+policy,
		prefix+"trigger-group="+kind.Group, prefix+"trigger-version="+kind.Version, prefix+"trigger-kind="+kind.Kind,
		prefix+"trigger-namespace="+trigger.GetNamespace(), prefix+"trigger-name="+trigger.GetName(), prefix+"trigger-uid="+string(trigger.GetUID()))
	var owned []string
	for key := range o.GetLabels() {
		owned = append(owned, fmt.Sprintf(`"f:%s":{}`, key))
	}
	o.SetManagedFields([]metav1.ManagedFieldsEntry{{
		Manager: "background-controller", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:labels":{` + strings.Join(owned, ",") + `}}}`),
	}})
	return o
}

// Policy is a synchronized policy. Its zero value is triggered by the ServiceAccounts that have its
// name as a label with the value "on", and generates the ConfigMap "<policy>-<trigger>" beside each.
type Policy struct {
	// Namespace makes it a NamespacedGeneratingPolicy.
	Name, Namespace string
	// Resource is the triggers', of the core group.
	Resource string
	// Constraints are further fields of matchConstraints, and Annotations are entries, in YAML's flow style.
	Constraints, Annotations string
	// Condition is the one matchCondition, and Names has the CEL for each ConfigMap's name, separated by "; ".
	Condition, Names string
	// Into is the CEL for their namespace, and Data that for their data.
	Into, Data string
	// Kind replaces ConfigMap with another of the core group, and Operations replaces "CREATE, UPDATE".
	Kind, Operations string
	// Evaluation has further fields of spec.evaluation.
	Evaluation string
}

// Object returns the manifest.
func (p Policy) Object() *Object {
	kind, into := "GeneratingPolicy", cmp.Or(p.Into, "object.metadata.namespace")+", "
	if p.Namespace != "" {
		kind, into = "NamespacedGeneratingPolicy", ""
	}
	var objects []string
	for name := range strings.SplitSeq(cmp.Or(p.Names, "'"+p.Name+"-' + object.metadata.name"), "; ") {
		objects = append(objects, fmt.Sprintf("{'apiVersion': dyn('v1'), 'kind': dyn('%s'), 'metadata': dyn({'name': %s}), 'data': dyn(%s)}", cmp.Or(p.Kind, "ConfigMap"), name, cmp.Or(p.Data, "{}")))
	}
	o := Parse(`
kind: %s
metadata: {name: %q, annotations: {%s}}
spec:
  evaluation: {synchronize: {enabled: true}, %s}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [%s], resources: [%s]}], %s}
  matchConditions: [{name: condition, expression: %q}]
  generate: [{expression: %q}]`,
		kind, p.Name, p.Annotations, p.Evaluation, cmp.Or(p.Operations, "CREATE, UPDATE"), cmp.Or(p.Resource, "serviceaccounts"), p.Constraints, cmp.Or(p.Condition, On(p.Name)),
		"generator.Apply("+into+"["+strings.Join(objects, ", ")+"])")
	o.SetNamespace(p.Namespace)
	return o
}

// On is the CEL for a trigger whose label has the value "on".
func On(label string) string {
	return fmt.Sprintf("object.metadata.?labels[?'%s'].orValue('') == 'on'", label)
}
