package migrate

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
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/gaps"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// generation is the part of a ClusterPolicy's rule that says what it generates.
type generation struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	CloneList struct {
		Kinds []string `json:"kinds"`
	} `json:"cloneList"`
	ForEach []generation `json:"foreach"`
}

// legacyRules are the generate rules of the ClusterPolicies and Policies that exist. We cannot evaluate
// those, so whatever their text leaves possible counts as wanted.
type legacyRules map[api.PolicyRef][]generation

func readLegacyRules(ctx context.Context, s *snapshot.Snapshot) (legacyRules, error) {
	rules := legacyRules{}
	for _, resource := range []string{"clusterpolicies", "policies"} {
		kind, served := s.Catalog.ByResource(schema.GroupResource{Group: gaps.LegacyGroup, Resource: resource})
		if !served {
			continue
		}
		if _, err := kube.Each(ctx, s.Reader.Dynamic.Resource(kind.Preferred()), metav1.ListOptions{}, rules.add); err != nil {
			return nil, fmt.Errorf("finding out what the remaining %s generate: %w", resource, err)
		}
	}
	return rules, nil
}

func (l legacyRules) add(object *unstructured.Unstructured) error {
	var policy struct {
		Spec struct {
			Rules []struct {
				Generate generation `json:"generate"`
			} `json:"rules"`
		} `json:"spec"`
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &policy)
	for _, rule := range policy.Spec.Rules {
		ref := api.PolicyRef{Namespace: object.GetNamespace(), Name: object.GetName()}
		l[ref] = append(append(l[ref], rule.Generate), rule.Generate.ForEach...)
	}
	return err
}

// sharers names the policies that may generate the object.
func (l legacyRules) sharers(key cel.Key) (all []decide.Sharer) {
	for policy, rules := range l {
		if (policy.Namespace == "" || policy.Namespace == key.Namespace) && slices.ContainsFunc(rules, func(g generation) bool { return g.mayGenerate(key) }) {
			all = append(all, decide.Sharer{Policy: policy, Doubt: "is a ClusterPolicy or Policy, which gpol-reaper cannot evaluate"})
		}
	}
	return all
}

func (g generation) mayGenerate(key cel.Key) bool {
	if key.Namespace != "" && g.Namespace != "" && !fits(g.Namespace, key.Namespace) {
		return false
	}
	for _, kind := range g.CloneList.Kinds {
		if fits(kind[strings.LastIndex(kind, "/")+1:], key.Kind) {
			return true
		}
	}
	return fits(g.Kind, key.Kind) && fits(g.Name, key.Name)
}

var variables = regexp.MustCompile(`(?s)\{\{.*\}\}`)

// fits reports whether some value of its variables makes the template that text.
func fits(template, text string) bool {
	parts := variables.Split(template, 2)
	return template == text || (len(parts) == 2 && strings.HasPrefix(text, parts[0]) && strings.HasSuffix(text, parts[1]))
}
