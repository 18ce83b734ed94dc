package cel

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func anything() []Output { return []Output{{}} }

func union(a, b []Output) []Output {
	a = slices.Clone(a)
	for _, output := range b {
		if !slices.Contains(a, output) {
			a = append(a, output)
		}
	}
	return a
}

func (c *compiler) addOutputs(outputs []Output) { c.policy.outputs = union(c.policy.outputs, outputs) }

// objectsIn returns the objects that e can be, or be a list of.
func (c *compiler) objectsIn(e ast.Expr, s scope) []Output {
	e = withoutDyn(e)
	if operand, key, index := access(e); operand != nil {
		switch {
		case s.global(operand) == "variables":
			return c.defined[key]
		case key == "items" || index != nil:
			return c.objectsIn(operand, s)
		}
		return anything()
	}
	switch e.Kind() {
	case ast.IdentKind:
		if bound, ok := s[e.AsIdent()]; ok {
			return bound.holds
		}
	case ast.ListKind:
		return c.objectsInAll(e.AsList().Elements(), s)
	case ast.MapKind:
		if items := entry(e, "items"); items != nil {
			return c.objectsIn(items, s)
		}
		return literalOutput(constant(entry(e, "apiVersion")), constant(entry(e, "kind")), constant(entry(entry(e, "metadata"), "name")))
	case ast.ComprehensionKind:
		loop := e.AsComprehension()
		body, after := c.enter(loop, s)
		return union(c.objectsIn(loop.LoopStep(), body), c.objectsIn(loop.Result(), after))
	case ast.CallKind:
		call := e.AsCall()
		if lookup, ok := lookupIn(call); ok {
			return []Output{{Group: lookup.Resource.Group, Resource: lookup.Resource.Resource}}
		}
		switch call.FunctionName() {
		case operators.Conditional:
			return c.objectsInAll(call.Args()[1:], s)
		case operators.Add, orValueFunction:
			return c.objectsInAll(call.Args(), s)
		case "flatten", "slice", "distinct", "reverse":
			return c.objectsIn(call.Target(), s)
		}
	}
	return anything()
}

func (c *compiler) objectsInAll(expressions []ast.Expr, s scope) []Output {
	var outputs []Output
	for _, e := range expressions {
		outputs = union(outputs, c.objectsIn(e, s))
	}
	return outputs
}

// entry returns the value under a key of a map literal, or nil.
func entry(e ast.Expr, key string) ast.Expr {
	if e == nil || withoutDyn(e).Kind() != ast.MapKind {
		return nil
	}
	for _, candidate := range withoutDyn(e).AsMap().Entries() {
		if constant(candidate.AsMapEntry().Key()) == key {
			return candidate.AsMapEntry().Value()
		}
	}
	return nil
}

func literalOutput(apiVersion, kind, name string) []Output {
	if apiVersion == "" || kind == "" {
		return anything()
	}
	return []Output{{Group: schema.FromAPIVersionAndKind(apiVersion, kind).Group, Kind: kind, Name: name}}
}

func templateOutputs(template string) []Output {
	fixed := func(value string) string {
		if strings.Contains(value, "((") {
			return ""
		}
		return value
	}
	var outputs []Output
	for decoder := yaml.NewDecoder(strings.NewReader(template)); ; {
		var document *struct {
			APIVersion string `yaml:"apiVersion"`
			Kind       string
			Metadata   struct{ Name string }
			Items      yaml.Node
		}
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return outputs
		case err != nil, document != nil && !document.Items.IsZero():
			return union(outputs, anything())
		case document != nil:
			outputs = union(outputs, literalOutput(fixed(document.APIVersion), fixed(document.Kind), fixed(document.Metadata.Name)))
		}
	}
}
