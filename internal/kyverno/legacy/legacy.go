// Package legacy reads ClusterPolicies and Policies. We cannot evaluate those, so it goes by their text.
package legacy

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// Policy has the rules of a ClusterPolicy or Policy.
type Policy struct {
	Rules []rule `json:"rules"`
}

type rule struct {
	Match    map[string]any `json:"match"`
	Context  []any          `json:"context"`
	Generate generation     `json:"generate"`
}

type generation struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	CloneList struct {
		Kinds []string `json:"kinds"`
	} `json:"cloneList"`
	ForEach []generation `json:"foreach"`
	Context []any        `json:"context"`
}

// generates is false for the empty stanza that older versions of Kyverno store in every rule.
func (r rule) generates() bool {
	return r.Generate.Kind != "" || len(r.Generate.CloneList.Kinds) > 0 || len(r.Generate.ForEach) > 0
}

// OtherRules counts the rules that generate nothing.
func (p Policy) OtherRules() int {
	return len(slices.DeleteFunc(slices.Clone(p.Rules), rule.generates))
}

// Generates reports whether it has a generate rule.
func (p Policy) Generates() bool { return slices.ContainsFunc(p.Rules, rule.generates) }

// ReadsSecrets reports whether a rule may copy a Secret's value into another kind.
func (p Policy) ReadsSecrets() bool {
	return slices.ContainsFunc(p.Rules, func(r rule) bool {
		sources := fmt.Sprint(r.Match, r.Context)
		for _, each := range r.Generate.ForEach {
			sources += fmt.Sprint(each.Context)
		}
		return r.generates() && strings.Contains(strings.ToLower(sources), "secret")
	})
}

// Policies are those that exist.
type Policies map[api.PolicyRef]Policy

// Group is their API group.
const Group = "kyverno.io"

// Resources returns those of the two kinds that the cluster serves.
func Resources(catalog *kube.Catalog) (served []schema.GroupVersionResource) {
	for _, resource := range []string{"clusterpolicies", "policies"} {
		if kind, ok := catalog.ByResource(schema.GroupResource{Group: Group, Resource: resource}); ok {
			served = append(served, kind.Preferred())
		}
	}
	return served
}

// List reads them all.
func List(ctx context.Context, reader *kube.Reader, catalog *kube.Catalog) (Policies, error) {
	all := Policies{}
	for _, resource := range Resources(catalog) {
		if _, err := kube.Each(ctx, reader.Dynamic.Resource(resource), metav1.ListOptions{}, all.add); err != nil {
			return nil, fmt.Errorf("finding out what the remaining %s generate: %w", resource.Resource, err)
		}
	}
	return all, nil
}

// Ref names one.
func Ref(object metav1.Object) api.PolicyRef {
	return api.PolicyRef{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// Parse reads the rules of one.
func Parse(object *unstructured.Unstructured) (Policy, error) {
	var whole struct {
		Spec Policy `json:"spec"`
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &whole)
	return whole.Spec, err
}

func (all Policies) add(object *unstructured.Unstructured) (err error) {
	all[Ref(object)], err = Parse(object)
	return err
}

// Generating names those that have a generate rule, in order.
func (all Policies) Generating() (names []string) {
	for ref, p := range all {
		if p.Generates() {
			names = append(names, ref.String())
		}
	}
	slices.Sort(names)
	return names
}

// MayGenerateKind reports whether its text leaves it possible that it generates objects of a kind.
func (p Policy) MayGenerateKind(kind string) bool {
	may := func(g generation) bool { return fits(g.Kind, kind) || g.clones(kind) }
	return slices.ContainsFunc(p.Rules, func(r rule) bool { return may(r.Generate) || slices.ContainsFunc(r.Generate.ForEach, may) })
}

// Sharers names the policies whose text leaves it possible that they generate the object.
func (all Policies) Sharers(key cel.Key) (found []decide.Sharer) {
	may := func(g generation) bool { return g.mayGenerate(key) }
	for ref, p := range all {
		if (ref.Namespace == "" || ref.Namespace == key.Namespace) &&
			slices.ContainsFunc(p.Rules, func(r rule) bool { return may(r.Generate) || slices.ContainsFunc(r.Generate.ForEach, may) }) {
			found = append(found, decide.Sharer{Policy: ref, Doubt: "is a ClusterPolicy or Policy, which gpol-reaper cannot evaluate"})
		}
	}
	return found
}

func (g generation) mayGenerate(key cel.Key) bool {
	if key.Namespace != "" && g.Namespace != "" && !fits(g.Namespace, key.Namespace) {
		return false
	}
	return g.clones(key.Kind) || (fits(g.Kind, key.Kind) && fits(g.Name, key.Name))
}

func (g generation) clones(kind string) bool {
	return slices.ContainsFunc(g.CloneList.Kinds, func(listed string) bool { return fits(listed[strings.LastIndex(listed, "/")+1:], kind) })
}

var variables = regexp.MustCompile(`(?s)\{\{.*\}\}`)

// fits reports whether some value of its variables makes the template that text.
func fits(template, text string) bool {
	parts := variables.Split(template, 2)
	return template == text || (len(parts) == 2 && strings.HasPrefix(text, parts[0]) && strings.HasSuffix(text, parts[1]))
}
