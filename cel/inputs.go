package cel

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
)

// inputs is a set of the things that an expression may reach, also through variables.
type inputs uint8

const (
	// ofRequest is the parts of the original request that the stored trigger does not show.
	ofRequest inputs = 1 << iota
	// ofOutside is chance, the clock and other servers.
	ofOutside
	ofGenerator
)

// inputsOf errs towards more. bound has the inputs of the names that cel.bind introduces.
func (c *compiler) inputsOf(e ast.Expr, bound map[string]*local) (found inputs) {
	ast.PreOrderVisit(e, ast.NewExprVisitor(func(e ast.Expr) {
		operand, key, _ := access(e)
		switch name := globalName(e); {
		case operand != nil && globalName(operand) == "variables":
			found |= c.variableInputs[key]
		case operand != nil && globalName(operand) == "request" && slices.Contains(unrepeatableRequestFields, key), name == "oldObject":
			found |= ofRequest
		case slices.Contains(unrepeatableVariables, name):
			found |= ofOutside
		case e.Kind() == ast.CallKind && isApply(e.AsCall()):
			found |= ofGenerator
		case e.Kind() == ast.CallKind && strings.EqualFold(e.AsCall().FunctionName(), "post"):
			found |= ofOutside
		case bound[name] != nil:
			found |= bound[name].inputs
		}
	}))
	return found
}

func globalName(e ast.Expr) string { return scope(nil).global(e) }
