package cel

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	"github.com/kyverno/sdk/extensions/cel/libs/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/cel/lazy"
)

const maxQuoted = 300

var (
	secrets       = schema.GroupResource{Resource: "secrets"}
	requestType   = types.NewObjectType("request")
	variablesType = types.NewObjectType("variables")

	unrepeatableVariables     = []string{"oldObject", "http", "image", "globalContext", randomVariable, nowVariable}
	unrepeatableRequestFields = []string{
		"uid", "operation", "userInfo", "oldObject", "options", "dryRun",
		"subResource", "requestKind", "requestResource", "requestSubResource",
	}
	// A trigger that an exception covers is never evaluated, so these lists are always empty.
	noExceptions = map[string][]string{"allowedImages": {}, "allowedValues": {}}
)

// evaluation is the activation for one policy and one trigger. It notes outside
// CEL what makes the answer unknown, because CEL can swallow errors.
type evaluation struct {
	ctx     context.Context
	policy  *Policy
	trigger Trigger
	cluster Cluster

	cause      Cause
	detail     string
	readSecret bool
	// resting is set while a breaker lowers the cost limit, and costly when a program has needed more than that.
	resting, costly bool

	namespace map[string]any
	variables *lazy.MapValue
	recorder  *recorder
}

// doubt notes the first reason for an unknown; only Unrepeatable yields to a later one.
func (e *evaluation) doubt(cause Cause, detail string) error {
	if e.cause == "" || (e.cause == Unrepeatable && cause != Unrepeatable) {
		e.cause, e.detail = cause, detail
	}
	return errors.New(detail)
}

func (e *evaluation) unrepeatable(what string) ref.Val {
	return types.WrapErr(e.doubt(Unrepeatable, "depends on "+what+", which cannot be repeated"))
}

// quote returns ": " and the error, unless a Secret's contents could be in it.
func (e *evaluation) quote(err error) string {
	if e.readSecret || e.trigger.Resource.GroupResource() == secrets {
		return " (details withheld, because a Secret was read)"
	}
	return fmt.Sprintf(": %.*s", maxQuoted, err.Error())
}

func (e *evaluation) run(p *program) ref.Val {
	var (
		out     ref.Val
		details *cel.EvalDetails
		err     error
	)
	if planned := p.under(e.resting); p.loops {
		out, details, err = planned.ContextEval(e.ctx, e)
	} else {
		out, details, err = planned.Eval(e)
	}
	if cost := details.ActualCost(); cost != nil && *cost > restingLimit {
		e.costly = true
	}
	if err != nil {
		e.noteLimit(err)
	}
	if out == nil {
		return types.WrapErr(err)
	}
	return out
}

func (e *evaluation) noteLimit(err error) {
	var cancelled interpreter.EvalCancelledError
	switch overCost := errors.As(err, &cancelled) && cancelled.Cause == interpreter.CostLimitExceeded; {
	case overCost && e.resting:
		_ = e.doubt(OverLimit, fmt.Sprintf("is resting, because it went over a limit several times, and this trigger costs more than the %d that it gets meanwhile", restingLimit))
	case overCost:
		_ = e.doubt(OverLimit, fmt.Sprintf("went over the cost limit of %d", costLimit))
	case errors.Is(err, interpreter.InterruptError{}):
		_ = e.doubt(OverLimit, "went over the time limit")
	}
}

// Parent implements interpreter.Activation.
func (*evaluation) Parent() interpreter.Activation { return nil }

// ResolveName implements interpreter.Activation.
func (e *evaluation) ResolveName(name string) (any, bool) {
	switch name {
	case "object":
		return e.trigger.Object.Object, true
	case "namespaceObject":
		return e.namespaceObject(), true
	case "request":
		return e.request(), true
	case "variables":
		return e.lazyVariables(), true
	case "exceptions":
		return noExceptions, true
	case "resource":
		return resource.Context{ContextInterface: lookups{e}}, true
	case "generator":
		if e.recorder == nil {
			return e.unrepeatable("generating inside a condition"), true
		}
		return e.recorder, true
	}
	if name == "oldObject" && e.trigger.Background {
		// Kyverno hands over an object with no content. Only request.oldObject is null.
		return map[string]any{}, true
	}
	if slices.Contains(unrepeatableVariables, name) {
		return e.unrepeatable(strings.TrimPrefix(name, "@")), true
	}
	return nil, false
}

func (e *evaluation) namespaceObject() any {
	t := e.trigger
	switch {
	case t.isNamespace() && !t.Background:
		return t.Object.Object
	case t.Object.GetNamespace() == "":
		return types.NullValue
	case t.Namespace == nil:
		return types.WrapErr(e.doubt(LookupFailed, "needs the namespace, which could not be read"))
	case e.namespace == nil:
		var err error
		if e.namespace, err = runtime.DefaultUnstructuredConverter.ToUnstructured(t.Namespace); err != nil {
			return types.WrapErr(err)
		}
	}
	return e.namespace
}

// request holds what follows from the object. Reading anything else is unknown.
func (e *evaluation) request() ref.Val {
	t := e.trigger
	gvk := t.Object.GroupVersionKind()
	known := map[string]any{
		"name":     t.Object.GetName(),
		"object":   t.Object.Object,
		"kind":     map[string]any{"group": gvk.Group, "version": gvk.Version, "kind": gvk.Kind},
		"resource": map[string]any{"group": t.Resource.Group, "version": t.Resource.Version, "resource": t.Resource.Resource},
	}
	if namespace := t.namespaceName(); namespace != "" && (!t.Background || !t.isNamespace()) {
		known["namespace"] = namespace
	}
	unknown := unrepeatableRequestFields
	if t.Background {
		unknown = nil
		maps.Copy(known, map[string]any{
			"uid": "", "operation": "CREATE", "userInfo": map[string]any{}, "oldObject": nil, "options": nil, "dryRun": false,
			"requestKind": known["kind"], "requestResource": known["resource"],
		})
	}
	request := lazy.NewMapValue(requestType)
	for name, value := range known {
		request.Append(name, func(*lazy.MapValue) ref.Val { return types.DefaultTypeAdapter.NativeToValue(value) })
	}
	for _, name := range unknown {
		request.Append(name, func(*lazy.MapValue) ref.Val { return e.unrepeatable("request." + name) })
	}
	return request
}

func (e *evaluation) lazyVariables() ref.Val {
	if e.variables == nil {
		e.variables = lazy.NewMapValue(variablesType)
		for name, p := range e.policy.variables {
			e.variables.Append(name, func(*lazy.MapValue) ref.Val { return e.run(p) })
		}
	}
	return e.variables
}
