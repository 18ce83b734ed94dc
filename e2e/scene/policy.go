package scene

import (
	"cmp"
	"fmt"
	"strings"
)

// Policy is a generating policy. Its zero value is synchronized, lists CREATE and
// UPDATE on Namespaces, and generates a ConfigMap named like the policy in each.
type Policy struct {
	Name string
	// Namespace makes it a NamespacedGeneratingPolicy.
	Namespace       string
	Group, Resource string
	// Operations are separated by commas.
	Operations string
	// Constraints are further fields of matchConstraints, in YAML's flow style.
	Constraints    string
	Conditions     []string
	Generate       string
	Unsynchronized bool
	// Cleanup is the value of the annotation gpol-reaper.io/cleanup.
	Cleanup string
	// Delay is the value of the annotation gpol-reaper.io/delay.
	Delay string
	// Drift is the value of the annotation gpol-reaper.io/drift.
	Drift string
	// Backfill is the value of the annotation gpol-reaper.io/backfill.
	Backfill         string
	GenerateExisting bool
	// NoAdmission switches evaluation.admission off.
	NoAdmission bool
}

// Object is a CEL literal for an object. name is an expression; fields are more map entries.
func Object(apiVersion, kind, name string, fields ...string) string {
	return fmt.Sprintf("{'apiVersion': dyn('%s'), 'kind': dyn('%s'), 'metadata': dyn({'name': %s})%s}",
		apiVersion, kind, name, strings.Join(append([]string{""}, fields...), ", "))
}

// Claim is a CEL literal for the PersistentVolumeClaim "data".
var Claim = Object("v1", "PersistentVolumeClaim", "'data'",
	"'spec': dyn({'accessModes': dyn(['ReadWriteOnce']), 'resources': dyn({'requests': {'storage': '1Mi'}})})")

// Binding is a CEL literal for a RoleBinding of a user to a ClusterRole. All three are expressions.
func Binding(name, user, role string) string {
	return Object("rbac.authorization.k8s.io/v1", "RoleBinding", name,
		"'roleRef': dyn({'kind': dyn('ClusterRole'), 'name': dyn("+role+")})", "'subjects': dyn([{'kind': dyn('User'), 'name': dyn("+user+")}])")
}

// ConfigMaps is a CEL list of ConfigMaps. The names are expressions.
func ConfigMaps(names ...string) string {
	objects := make([]string, len(names))
	for i, name := range names {
		objects[i] = Object("v1", "ConfigMap", name)
	}
	return "[" + strings.Join(objects, ", ") + "]"
}

// YAML returns the manifest.
func (p Policy) YAML() string {
	kind, metadata := "GeneratingPolicy", "name: "+p.Name
	generate := "generator.Apply(object.metadata.name, " + ConfigMaps("'"+p.Name+"'") + ")"
	if p.Resource != "" {
		// Several triggers share a namespace, so each gets an object of its own.
		generate = "generator.Apply(object.metadata.namespace, " + ConfigMaps("'"+p.Name+"-' + object.metadata.name") + ")"
	}
	if p.Namespace != "" {
		kind, metadata = "NamespacedGeneratingPolicy", metadata+", namespace: "+p.Namespace
		generate = strings.Replace(generate, "object.metadata.namespace, ", "", 1)
	}
	var annotations []string
	for _, a := range [][2]string{{"cleanup", p.Cleanup}, {"delay", p.Delay}, {"drift", p.Drift}, {"backfill", p.Backfill}} {
		if a[1] != "" {
			annotations = append(annotations, fmt.Sprintf("gpol-reaper.io/%s: %q", a[0], a[1]))
		}
	}
	metadata += ", annotations: {" + strings.Join(annotations, ", ") + "}"
	evaluation := fmt.Sprintf("synchronize: {enabled: %t}", !p.Unsynchronized)
	if p.GenerateExisting {
		evaluation += ", generateExisting: {enabled: true}"
	}
	if p.NoAdmission {
		evaluation += ", admission: {enabled: false}"
	}
	conditions := make([]string, len(p.Conditions))
	for i, expression := range p.Conditions {
		conditions[i] = fmt.Sprintf("{name: condition-%d, expression: %q}", i, expression)
	}
	// A timeout gets the policy a webhook of its own. In a shared one, Kyverno 1.18
	// applies one policy's selectors to all, and tests would hide each other's triggers.
	return fmt.Sprintf(`apiVersion: policies.kyverno.io/v1
kind: %s
metadata: {%s}
spec:
  webhookConfiguration: {timeoutSeconds: 10}
  evaluation: {%s}
  matchConstraints: {resourceRules: [{apiGroups: [%q], apiVersions: [v1], operations: [%s], resources: [%q]}], %s}
  matchConditions: [%s]
  generate: [{expression: %q}]
`, kind, metadata, evaluation, p.Group, cmp.Or(p.Operations, "CREATE, UPDATE"), cmp.Or(p.Resource, "namespaces"),
		p.Constraints, strings.Join(conditions, ", "), cmp.Or(p.Generate, generate))
}
