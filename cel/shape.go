package cel

import (
	"maps"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// shape is what the text proves about a value, for each thing that the value could be.
type shape struct {
	// path is set if it is exactly that part of an input, such as request.namespace.
	path string
	// text is a string's value, and name that of a map's key "name".
	text, name patterns
	// object is the names that a map generates, and elements those that a list of maps does.
	object, elements patterns
}

func anyShape() shape {
	return shape{text: anyString(), name: anyString(), object: anyString(), elements: anyString()}
}

func (a shape) or(b shape) shape {
	if a.path != b.path {
		a.path = ""
	}
	return shape{a.path, a.text.or(b.text), a.name.or(b.name), a.object.or(b.object), a.elements.or(b.elements)}
}

// mapShape is the shape of a map that has exactly these keys.
func mapShape(fields map[string]shape) shape {
	out := anyShape()
	out.name, out.object = fields["name"].text, fields["metadata"].name.or(fields["items"].elements)
	return out
}

// shapes are the names that a comprehension or cel.bind introduces.
type shapes map[string]shape

func (s shapes) with(name string, bound shape) shapes {
	inner := shapes{}
	maps.Copy(inner, s)
	inner[name] = bound
	return inner
}

// shapeOf also tells the policy of each generator.Apply in e.
func (c *compiler) shapeOf(e ast.Expr, s shapes) shape {
	out := anyShape()
	if operand, key, _ := access(e); key != "" {
		parent := c.shapeOf(operand, s)
		if variable, defined := c.shapes[key]; defined && parent.path == "variables" {
			return variable
		}
		if parent.path != "" && !strings.Contains(key, ".") {
			out.path = parent.path + "." + key
		}
		if mark, found := marks[out.path]; found {
			out.text = exactly(mark)
		}
		return out
	}
	switch e.Kind() {
	case ast.LiteralKind:
		if text, ok := e.AsLiteral().(types.String); ok {
			out.text = exactly(string(text))
		}
	case ast.IdentKind:
		if bound, ok := s[e.AsIdent()]; ok {
			return bound
		}
		out.path = e.AsIdent()
	case ast.ListKind:
		out.elements = nil
		for _, element := range e.AsList().Elements() {
			out.elements = out.elements.or(c.shapeOf(element, s).object)
		}
	case ast.MapKind:
		fields, plain := map[string]shape{}, true
		for _, entry := range e.AsMap().Entries() {
			pair := entry.AsMapEntry()
			c.shapeOf(pair.Key(), s)
			key := constant(pair.Key())
			_, twice := fields[key]
			fields[key], plain = c.shapeOf(pair.Value(), s), plain && key != "" && !twice
		}
		if plain {
			return mapShape(fields)
		}
	case ast.StructKind:
		for _, f := range e.AsStruct().Fields() {
			c.shapeOf(f.AsStructField().Value(), s)
		}
	case ast.ComprehensionKind:
		return c.loopShape(e.AsComprehension(), s)
	case ast.CallKind:
		return c.callShape(e.AsCall(), s)
	}
	return out
}

func isEmptyList(e ast.Expr) bool { return e.Kind() == ast.ListKind && e.AsList().Size() == 0 }

// isBind reports whether the loop is cel.bind, which only gives a name to its first value.
func isBind(loop ast.ComprehensionExpr) bool { return isEmptyList(loop.IterRange()) }

// collects reports whether the loop only appends to a list that its body cannot name, as map and filter do.
func collects(loop ast.ComprehensionExpr) bool {
	return isEmptyList(loop.AccuInit()) && strings.HasPrefix(loop.AccuVar(), "@") && loop.Result().AsIdent() == loop.AccuVar()
}

func isApply(call ast.CallExpr) bool {
	return call.IsMemberFunction() && strings.EqualFold(call.FunctionName(), "apply")
}

func (c *compiler) loopShape(loop ast.ComprehensionExpr, s shapes) shape {
	element, accumulator := anyShape(), c.shapeOf(loop.AccuInit(), s)
	if over := c.shapeOf(loop.IterRange(), s); !loop.HasIterVar2() {
		element.object = over.elements
	}
	if !isBind(loop) && !collects(loop) {
		accumulator = anyShape()
	}
	body := s.with(loop.AccuVar(), accumulator).with(loop.IterVar(), element).with(loop.IterVar2(), element)
	c.shapeOf(loop.LoopCondition(), body)
	return c.shapeOf(loop.Result(), s.with(loop.AccuVar(), accumulator.or(c.shapeOf(loop.LoopStep(), body))))
}

func (c *compiler) callShape(call ast.CallExpr, s shapes) shape {
	out, target := anyShape(), anyShape()
	if call.IsMemberFunction() {
		target = c.shapeOf(call.Target(), s)
	}
	var args []shape
	for _, arg := range call.Args() {
		args = append(args, c.shapeOf(arg, s))
	}
	switch name := call.FunctionName(); {
	case isApply(call):
		c.policy.generates(args[len(args)-1].elements, args[0])
	case name == "dyn":
		return args[0]
	case name == "string" && len(args) == 1:
		out.path, out.text = args[0].path, args[0].text
	case name == operators.Conditional:
		return args[1].or(args[2])
	case name == operators.Add:
		out.text, out.elements = args[0].text.plus(args[1].text), args[0].elements.or(args[1].elements)
	case target.path == "resource" && strings.EqualFold(name, "get"):
		// A subresource may answer with another object.
		if !strings.Contains(constant(call.Args()[1]), "/") {
			out.object = args[len(args)-1].text
		}
	}
	return out
}
