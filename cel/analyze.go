package cel

import (
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// facts is what the text of one expression shows.
type facts struct {
	loops, looksUp bool
	// untyped is set where we lose a type that Kyverno knows.
	untyped bool
	// ownReads are the nodes that read a key of the trigger or its namespace.
	ownReads map[int64]bool
	// holds are the objects that the expression can evaluate to.
	holds  []Output
	shape  shape
	inputs inputs
}

// binding is a name that a comprehension or cel.bind introduces.
type binding struct {
	own   bool
	holds []Output
}

type scope map[string]binding

func (s scope) with(name string, b binding) scope {
	inner := scope{}
	maps.Copy(inner, s)
	inner[name] = b
	return inner
}

// global returns the name of the environment's variable that e is, or "".
func (s scope) global(e ast.Expr) string {
	if e.Kind() != ast.IdentKind {
		return ""
	}
	if _, shadowed := s[e.AsIdent()]; shadowed {
		return ""
	}
	return strings.TrimPrefix(e.AsIdent(), ".")
}

type analysis struct {
	*compiler
	field string
	facts
}

// analyze also adds what the expression reads, looks up and generates to the policy.
func (c *compiler) analyze(field string, e ast.Expr) facts {
	a := &analysis{compiler: c, field: field, facts: facts{ownReads: map[int64]bool{}}}
	a.walk(e, nil)
	a.holds, a.shape, a.inputs = c.objectsIn(e, nil), c.shapeOf(e, nil), c.inputsOf(e, nil)
	c.policy.loops = c.policy.loops || a.loops
	return a.facts
}

// access splits e into an operand and the key that is read from it. The key is
// "" if it is no constant string, and then index is the expression for it.
func access(e ast.Expr) (operand ast.Expr, key string, index ast.Expr) {
	switch e.Kind() {
	case ast.SelectKind:
		return e.AsSelect().Operand(), e.AsSelect().FieldName(), nil
	case ast.CallKind:
		switch call := e.AsCall(); call.FunctionName() {
		case operators.Index, operators.OptIndex, operators.OptSelect:
			if key = constant(call.Args()[1]); key != "" {
				return call.Args()[0], key, nil
			}
			return call.Args()[0], "", call.Args()[1]
		}
	}
	return nil, "", nil
}

// chain splits e into its root and the constant keys that follow it.
func chain(e ast.Expr) (root ast.Expr, path []string) {
	operand, key, _ := access(e)
	if key == "" {
		return e, nil
	}
	root, path = chain(operand)
	return root, append(path, key)
}

func withoutDyn(e ast.Expr) ast.Expr {
	for e.Kind() == ast.CallKind && e.AsCall().FunctionName() == "dyn" {
		e = e.AsCall().Args()[0]
	}
	return e
}

func constant(e ast.Expr) string {
	if e == nil {
		return ""
	}
	s, _ := withoutDyn(e).AsLiteral().(types.String)
	return string(s)
}

// own reports whether e is a part of the trigger or of its namespace.
func (s scope) own(e ast.Expr) bool {
	e = withoutDyn(e)
	if operand, key, index := access(e); operand != nil {
		plainIndex := index == nil || index.Kind() == ast.LiteralKind || index.Kind() == ast.IdentKind || s.own(index)
		return plainIndex && (s.own(operand) || (key == "object" && s.global(operand) == "request"))
	}
	if e.Kind() == ast.CallKind && e.AsCall().FunctionName() == orValueFunction {
		args := e.AsCall().Args()
		return s.own(args[0]) && withoutDyn(args[1]).Kind() == ast.MapKind
	}
	name := s.global(e)
	return name == "object" || name == "namespaceObject" || (e.Kind() == ast.IdentKind && s[e.AsIdent()].own)
}

func (a *analysis) walk(e ast.Expr, s scope) {
	root, path := chain(e)
	for link := e; ; {
		operand, key, _ := access(link)
		if operand != nil && s.own(link) {
			a.ownReads[link.ID()] = true
		}
		if key == "" {
			break
		}
		link = operand
	}
	switch root.Kind() {
	case ast.IdentKind:
		a.read(s.global(root), path)
	case ast.CallKind:
		a.call(root.AsCall(), s)
	case ast.ListKind:
		for _, element := range root.AsList().Elements() {
			a.walk(element, s)
		}
	case ast.MapKind:
		for _, entry := range root.AsMap().Entries() {
			a.walk(entry.AsMapEntry().Key(), s)
			a.walk(entry.AsMapEntry().Value(), s)
		}
	case ast.StructKind:
		for _, f := range root.AsStruct().Fields() {
			a.walk(f.AsStructField().Value(), s)
		}
	case ast.ComprehensionKind:
		a.loops = true
		loop := root.AsComprehension()
		a.walk(loop.IterRange(), s)
		a.walk(loop.AccuInit(), s)
		body, after := a.enter(loop, s)
		a.walk(loop.LoopCondition(), body)
		a.walk(loop.LoopStep(), body)
		a.walk(loop.Result(), after)
	}
}

// enter returns the scopes of a comprehension's body and of its result.
func (c *compiler) enter(loop ast.ComprehensionExpr, s scope) (body, after scope) {
	bind := func(e ast.Expr) binding { return binding{s.own(e), c.objectsIn(e, s)} }
	after = s.with(loop.AccuVar(), bind(loop.AccuInit()))
	element := bind(loop.IterRange())
	return after.with(loop.IterVar(), element).with(loop.IterVar2(), element), after
}

func (a *analysis) read(variable string, path []string) {
	if slices.Contains(unrepeatableVariables, variable) {
		a.noteUnrepeatable(strings.TrimPrefix(variable, "@"))
	}
	switch variable {
	case "object":
		a.policy.objectReads.add(path)
	case "namespaceObject":
		a.policy.namespaceReads.add(path)
	case "request":
		if len(path) == 0 || path[0] == "object" {
			a.policy.objectReads.add(path[min(1, len(path)):])
		} else if slices.Contains(unrepeatableRequestFields, path[0]) {
			a.noteUnrepeatable("request." + path[0])
		}
	case "resource":
		a.looksUp = true
	case "variables":
		a.untyped = true
		if len(path) == 0 {
			// It could reach itself, or a variable that comes later.
			a.fail(a.field, "variables must be followed by a name")
		} else if _, defined := a.defined[path[0]]; !defined {
			a.fail(a.field, "variables.%s is not defined here", path[0])
		}
	}
}

func (a *analysis) noteUnrepeatable(what string) {
	if !slices.Contains(a.policy.unrepeatable, what) {
		a.policy.unrepeatable = append(a.policy.unrepeatable, what)
	}
}

func (a *analysis) call(call ast.CallExpr, s scope) {
	a.untyped = a.untyped || call.FunctionName() == orValueFunction
	if lookup, ok := lookupIn(call); ok && !slices.Contains(a.policy.lookups, lookup) {
		a.policy.lookups = append(a.policy.lookups, lookup)
	}
	if call.IsMemberFunction() {
		if isApply(call) {
			a.addOutputs(a.objectsIn(call.Args()[len(call.Args())-1], s))
		}
		if strings.EqualFold(call.FunctionName(), "post") && s.global(call.Target()) == "resource" {
			a.noteUnrepeatable("resource.Post")
		}
		a.walk(call.Target(), s)
	}
	for _, arg := range call.Args() {
		a.walk(arg, s)
	}
}

func lookupIn(call ast.CallExpr) (Lookup, bool) {
	lookup := Lookup{Verb: strings.ToLower(call.FunctionName())}
	if !call.IsMemberFunction() || call.Target().AsIdent() != "resource" || (lookup.Verb != "get" && lookup.Verb != "list") {
		return Lookup{}, false
	}
	if args := call.Args(); len(args) >= 2 && constant(args[0]) != "" && constant(args[1]) != "" {
		version, _ := schema.ParseGroupVersion(constant(args[0]))
		lookup.Resource = schema.GroupResource{Group: version.Group, Resource: constant(args[1])}
	}
	return lookup, true
}
