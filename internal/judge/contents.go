package judge

import (
	"encoding/base64"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// maxCompared bounds the sharers that are read while Kyverno waits. If so many differ, the rest are taken to.
const maxCompared = 3

func (cached) compare(*decide.Facts) {}

// compare marks the triggers that are not known to want the access which the object grants. Kyverno alone would delete it.
func (r *reading) compare(f *decide.Facts) {
	kind, _ := r.Catalog.ByKind(f.Object.GroupKind)
	live, _ := r.Reader.Get(r.ctx, kind.Preferred(), f.Object.Namespace, f.Object.Name)
	compared := 0
	for i := range f.Sharers {
		c := &f.Sharers[i]
		if !c.Named || !c.Matched || f.Ignores(*c) {
			continue
		}
		if compared++; live != nil && compared <= maxCompared && r.rendersAlike(*c, f.Object.Key, live) {
			return
		}
		c.Differs = true
	}
}

func (r *reading) rendersAlike(c decide.Sharer, key cel.Key, live *unstructured.Unstructured) bool {
	p, exists := r.Policies.Set().Get(c.Policy.Namespace, c.Policy.Name)
	if !exists {
		return false
	}
	kind, _ := r.Catalog.ByKind(c.Trigger.GroupKind)
	version, _ := policies.Version(p.Policy, kind, "")
	input := cel.Trigger{Resource: kind.At(version), Namespace: r.Index.Namespace(c.Trigger.Namespace)}
	if input.Object, _ = r.Reader.Get(r.ctx, input.Resource, c.Trigger.Namespace, c.Trigger.Name); input.Object == nil {
		return false
	}
	objects, _ := p.Render(r.ctx, input, r.lookups)
	return objects[key] != nil && !grantsMore(live, objects[key], len(p.Unrepeatable()) == 0)
}

// grantsMore reports whether a Secret, a role or a binding holds something that was not rendered. Fields that the API server
// defaults do not count. Unless the rendering is whole, what cannot be repeated is empty in it, and does not count either.
func grantsMore(live, rendered *unstructured.Unstructured, whole bool) bool {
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
		// The token controller fills a Secret that has no data.
		if whole && (want != nil || field != "data") && !slices.Equal(names(field, want), names(field, live.Object[field])) {
			return true
		}
		if want != nil && (!equality.Semantic.DeepDerivative(want, live.Object[field]) || (field != "roleRef" && size(live.Object[field]) > size(want))) {
			return true
		}
	}
	return false
}

// names returns what must be equal even where it is empty: a Secret's values, and whom or what a binding names.
func names(field string, value any) (all []string) {
	list, isList := value.([]any)
	if !isList && value != nil {
		list = []any{value}
	}
	for _, element := range list {
		if members, _ := element.(map[string]any); field == "data" && len(members) > 0 {
			all = append(all, fmt.Sprint(members))
		} else if field != "data" {
			namespace, _ := members["namespace"].(string)
			all = append(all, fmt.Sprint(namespace, "/", members["name"]))
		}
	}
	return all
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
