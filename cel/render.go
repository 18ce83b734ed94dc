package cel

import (
	"context"
	"crypto/rand"
	"math"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// NotRepeatable takes the place of a value that cannot be repeated, such as a random password, whatever its
// type. It differs in each process, so that no tenant can spell it. Callers must not change it.
var NotRepeatable = "not-repeatable-" + rand.Text()

const (
	// maxRendered bounds the bytes of one trigger's objects. A short expression can name a long value many times.
	maxRendered = 32 << 20
	valueSize   = 32
)

// Render is Wanted, with each object as the policy hands it to Kyverno's generator. Those that are not
// JSON, or come after the first 32 MiB, are left out. An object may hold a Secret's contents, and NotRepeatable.
func (p *Policy) Render(ctx context.Context, t Trigger, cluster Cluster) (map[Key]*unstructured.Unstructured, Set) {
	r := &recorder{objects: map[Key]*unstructured.Unstructured{}}
	set := p.record(ctx, t, cluster, r)
	return r.objects, set
}

// keep stores an object, if the evaluation is for Render.
func (r *recorder) keep(key Key, value ref.Val) {
	if r.objects == nil {
		return
	}
	if object, ok := r.plain(value); ok {
		r.objects[key] = &unstructured.Unstructured{Object: object.(map[string]any)}
	}
}

// plain converts a value to JSON's types. CEL's own conversion would have no limit.
func (r *recorder) plain(value ref.Val) (_ any, ok bool) {
	if r.bytes += valueSize; r.bytes > maxRendered {
		return nil, false
	}
	switch v := value.(type) {
	case types.String:
		r.bytes += len(v)
		return string(v), true
	case types.Int:
		return int64(v), true
	case types.Double:
		if whole := math.Trunc(float64(v)); whole == float64(v) && math.Abs(whole) < math.MaxInt64 {
			return int64(whole), true
		}
	case traits.Mapper:
		members := map[string]any{}
		for it := v.Iterator(); it.HasNext() == types.True; {
			key, isText := it.Next().(types.String)
			if members[string(key)], ok = r.plain(v.Get(key)); !ok || !isText {
				return nil, false
			}
		}
		return members, true
	case traits.Lister:
		elements := []any{}
		for it := v.Iterator(); it.HasNext() == types.True; {
			element, ok := r.plain(it.Next())
			if !ok {
				return nil, false
			}
			elements = append(elements, element)
		}
		return elements, true
	case *types.Optional:
		if v.HasValue() {
			return r.plain(v.GetValue())
		}
	case types.Bytes:
		r.bytes += len(v)
	}
	native, err := value.ConvertToNative(types.JSONValueType)
	if err != nil {
		return nil, false
	}
	return native.(interface{ AsInterface() any }).AsInterface(), true
}

// Repeatable returns a copy of a rendered object that has null in the place of NotRepeatable.
func Repeatable(object map[string]any) map[string]any { return repeatable(object).(map[string]any) }

func repeatable(value any) any {
	switch v := value.(type) {
	case map[string]any:
		members := make(map[string]any, len(v))
		for key, member := range v {
			members[key] = repeatable(member)
		}
		return members
	case []any:
		elements := make([]any, len(v))
		for i, element := range v {
			elements[i] = repeatable(element)
		}
		return elements
	case string:
		if v == NotRepeatable {
			return nil
		}
	}
	return value
}
