package cel

import (
	"strconv"
	"strings"

	"github.com/google/cel-go/common/ast"
	policies "github.com/kyverno/api/api/policies.kyverno.io/v1alpha1"
	"go.yaml.in/yaml/v3"
)

// generation returns the skeleton of one entry of spec.generate. source is its template, if it has one.
func (p pruner) generation(g generation, source *policies.GenerationTemplate) generation {
	g.expression = p.skeleton(g.expression, asSteps)
	if g.template == nil || source.Interpolate != policies.InterpolationModeCEL || len(p.policy.unrepeatable) == 0 {
		return g
	}
	all, err := documents(source.Value)
	if err != nil {
		return g
	}
	var texts []string
	for _, document := range all {
		text, err := yaml.Marshal(p.pruneYAML(document, asObjects))
		if err != nil {
			return g
		}
		texts = append(texts, string(text))
	}
	skeleton := &policies.GenerationTemplate{Interpolate: source.Interpolate, Value: strings.Join(texts, "---\n")}
	if compiled, errs := p.env.planTemplate(skeleton); len(errs) == 0 {
		g.template = compiled
	}
	return g
}

func (p pruner) pruneYAML(value any, r role) any {
	if r == asWritten {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			value[key] = p.pruneYAML(member, r.field(key))
		}
	case []any:
		for i, element := range value {
			value[i] = p.pruneYAML(element, r)
		}
	case string:
		return p.pruneScalar(value, r)
	}
	return value
}

func (p pruner) pruneScalar(scalar string, r role) string {
	var found inputs
	expressions, whole := placeholders(scalar)
	for _, expression := range expressions {
		parsed, issues := p.env.Parse(expression)
		if issues.Err() != nil {
			return scalar
		}
		e := parsed.NativeRep().Expr()
		if whole && e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly() && e.AsSelect().Operand().AsIdent() == "variables" {
			return "(( variables[" + strconv.Quote(p.variable(e.AsSelect().FieldName(), r)) + "] ))"
		}
		found |= p.inputsOf(e, nil)
	}
	if r == asData && p.drops(found) {
		return NotRepeatable
	}
	return scalar
}
