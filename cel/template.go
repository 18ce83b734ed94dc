package cel

import (
	"errors"
	"io"
	"strings"

	policies "github.com/kyverno/api/api/policies.kyverno.io/v1alpha1"
	"github.com/kyverno/kyverno/pkg/cel/policies/gpol/template"
	"go.yaml.in/yaml/v3"
)

// documents decodes a template, with its placeholders as text and its aliases copied out.
func documents(source string) (all []any, err error) {
	for decoder := yaml.NewDecoder(strings.NewReader(source)); ; {
		var document any
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil:
			return nil, err
		case document != nil:
			all = append(all, document)
		}
	}
}

// placeholders returns the expressions in a scalar, and whether it is one placeholder and nothing else.
func placeholders(scalar string) (expressions []string, whole bool) {
	if !strings.Contains(scalar, "((") {
		return nil, false
	}
	// A string always marshals.
	quoted, _ := yaml.Marshal(scalar)
	expressions = template.ExtractExpressions(string(quoted))
	inner, opens := strings.CutPrefix(scalar, "((")
	inner, closes := strings.CutSuffix(inner, "))")
	return expressions, opens && closes && len(expressions) == 1 && strings.TrimSpace(inner) == expressions[0]
}

// templateReach tells the policy what a template generates. known has the shape of each placeholder.
func (c *compiler) templateReach(source *policies.GenerationTemplate, known shapes) {
	all, err := documents(source.Value)
	if err != nil {
		c.policy.generates(anyString(), anyShape())
	}
	for _, document := range all {
		object, _ := document.(map[string]any)
		metadata, _ := object["metadata"].(map[string]any)
		c.policy.generates(yamlShape(document, known).object, yamlShape(metadata["namespace"], known))
	}
}

func yamlShape(value any, known shapes) shape {
	out := anyShape()
	switch value := value.(type) {
	case map[string]any:
		fields := map[string]shape{}
		for _, key := range []string{"metadata", "name", "items"} {
			if field, present := value[key]; present {
				fields[key] = yamlShape(field, known)
			}
		}
		return mapShape(fields)
	case string:
		if expressions, whole := placeholders(value); whole {
			if placeholder, ok := known[expressions[0]]; ok {
				return placeholder
			}
		}
		out.text = interpolated(value, known)
	}
	return out
}

// interpolated returns what a scalar can be once its placeholders are filled in.
func interpolated(scalar string, known shapes) patterns {
	before, after, found := strings.Cut(scalar, "((")
	if !found {
		return exactly(scalar)
	}
	// Without parentheses, quotes or escapes in it, the placeholder surely ends at the first "))".
	expression, rest, _ := strings.Cut(after, "))")
	if placeholder, ok := known[strings.TrimSpace(expression)]; ok && !strings.ContainsAny(before+expression, `\()'"`) {
		return exactly(before).plus(placeholder.text).plus(interpolated(rest, known))
	}
	return patterns{{prefix: strings.TrimSuffix(before, `\`), suffix: scalar[strings.LastIndexAny(scalar, "()")+1:]}}
}
