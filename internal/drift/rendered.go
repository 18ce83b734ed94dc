package drift

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

// Rendered is what a policy renders, spelled as the API server would store it. It may hold a Secret's contents.
type Rendered struct {
	// Kind has the version in which the policy renders it. The live object must be read in that one.
	Kind schema.GroupVersionKind
	// Clone is set if the policy has read it from the cluster.
	Clone bool

	body map[string]any
	// owners are the object's own, and sourceOwners those that Kyverno takes off a clone for another namespace.
	owners, sourceOwners []metav1.OwnerReference
	unknown              []path
}

// Render takes an object from cel.Policy.Render, which it leaves as it is.
func Render(key cel.Key, object *unstructured.Unstructured) *Rendered {
	r := &Rendered{Kind: object.GroupVersionKind(), Clone: object.GetResourceVersion() != "", owners: object.GetOwnerReferences()}
	if from := object.GetNamespace(); from != "" && from != key.Namespace {
		r.owners, r.sourceOwners = nil, r.owners
	}
	given, metadata := maps.Clone(object.Object), mapAt(object.Object, "metadata")
	given["metadata"] = map[string]any{"labels": metadata["labels"], "annotations": metadata["annotations"]}
	delete(given, "status")
	if key.GroupKind != secret {
		r.body = asStored(given, r.Kind)
	} else {
		// Through the Go type, a large Secret would cost more than all the rest.
		data := secretData(given["data"], given["stringData"])
		delete(given, "data")
		delete(given, "stringData")
		if r.body = asStored(given, r.Kind); data != nil {
			r.body["data"] = data
		}
	}
	if defaults := kindOf(r.Kind).defaults; defaults != nil {
		defaults(r.body)
	}
	r.leaves(func(l leaf) {
		if l.unknown {
			r.unknown = append(r.unknown, slices.Clone(l.path))
		}
	})
	return r
}

// Whole reports whether all of it can be repeated.
func (r *Rendered) Whole() bool { return len(r.unknown) == 0 }

func (r *Rendered) unknownAt(p path) bool {
	return slices.ContainsFunc(r.unknown, func(u path) bool { return len(u) <= len(p) && slices.Equal(u, p[:len(u)]) })
}

func (r *Rendered) leaves(visit func(leaf)) {
	w, metadata := &walker{kind: kindOf(r.Kind), visit: visit}, mapAt(r.body, "metadata")
	w.object(r.body)
	w.metadata(metadata, func(string) bool { return r.Clone || w.kind.closedLabels })
	w.owners(r.owners, true)
	w.owners(r.sourceOwners, absent{true})
}

// secretData returns a Secret's data as the API server spells it, or nil if there is none.
func secretData(data, stringData any) any {
	if data == cel.NotRepeatable || stringData == cel.NotRepeatable {
		return cel.NotRepeatable
	}
	merged := map[string]any{}
	encoded, _ := data.(map[string]any)
	for key, value := range encoded {
		text, _ := value.(string)
		// Base64 may come in lines.
		merged[key] = strings.ReplaceAll(strings.ReplaceAll(text, "\n", ""), "\r", "")
	}
	plain, _ := stringData.(map[string]any)
	for key, value := range plain {
		if text, _ := value.(string); text == cel.NotRepeatable {
			merged[key] = text
		} else {
			merged[key] = base64.StdEncoding.EncodeToString([]byte(text))
		}
	}
	if len(merged) == 0 {
		return nil
	}
	return merged
}

// asStored returns a copy. For a built-in kind it goes through the Go type, as a write does: that
// spells quantities one way, and drops what is empty or is no field of the kind.
func asStored(given map[string]any, gvk schema.GroupVersionKind) map[string]any {
	typed, err := scheme.Scheme.New(gvk)
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(cel.Repeatable(given), typed)
	}
	var stored map[string]any
	if err == nil {
		stored, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	}
	if err != nil {
		return runtime.DeepCopyJSON(given)
	}
	return onlyGiven(given, stored).(map[string]any)
}

// onlyGiven leaves out the zero values that the Go type adds, since the API server may put defaults in their place.
func onlyGiven(given, stored any) any {
	switch g := given.(type) {
	case map[string]any:
		members, _ := stored.(map[string]any)
		kept := map[string]any{}
		for key, member := range g {
			if value := onlyGiven(member, members[key]); value != nil {
				kept[key] = value
			}
		}
		if stored == nil && len(kept) == 0 {
			return nil
		}
		return kept
	case []any:
		elements, _ := stored.([]any)
		for i := range min(len(g), len(elements)) {
			elements[i] = onlyGiven(g[i], elements[i])
		}
	case bool:
		if !g && stored == nil {
			return absent{true}
		}
	case string:
		if g == cel.NotRepeatable {
			return g
		}
	case nil:
		if stored != "" {
			return nil
		}
	}
	return stored
}
