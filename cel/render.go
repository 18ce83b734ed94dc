package cel

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Render is Wanted, with each object as the policy hands it to Kyverno's generator. What cannot be
// repeated, such as a random password, is null or empty in it. An object may hold a Secret's contents.
func (p *Policy) Render(ctx context.Context, t Trigger, cluster Cluster) (map[Key]*unstructured.Unstructured, Set) {
	r := &recorder{objects: map[Key]*unstructured.Unstructured{}}
	set := p.record(ctx, t, cluster, r)
	return r.objects, set
}

// errNotJSON leaves out the cause, which could quote the object.
var errNotJSON = errors.New("it generates something that is not JSON")

// keep stores an object, if the evaluation is for Render.
func (r *recorder) keep(key Key, value ref.Val) error {
	if r.objects == nil {
		return nil
	}
	native, err := value.ConvertToNative(types.JSONValueType)
	if err != nil {
		return errNotJSON
	}
	object := &unstructured.Unstructured{}
	if text, err := json.Marshal(native); err != nil || object.UnmarshalJSON(text) != nil {
		return errNotJSON
	}
	r.objects[key] = object
	return nil
}
