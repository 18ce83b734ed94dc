package cel

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	policies "github.com/kyverno/api/api/policies.kyverno.io/v1alpha1"
	"github.com/kyverno/kyverno/pkg/cel/policies/gpol/template"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/cel/library"
)

// NamespacedKind is the kind of a policy that is confined to its namespace.
const NamespacedKind = "NamespacedGeneratingPolicy"

// Compile compiles a policy of any served version, with the PolicyExceptions that
// name it. It always returns a Policy: one that does not compile has Err set.
func Compile(policy *unstructured.Unstructured, exceptions ...*unstructured.Unstructured) *Policy {
	p := &Policy{Name: policy.GetName(), UID: policy.GetUID(), Generation: policy.GetGeneration(), Admission: true}
	newEnv := clusterEnv
	if policy.GetKind() == NamespacedKind {
		p.Namespace = cmp.Or(policy.GetNamespace(), "default")
		newEnv = namespacedEnv
	}
	env, err := newEnv()
	if err != nil {
		p.Err = err
		return p
	}
	// Every version shares one spec.
	spec, err := decodeSpec[policies.GeneratingPolicySpec](policy)
	if err == nil {
		p.unknownFields, err = unknownFields(policy)
	}
	if err != nil {
		p.Err = err
		return p
	}
	p.Synchronized, p.Admission = spec.SynchronizationEnabled(), spec.AdmissionEnabled()
	c := &compiler{policy: p, env: env, defined: map[string][]Output{}, shapes: shapes{}, variableInputs: map[string]inputs{}}
	c.constraints(spec.MatchConstraints)
	p.conditions = c.conditions(spec.MatchConditions)
	for _, e := range exceptions {
		c.exception(e)
	}
	p.noteMatchReads()
	c.variables(spec.Variables)
	c.generate(spec.Generation)
	c.auditAnnotations(spec.AuditAnnotations)
	p.Err = errors.Join(c.errs...)
	return p
}

// decodeSpec goes through JSON because its errors name the field.
func decodeSpec[T any](object *unstructured.Unstructured) (T, error) {
	var decoded struct {
		Spec T `json:"spec"`
	}
	data, err := json.Marshal(object.Object)
	if err == nil {
		err = json.Unmarshal(data, &decoded)
	}
	return decoded.Spec, err
}

type compiler struct {
	policy *Policy
	env    environment
	// defined maps each variable so far to the objects that it can hold.
	defined        map[string][]Output
	shapes         shapes
	variableInputs map[string]inputs
	errs           []error
}

func (c *compiler) fail(field, format string, args ...any) {
	c.errs = append(c.errs, fmt.Errorf("%s: %s", field, fmt.Sprintf(format, args...)))
}

// program is one compiled expression.
type program struct {
	limited[cel.Program]
	clause Clause
	facts
	breaker breaker
}

// check parses and type-checks. Its errors leave out the source, which may hold a Secret's data.
func (c *compiler) check(field, expression string) (*cel.Ast, facts) {
	checked, issues := c.env.Compile(expression)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		message := first.Message
		if strings.HasPrefix(message, "Syntax error") {
			message = "syntax error"
		}
		c.fail(field, "line %d, column %d: %s", first.Location.Line(), first.Location.Column()+1, message)
		return nil, facts{}
	}
	return checked, c.analyze(field, checked.NativeRep().Expr())
}

func (c *compiler) program(clause Clause, want ...*cel.Type) *program {
	field := clause.Field + ".expression"
	checked, facts := c.check(field, clause.Expression)
	if checked == nil || !c.returns(field, checked, facts, want) {
		return nil
	}
	compiled, err := c.plan(checked, facts)
	if err != nil {
		c.fail(field, "%v", err)
		return nil
	}
	return &program{limited: compiled, clause: clause, facts: facts}
}

// plan makes a checked expression runnable.
func (c *compiler) plan(checked *cel.Ast, facts facts) (limited[cel.Program], error) {
	env := c.env
	// Counting the cost is most of the work, so skip it where the text alone bounds it.
	if cost, err := env.EstimateCost(checked, &library.CostEstimator{}); err == nil && !facts.loops && cost.Max <= costLimit {
		bounded, err := env.Program(checked)
		return limited[cel.Program]{bounded, func() cel.Program { return bounded }}, err
	}
	full, err := env.Program(checked, limits{costLimit}.ProgramOptions()...)
	return limited[cel.Program]{full, sync.OnceValue(func() cel.Program {
		// Only the number differs, so it cannot fail where the first did not.
		resting, _ := env.Program(checked, limits{restingLimit}.ProgramOptions()...)
		return resting
	})}, err
}

// planTemplate is plan for a template.
func (env environment) planTemplate(source *policies.GenerationTemplate) (*limited[*template.Template], field.ErrorList) {
	full, errs := template.Compile(field.NewPath("template"), env.limited, source)
	if len(errs) > 0 {
		return nil, errs
	}
	return &limited[*template.Template]{full, sync.OnceValue(func() *template.Template {
		resting, _ := template.Compile(field.NewPath("template"), env.resting, source)
		return resting
	})}, nil
}

func (c *compiler) returns(field string, checked *cel.Ast, facts facts, want []*cel.Type) bool {
	got := checked.OutputType()
	if len(want) == 0 || slices.ContainsFunc(want, got.IsExactType) || (facts.untyped && got.IsExactType(cel.DynType)) {
		return true
	}
	c.fail(field, "must return %s, not %s", want[0], got)
	return false
}

func (c *compiler) conditions(conditions []admissionregistrationv1.MatchCondition) []*program {
	var plain, withLookups []*program
	for i, condition := range conditions {
		clause := Clause{Field: fmt.Sprintf("spec.matchConditions[%d]", i), Name: condition.Name, Expression: condition.Expression}
		switch compiled := c.program(clause, cel.BoolType); {
		case compiled == nil:
		case compiled.looksUp:
			withLookups = append(withLookups, compiled)
		default:
			plain = append(plain, compiled)
		}
	}
	return append(plain, withLookups...)
}

func (c *compiler) variables(variables []admissionregistrationv1.Variable) {
	c.policy.variables = make(map[string]*program, len(variables))
	for i, v := range variables {
		field := fmt.Sprintf("spec.variables[%d]", i)
		if _, twice := c.defined[v.Name]; twice {
			c.fail(field+".name", "%q is defined twice", v.Name)
		}
		compiled := c.program(Clause{Field: field, Expression: v.Expression})
		c.defined[v.Name] = nil
		if compiled != nil {
			c.policy.variables[v.Name] = compiled
			c.defined[v.Name], c.shapes[v.Name] = compiled.holds, compiled.shape
			c.variableInputs[v.Name] = compiled.inputs
		}
	}
}

// generation is one entry of spec.generate: an expression or a template.
type generation struct {
	field      string
	expression *program
	template   *limited[*template.Template]
}

func (c *compiler) generate(entries []policies.Generation) {
	if len(entries) == 0 {
		c.fail("spec.generate", "needs at least one entry")
	}
	for i, entry := range entries {
		g := generation{field: fmt.Sprintf("spec.generate[%d]", i)}
		switch {
		case (entry.Template == nil) == (entry.Expression == ""):
			c.fail(g.field, "needs exactly one of expression and template")
		case entry.Template != nil:
			g.template = c.template(g.field+".template.value", entry.Template)
		default:
			g.expression = c.program(Clause{Field: g.field, Expression: entry.Expression}, cel.BoolType)
		}
		c.policy.generate = append(c.policy.generate, pruner{c, ofOutside | ofRequest}.generation(g, entry.Template))
		c.policy.generateInBackground = append(c.policy.generateInBackground, pruner{c, ofOutside}.generation(g, entry.Template))
	}
}

func (c *compiler) template(path string, source *policies.GenerationTemplate) *limited[*template.Template] {
	before, known := len(c.errs), shapes{}
	if source.Interpolate == policies.InterpolationModeCEL {
		for _, expression := range template.ExtractExpressions(source.Value) {
			_, facts := c.check(path, expression)
			known[expression] = facts.shape
		}
	}
	if len(c.errs) > before {
		return nil
	}
	compiled, errs := c.env.planTemplate(source)
	for _, err := range errs {
		c.fail(path, "%s", err.Detail)
	}
	c.addOutputs(templateOutputs(source.Value))
	c.templateReach(source, known)
	return compiled
}

// auditAnnotations only checks them: they decide nothing about what is wanted.
func (c *compiler) auditAnnotations(annotations []admissionregistrationv1.AuditAnnotation) {
	aside := &compiler{policy: &Policy{}, env: c.env, defined: c.defined}
	for i, a := range annotations {
		field := fmt.Sprintf("spec.auditAnnotations[%d].valueExpression", i)
		if checked, facts := aside.check(field, a.ValueExpression); checked != nil {
			aside.returns(field, checked, facts, []*cel.Type{cel.StringType, cel.NullType})
		}
	}
	c.errs = append(c.errs, aside.errs...)
}
