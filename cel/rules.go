package cel

import (
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"
)

type rule = admissionregistrationv1.NamedRuleWithOperations

var (
	rulesClause      = &Clause{Field: "spec.matchConstraints.resourceRules"}
	exclusionsClause = &Clause{Field: "spec.matchConstraints.excludeResourceRules"}
	namespaces       = schema.GroupResource{Resource: "namespaces"}
)

type selector struct {
	labels.Selector
	clause Clause
}

func (c *compiler) constraints(m *admissionregistrationv1.MatchResources) {
	if m == nil || len(m.ResourceRules) == 0 {
		c.fail(rulesClause.Field, "needs at least one rule")
		return
	}
	p := c.policy
	p.include, p.exclude = m.ResourceRules, m.ExcludeResourceRules
	p.objectSelector = c.selector("spec.matchConstraints.objectSelector", m.ObjectSelector, &p.objectReads)
	p.namespaceSelector = c.selector("spec.matchConstraints.namespaceSelector", m.NamespaceSelector, &p.namespaceReads)
}

func (c *compiler) selector(field string, source *metav1.LabelSelector, read *reads) *selector {
	if source == nil {
		return nil
	}
	parsed, err := metav1.LabelSelectorAsSelector(source)
	if err != nil {
		c.fail(field, "%v", err)
		return nil
	}
	if parsed.Empty() {
		return nil
	}
	requirements, _ := parsed.Requirements()
	for _, r := range requirements {
		read.add([]string{"metadata", "labels", r.Key()})
	}
	return &selector{parsed, Clause{Field: field, Expression: parsed.String()}}
}

func (s *selector) judge(set labels.Labels) Verdict {
	return decided(s.Matches(set), &s.clause, "selects it", "does not select it")
}

// labelView reads labels in place. GetLabels would copy them for every policy.
type labelView map[string]any

func (t Trigger) labels() labelView {
	metadata, _ := t.Object.Object["metadata"].(map[string]any)
	set, _ := metadata["labels"].(map[string]any)
	return set
}

func (v labelView) Lookup(key string) (string, bool) {
	value, present := v[key]
	text, _ := value.(string)
	return text, present
}

func (v labelView) Has(key string) bool {
	_, present := v[key]
	return present
}

func (v labelView) Get(key string) string {
	text, _ := v.Lookup(key)
	return text
}

func has[T ~string](list []T, value T) bool {
	return slices.Contains(list, value) || slices.Contains(list, "*")
}

// subresources yields what r names of a resource: "" for the object itself, "*" for all.
func subresources(r *rule, resource schema.GroupResource) func(yield func(string) bool) {
	return func(yield func(string) bool) {
		if !has(r.APIGroups, resource.Group) {
			return
		}
		for _, name := range r.Resources {
			if base, sub, _ := strings.Cut(name, "/"); (base == "*" || base == resource.Resource) && !yield(sub) {
				return
			}
		}
	}
}

// readable reports whether a request on the subresource carries the stored object.
func readable(subresource string) bool {
	return subresource == "" || subresource == "*" || subresource == "status"
}

// Covers reports whether a rule names the resource in a form that can be read
// back. An empty version stands for any.
func (p *Policy) Covers(resource schema.GroupVersionResource) bool {
	for i := range p.include {
		r := &p.include[i]
		for sub := range subresources(r, resource.GroupResource()) {
			if readable(sub) && (resource.Version == "" || has(r.APIVersions, resource.Version)) {
				return true
			}
		}
	}
	return false
}

// GeneratesOn reports whether the policy generates on an operation. The rules for
// the resource decide, or all rules if none names it.
func (p *Policy) GeneratesOn(operation admissionregistrationv1.OperationType, resource schema.GroupResource) bool {
	var named, here, anywhere bool
	for i := range p.include {
		r := &p.include[i]
		// For Kyverno, "*" takes downstreams away on DELETE; only the word itself generates.
		listed := slices.Contains(r.Operations, operation) ||
			(has(r.Operations, operation) && (operation == admissionregistrationv1.Create || operation == admissionregistrationv1.Update))
		anywhere = anywhere || listed
		for range subresources(r, resource) {
			named, here = true, here || listed
		}
	}
	return here || (!named && anywhere)
}

// judgeRules asks whether some request on the object would get past the rules
// and the exclusions. An exclusion for only some operations therefore excludes
// nothing: Kyverno still generates on the others.
func (p *Policy) judgeRules(t Trigger) Verdict {
	name, namespace := t.Object.GetName(), t.namespaceName()
	if p.Namespace != "" && namespace != p.Namespace {
		return Verdict{Result: NoMatch, Detail: "it is outside the policy's namespace"}
	}
	verdict := decided(false, rulesClause, "", "does not cover it")
	for i := range p.include {
		r := &p.include[i]
		if len(r.ResourceNames) > 0 && !slices.Contains(r.ResourceNames, name) || !inScope(r, t) {
			continue
		}
		for sub := range subresources(r, t.Resource.GroupResource()) {
			switch {
			case t.Background && (!has(r.Operations, admissionregistrationv1.Create) || (sub != "" && sub != "*")):
			case !readable(sub) || !has(r.APIVersions, t.Resource.Version):
				verdict = unknown(Unreadable, rulesClause, "names it through a subresource or a version that cannot be read back")
			case !p.excluded(r, t, strings.TrimPrefix(sub, "*")):
				return decided(true, rulesClause, "covers it", "")
			case verdict.Result == NoMatch:
				verdict = decided(false, exclusionsClause, "", "excludes it")
			}
		}
	}
	return verdict
}

func inScope(r *rule, t Trigger) bool {
	if r.Scope == nil || *r.Scope == admissionregistrationv1.AllScopes {
		return true
	}
	return (*r.Scope == admissionregistrationv1.NamespacedScope) == (t.Object.GetNamespace() != "")
}

func (p *Policy) excluded(r *rule, t Trigger, subresource string) bool {
	if len(p.exclude) == 0 {
		return false
	}
	name := t.Object.GetName()
	for _, listed := range r.Operations {
		if t.Background {
			listed = admissionregistrationv1.Create
		}
		operations := []admission.Operation{admission.Operation(listed)}
		if listed == admissionregistrationv1.OperationAll {
			operations = []admission.Operation{admission.Create, admission.Update}
		}
		for _, operation := range operations {
			request := admission.NewAttributesRecord(nil, nil, t.Object.GroupVersionKind(), t.Object.GetNamespace(), name,
				t.Resource, subresource, operation, nil, false, nil)
			excludes := func(e rule) bool {
				matcher := rules.Matcher{Rule: e.RuleWithOperations, Attr: request}
				return matcher.Matches() && (len(e.ResourceNames) == 0 || slices.Contains(e.ResourceNames, name))
			}
			if !slices.ContainsFunc(p.exclude, excludes) {
				return false
			}
		}
	}
	return len(r.Operations) > 0
}

func (t Trigger) isNamespace() bool { return t.Resource.GroupResource() == namespaces }

// namespaceName is request.namespace, which for a Namespace is its own name.
func (t Trigger) namespaceName() string {
	if t.isNamespace() {
		return t.Object.GetName()
	}
	return t.Object.GetNamespace()
}
