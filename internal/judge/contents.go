package judge

import (
	"encoding/base64"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// maxCompared bounds the sharers that are read while Kyverno waits. If so many differ, the rest are taken to.
const maxCompared = 3

func (cached) compare(*decide.Facts) {}

// compare marks the triggers that want the object's name for other access than it grants. One that cannot be read is not marked.
func (r *reading) compare(f *decide.Facts) {
	kind, _ := r.Catalog.ByKind(f.Object.GroupKind)
	live, _ := r.Reader.Get(r.ctx, kind.Preferred(), f.Object.Namespace, f.Object.Name)
	compared := 0
	for i := range f.Claims {
		c := &f.Claims[i]
		if live == nil || !c.Named || !c.Matched || f.Ignores(*c) {
			continue
		}
		if compared++; compared <= maxCompared && !grantsMore(live, r.render(*c, f.Object.Key)) {
			return
		}
		c.Differs = true
	}
}

// render returns nil if it is not known what the trigger's policy makes of the object.
func (r *reading) render(c decide.Claim, key cel.Key) *unstructured.Unstructured {
	p, exists := r.Policies.Set().Get(c.Policy.Namespace, c.Policy.Name)
	if !exists {
		return nil
	}
	kind, _ := r.Catalog.ByKind(c.Trigger.GroupKind)
	version, _ := policies.Version(p.Policy, kind, "")
	input := cel.Trigger{Resource: kind.At(version), Namespace: r.Index.Namespace(c.Trigger.Namespace)}
	if input.Object, _ = r.Reader.Get(r.ctx, input.Resource, c.Trigger.Namespace, c.Trigger.Name); input.Object == nil {
		return nil
	}
	objects, _ := p.Render(r.ctx, input, r.lookups)
	return objects[key]
}

// grantsMore reports whether a Secret, a role or a binding holds something that was not rendered. What cannot be repeated is empty in
// the rendering, and so are the fields that the API server defaults: neither counts.
func grantsMore(live, rendered *unstructured.Unstructured) bool {
	if rendered == nil {
		return false
	}
	wanted := rendered.Object
	if plain, isMap := wanted["stringData"].(map[string]any); isMap {
		data, _, _ := unstructured.NestedMap(wanted, "data")
		if data == nil {
			data = map[string]any{}
		}
		for key, value := range plain {
			text, _ := value.(string)
			data[key] = base64.StdEncoding.EncodeToString([]byte(text))
		}
		wanted["data"] = data
	}
	for _, field := range []string{"roleRef", "subjects", "rules", "aggregationRule", "data"} {
		want := wanted[field]
		if field == "rules" && wanted["aggregationRule"] != nil {
			continue
		}
		if want != nil && (!equality.Semantic.DeepDerivative(want, live.Object[field]) || (field != "roleRef" && size(live.Object[field]) > size(want))) {
			return true
		}
	}
	return false
}

// size counts the members of a map, and the elements of a list with those of the lists in them.
func size(value any) (n int) {
	switch v := value.(type) {
	case map[string]any:
		return len(v)
	case []any:
		for _, element := range v {
			n++
			members, _ := element.(map[string]any)
			for _, member := range members {
				list, _ := member.([]any)
				n += len(list)
			}
		}
	}
	return n
}
