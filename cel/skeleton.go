package cel

import (
	"fmt"
	"maps"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// A skeleton is an expression without its unrepeatable data. A value is only left out where the
// text shows that nothing but the generator gets it. Whatever reads a variable in another way
// gets the variable as it was written, and so is unknown as before.

// role is what a value is to the generator.
type role uint8

const (
	// asWritten may decide a name, or whether something is generated.
	asWritten role = iota
	// asSteps is an expression whose failure would not make another Apply run.
	asSteps
	// asObjects is an object or a list of them.
	asObjects
	asMetadata
	asData
)

// field returns the role of a map's value. A computed key is "".
func (r role) field(key string) role {
	switch {
	case r == asData:
		return asData
	case r == asObjects && key == "items":
		return asObjects
	case r == asObjects && key == "metadata":
		return asMetadata
	case r == asObjects && !slices.Contains([]string{"", "apiVersion", "kind"}, key),
		r == asMetadata && !slices.Contains([]string{"", "name", "namespace"}, key):
		return asData
	}
	return asWritten
}

// local is a name that a comprehension introduces, and the roles in which it was met.
type local struct {
	inputs inputs
	roles  []role
}

// pruner makes the skeletons that leave out some inputs.
type pruner struct {
	*compiler
	without inputs
}

func (p pruner) drops(found inputs) bool { return found&p.without != 0 && found&ofGenerator == 0 }

// skeleton returns whole itself if there is nothing to leave out.
func (p pruner) skeleton(whole *program, r role) *program {
	if whole == nil || whole.inputs&p.without == 0 {
		return whole
	}
	parsed, issues := p.env.Parse(whole.clause.Expression)
	if issues.Err() != nil {
		return whole
	}
	tree := parsed.NativeRep()
	(&pruning{p, ast.NewExprFactory(), ast.MaxID(tree)}).prune(tree.Expr(), r, nil)
	checked, issues := p.env.Check(parsed)
	if issues.Err() != nil {
		return whole
	}
	compiled, err := p.plan(checked, whole.facts)
	if err != nil {
		return whole
	}
	return &program{limited: compiled, clause: whole.clause, facts: whole.facts}
}

// variable defines the skeleton of a variable beside it, and returns its name.
func (p pruner) variable(name string, r role) string {
	twin := fmt.Sprintf("%s@%d.%d", name, r, p.without)
	if _, taken := p.defined[twin]; taken || p.variableInputs[name]&p.without == 0 {
		return name
	}
	if p.policy.variables[twin] == nil {
		p.policy.variables[twin] = p.skeleton(p.policy.variables[name], r)
	}
	return twin
}

// pruning rewrites one parsed expression in place.
type pruning struct {
	pruner
	nodes  ast.ExprFactory
	lastID int64
}

func (p *pruning) id() int64 {
	p.lastID++
	return p.lastID
}

func (p *pruning) notRepeatable(id int64) ast.Expr {
	return p.nodes.NewCall(id, "dyn", p.nodes.NewLiteral(p.id(), types.String(NotRepeatable)))
}

func (p *pruning) prune(e ast.Expr, r role, bound map[string]*local) {
	if r == asWritten {
		return
	}
	operand, key, _ := access(e)
	switch {
	case key != "" && operand.AsIdent() == "variables" && bound["variables"] == nil && r != asSteps:
		if twin := p.variable(key, r); twin != key && (e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly() || e.AsCall().FunctionName() == operators.Index) {
			e.SetKindCase(p.nodes.NewSelect(e.ID(), operand, twin))
		}
	case e.Kind() == ast.MapKind && (r != asData || !p.dropsAKey(e.AsMap(), bound)):
		for _, entry := range e.AsMap().Entries() {
			pair := entry.AsMapEntry()
			if !pair.IsOptional() {
				p.prune(pair.Value(), r.field(constant(pair.Key())), bound)
			} else if r.field(constant(pair.Key())) == asData && p.drops(p.inputsOf(pair.Value(), bound)) {
				pair.Value().SetKindCase(p.nodes.NewCall(p.id(), "optional.of", p.notRepeatable(p.id())))
			}
		}
	case e.Kind() == ast.ListKind && len(e.AsList().OptionalIndices()) == 0:
		p.pruneAll(e.AsList().Elements(), r, bound)
	case e.AsCall().FunctionName() == "dyn":
		p.pruneAll(e.AsCall().Args(), r, bound)
	case r == asData:
		if p.drops(p.inputsOf(e, bound)) {
			e.SetKindCase(p.notRepeatable(e.ID()))
		}
	case bound[e.AsIdent()] != nil:
		bound[e.AsIdent()].roles = append(bound[e.AsIdent()].roles, r)
	case e.Kind() == ast.ComprehensionKind:
		p.pruneLoop(e.AsComprehension(), r, bound)
	case e.Kind() == ast.CallKind:
		p.pruneCall(e.AsCall(), r, bound)
	}
}

func (p *pruning) dropsAKey(m ast.MapExpr, bound map[string]*local) bool {
	return slices.ContainsFunc(m.Entries(), func(entry ast.EntryExpr) bool { return p.drops(p.inputsOf(entry.AsMapEntry().Key(), bound)) })
}

func (p *pruning) pruneAll(all []ast.Expr, r role, bound map[string]*local) {
	for _, e := range all {
		p.prune(e, r, bound)
	}
}

func (p *pruning) pruneCall(call ast.CallExpr, r role, bound map[string]*local) {
	switch name, args := call.FunctionName(), call.Args(); {
	case name == operators.Conditional, r == asSteps && name == operators.LogicalOr:
		p.pruneAll(args[1:], r, bound)
	case name == operators.Add, r == asSteps && name == operators.LogicalAnd:
		p.pruneAll(args, r, bound)
	case r == asSteps && isApply(call):
		p.prune(args[len(args)-1], asObjects, bound)
	case r == asObjects && name == "flatten":
		p.prune(call.Target(), r, bound)
	}
}

func (p *pruning) pruneLoop(loop ast.ComprehensionExpr, r role, bound map[string]*local) {
	inner, accumulator := map[string]*local{}, &local{inputs: p.inputsOf(loop.AccuInit(), bound)}
	maps.Copy(inner, bound)
	inner[loop.AccuVar()] = accumulator
	if isBind(loop) {
		uses := 0
		ast.PreOrderVisit(loop.Result(), ast.NewExprVisitor(func(e ast.Expr) {
			if globalName(e) == loop.AccuVar() {
				uses++
			}
		}))
		p.prune(loop.Result(), r, inner)
		// The value has one form, so every use must be of the same kind.
		if met := accumulator.roles; len(met) == uses && len(slices.Compact(met)) == 1 && met[0] != asSteps {
			p.prune(loop.AccuInit(), met[0], bound)
		}
		return
	}
	inner[loop.IterVar()] = &local{}
	if loop.HasIterVar2() {
		inner[loop.IterVar2()] = &local{}
	}
	if isAll := loop.LoopStep().AsCall().FunctionName() == operators.LogicalAnd; collects(loop) || (isAll && r == asSteps) {
		p.prune(loop.LoopStep(), r, inner)
	}
}
