package cel

import (
	"fmt"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	"github.com/kyverno/sdk/extensions/cel/libs/globalcontext"
	"github.com/kyverno/sdk/extensions/cel/libs/gzip"
	"github.com/kyverno/sdk/extensions/cel/libs/hash"
	"github.com/kyverno/sdk/extensions/cel/libs/http"
	"github.com/kyverno/sdk/extensions/cel/libs/image"
	"github.com/kyverno/sdk/extensions/cel/libs/json"
	"github.com/kyverno/sdk/extensions/cel/libs/math"
	"github.com/kyverno/sdk/extensions/cel/libs/resource"
	"github.com/kyverno/sdk/extensions/cel/libs/time"
	"github.com/kyverno/sdk/extensions/cel/libs/transform"
	"github.com/kyverno/sdk/extensions/cel/libs/x509"
	"github.com/kyverno/sdk/extensions/cel/libs/yaml"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/library"
)

// Names that only macros produce: no policy can spell an @.
const (
	orValueFunction = "@orValue"
	randomVariable  = "@random"
	nowVariable     = "@time.now"
)

// environment is shared by all policies of one scope, because building it is slow.
type environment struct {
	*cel.Env
	// These apply the limits by themselves, for Kyverno's template compiler.
	limited, resting *cel.Env
}

var (
	clusterEnv    = sync.OnceValues(func() (environment, error) { return newEnvironment(false) })
	namespacedEnv = sync.OnceValues(func() (environment, error) { return newEnvironment(true) })
)

func newEnvironment(namespaced bool) (environment, error) {
	options := []cel.EnvOption{
		cel.EagerlyValidateDeclarations(true), cel.DefaultUTCTimeZone(true), cel.CrossTypeNumericComparisons(true),
		cel.OptionalTypes(), ext.Bindings(), ext.Encoders(), ext.Math(), ext.Protos(), ext.Sets(), ext.TwoVarComprehensions(),
		ext.Lists(ext.ListsVersion(3)), ext.Strings(ext.StringsVersion(2)), ext.Regex(ext.RegexVersion(1)),
		library.CIDR(), library.Format(), library.IP(), library.Lists(), library.Quantity(), library.Regex(),
		library.SemverLib(library.SemverVersion(1)), library.URLs(),

		declareInputs, declareOrValue, declareUnrepeatable, declareGenerator(namespaced),

		resource.Lib(resource.Context{}, "", resource.Latest()),
		gzip.Lib(gzip.Latest()), hash.Lib(hash.Latest()), image.Lib(image.Latest()), math.Lib(math.Latest()),
		json.Lib(&json.JsonImpl{}, json.Latest()), yaml.Lib(&yaml.YamlImpl{}, yaml.Latest()),
		time.Lib(time.Latest()), transform.Lib(transform.Latest()), x509.Lib(x509.Latest()),
	}
	if namespaced {
		options = append(options, declareShortLookups)
	}
	env, err := cel.NewEnv(options...)
	if err != nil {
		return environment{}, fmt.Errorf("building the CEL environment: %w", err)
	}
	full, err := env.Extend(cel.Lib(limits{costLimit}))
	if err != nil {
		return environment{}, err
	}
	resting, err := env.Extend(cel.Lib(limits{restingLimit}))
	return environment{env, full, resting}, err
}

func declare(env *cel.Env, options ...cel.EnvOption) (*cel.Env, error) {
	for _, option := range options {
		var err error
		if env, err = option(env); err != nil {
			return nil, err
		}
	}
	return env, nil
}

func declareInputs(env *cel.Env) (*cel.Env, error) {
	namespace, request := admissioncel.BuildNamespaceType(), admissioncel.BuildRequestType()
	for _, name := range []string{"object", "oldObject"} {
		request.Fields[name] = apiservercel.NewDeclField(name, apiservercel.DynType, false, nil, nil)
	}
	options, err := apiservercel.NewDeclTypeProvider(namespace, request).EnvOptions(env.CELTypeProvider())
	if err != nil {
		return nil, err
	}
	return declare(env, append(options,
		cel.Variable("object", cel.DynType),
		cel.Variable("oldObject", cel.DynType),
		cel.Variable("namespaceObject", namespace.CelType()),
		cel.Variable("request", request.CelType()),
		cel.Variable("exceptions", cel.MapType(cel.StringType, cel.ListType(cel.StringType))),
		// Untyped, so that one environment serves every policy. The compiler checks the names.
		cel.Variable("variables", cel.MapType(cel.StringType, cel.DynType)),
	)...)
}

// declareOrValue lets x.orValue(y) take a plain x, as Kyverno does.
func declareOrValue(env *cel.Env) (*cel.Env, error) {
	expand := func(f cel.MacroExprFactory, target ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
		return f.NewCall(orValueFunction, target, args[0]), nil
	}
	call := func(value, fallback ref.Val) ref.Val {
		optional, ok := value.(*types.Optional)
		switch {
		case !ok:
			return value
		case optional.HasValue():
			return optional.GetValue()
		default:
			return fallback
		}
	}
	return declare(env,
		cel.Macros(cel.ReceiverMacro("orValue", 1, expand)),
		// Not strict: an error in a fallback that is not needed is no error.
		cel.Function(orValueFunction, cel.Overload("or_value_dyn", []*cel.Type{cel.DynType, cel.DynType}, cel.DynType,
			cel.OverloadIsNonStrict(), cel.BinaryBinding(call))),
	)
}

// declareUnrepeatable makes everything that reaches chance or the outside world
// start from a variable. An evaluation refuses to resolve those, so the calls never run.
func declareUnrepeatable(env *cel.Env) (*cel.Env, error) {
	becomes := func(variable, receiver string) cel.MacroFactory {
		return func(f cel.MacroExprFactory, target ast.Expr, _ []ast.Expr) (ast.Expr, *cel.Error) {
			if receiver != "" && target.AsIdent() != receiver {
				return nil, nil
			}
			return f.NewIdent(variable), nil
		}
	}
	// Declared here because Kyverno's imagedata library links a registry client.
	registry := cel.OpaqueType("imagedata.Context")
	metadata := func(name string) cel.EnvOption {
		return cel.Function(name, cel.MemberOverload("image_"+name, []*cel.Type{registry, cel.StringType}, cel.DynType,
			cel.BinaryBinding(func(_, _ ref.Val) ref.Val { return types.NoSuchOverloadErr() })))
	}
	return declare(env,
		cel.Variable(randomVariable, cel.StringType), cel.Variable(nowVariable, cel.TimestampType),
		cel.Macros(
			cel.GlobalVarArgMacro("random", becomes(randomVariable, "")),
			cel.ReceiverVarArgMacro("random", becomes(randomVariable, "random")),
			cel.ReceiverMacro("now", 0, becomes(nowVariable, "time")),
		),
		cel.Variable("image", registry), metadata("GetMetadata"), metadata("getMetadata"),
		http.Lib(http.Context{}, http.Latest()),
		globalcontext.Lib(globalcontext.Context{}, globalcontext.Latest()),
	)
}

// declareShortLookups adds the lookups without a namespace argument. Kyverno 1.19
// has only these in a namespaced policy, and 1.18 only the long ones.
func declareShortLookups(env *cel.Env) (*cel.Env, error) {
	short, err := cel.NewEnv(resource.Lib(resource.Context{}, ownNamespace, resource.Latest()))
	if err != nil {
		return nil, err
	}
	all := short.Functions()
	return env.Extend(cel.FunctionDecls(all["Get"], all["get"], all["List"], all["list"]))
}
