package cel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Key identifies an object in any version.
type Key struct {
	schema.GroupKind
	Namespace, Name string
}

func (k Key) String() string {
	if k.Namespace == "" {
		return k.Kind + " " + k.Name
	}
	return k.Kind + " " + k.Namespace + "/" + k.Name
}

// Set is what a policy generates for one trigger.
type Set struct {
	Keys []Key
	// Incomplete is set if there may be more than Keys, and Detail says why.
	Incomplete Cause
	Detail     string
}

// Wanted runs spec.generate against a generator that only records. It does not
// ask whether the trigger matches.
func (p *Policy) Wanted(ctx context.Context, t Trigger, cluster Cluster) Set {
	return p.record(ctx, t, cluster, &recorder{})
}

func (p *Policy) record(ctx context.Context, t Trigger, cluster Cluster, r *recorder) Set {
	switch {
	case p.Err != nil:
		return Set{Incomplete: Broken, Detail: "the policy does not compile"}
	case cluster == nil:
		return Set{Incomplete: LookupFailed, Detail: "spec.generate needs a cluster"}
	}
	if p.loops || len(p.lookups) > 0 {
		var cancel context.CancelFunc
		ctx, cancel = p.withDeadline(ctx, cluster)
		defer cancel()
	}
	e := &evaluation{ctx: ctx, policy: p, trigger: t, cluster: cluster, resting: p.generateBreaker.resting(t)}
	e.recorder, r.e = r, e
	var set Set
	entries := p.generate
	if t.Background {
		entries = p.generateInBackground
	}
	// Entries after an unknown one still run: what they name is wanted all the same.
	for _, g := range entries {
		if err := e.generate(g); err != nil && e.cause == "" {
			e.cause, e.detail = Failed, "fails"+e.quote(err)
		}
		if e.cause != "" && set.Incomplete == "" {
			set.Incomplete, set.Detail = e.cause, g.field+" "+e.detail
		}
		if e.cause == OverLimit {
			break
		}
	}
	if set.Incomplete == "" && len(p.unknownFields) > 0 {
		set.Incomplete, set.Detail = UnknownField, p.unknownFields[0]+" is a field that gpol-reaper does not know, so the policy may generate more"
	}
	p.generateBreaker.record(e)
	if e.cause != OverLimit {
		set.Keys = slices.Clip(e.recorder.keys)
	}
	return set
}

func (e *evaluation) generate(g generation) error {
	if g.template == nil {
		if err, failed := e.run(g.expression).(*types.Err); failed {
			return err
		}
		return nil
	}
	documents, err := g.template.under(e.resting).Render(e.ctx, e)
	if err != nil {
		e.noteLimit(err)
		return err
	}
	for _, document := range documents {
		object := types.DefaultTypeAdapter.NativeToValue(document)
		namespace := text(object, "metadata", "namespace")
		if namespace == "" {
			namespace = e.policy.Namespace
		}
		err = cmp.Or(err, e.recorder.record(namespace, object))
	}
	return err
}

var generatorType = cel.OpaqueType("generator.Context")

// declareGenerator declares generator.Apply. Kyverno's own library would copy
// every object whole, and only the names matter here.
func declareGenerator(namespaced bool) cel.EnvOption {
	objects := cel.ListType(cel.MapType(cel.StringType, cel.DynType))
	apply := cel.FunctionBinding(func(args ...ref.Val) ref.Val {
		r := args[0].(*recorder)
		namespace := r.e.policy.Namespace
		if len(args) == 3 {
			namespace = string(args[1].(types.String))
		}
		if err := r.recordAll(namespace, args[len(args)-1].(traits.Lister)); err != nil {
			// Noted here, since a comprehension could swallow it.
			return types.WrapErr(r.e.doubt(Failed, "fails"+r.e.quote(err)))
		}
		return types.True
	})
	options := []cel.EnvOption{cel.Variable("generator", generatorType)}
	for _, name := range []string{"Apply", "apply"} {
		overloads := []cel.FunctionOpt{cel.MemberOverload(name+"_in", []*cel.Type{generatorType, cel.StringType, objects}, cel.BoolType, apply)}
		if namespaced {
			overloads = append(overloads, cel.MemberOverload(name+"_here", []*cel.Type{generatorType, objects}, cel.BoolType, apply))
		}
		options = append(options, cel.Function(name, overloads...))
	}
	return func(env *cel.Env) (*cel.Env, error) { return declare(env, options...) }
}

// recorder is the generator of one evaluation.
type recorder struct {
	e    *evaluation
	keys []Key
	seen int
	// objects is nil unless the contents are asked for.
	objects map[Key]*unstructured.Unstructured
	bytes   int
}

// recordAll returns the first error, and goes on: the other objects are wanted all the same.
func (r *recorder) recordAll(namespace string, objects traits.Lister) (err error) {
	for it := objects.Iterator(); it.HasNext() == types.True && r.seen <= maxWanted; {
		err = cmp.Or(err, r.record(namespace, it.Next()))
	}
	return err
}

func (r *recorder) record(namespace string, object ref.Val) error {
	if items, isList := member(object, "items").(traits.Lister); isList {
		return r.recordAll(namespace, items)
	}
	if r.seen++; r.seen > maxWanted {
		return r.e.doubt(OverLimit, fmt.Sprintf("generates more than the limit of %d objects for one trigger", maxWanted))
	}
	key := Key{
		GroupKind: schema.FromAPIVersionAndKind(text(object, "apiVersion"), text(object, "kind")).GroupKind(),
		Namespace: namespace,
		Name:      text(object, "metadata", "name"),
	}
	if key.Kind == "" || key.Name == "" {
		return errors.New("it generates something that has no kind or no name, such as a clone of a missing source")
	}
	resource, err := r.e.cluster.Resource(key.GroupKind)
	if err != nil {
		return lookups{r.e}.failed(err)
	}
	if !resource.Namespaced {
		key.Namespace = ""
	}
	switch own := r.e.policy.Namespace; {
	case own != "" && key.Namespace != own:
		return errors.New("it generates outside the policy's namespace")
	case resource.Namespaced && key.Namespace == "":
		return fmt.Errorf("it generates a %s without a namespace", key.Kind)
	}
	if !slices.Contains(r.keys, key) {
		r.keys = append(r.keys, key)
	}
	r.keep(key, object)
	return nil
}

func member(value ref.Val, path ...string) ref.Val {
	for _, name := range path {
		object, ok := value.(traits.Mapper)
		if !ok {
			return nil
		}
		value, _ = object.Find(types.String(name))
	}
	return value
}

func text(value ref.Val, path ...string) string {
	s, _ := member(value, path...).(types.String)
	return string(s)
}

// The rest makes a recorder a CEL value.

func (*recorder) ConvertToNative(reflect.Type) (any, error) { return nil, errors.ErrUnsupported }
func (*recorder) ConvertToType(ref.Type) ref.Val            { return types.NoSuchOverloadErr() }
func (r *recorder) Equal(other ref.Val) ref.Val             { return types.Bool(other == ref.Val(r)) }
func (*recorder) Type() ref.Type                            { return generatorType }
func (r *recorder) Value() any                              { return r }
