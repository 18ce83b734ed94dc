package diff

import (
	"fmt"
	"maps"
	"reflect"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
)

// object has both sides. before is nil if it does not exist, and after is nil if no policy wants it.
type object struct {
	ref           api.ObjectRef
	before, after map[string]any
}

// losing adds labels and annotations to the side that is live. If nothing else differs, that side is still nil.
func (o object) losing(dropped map[string]map[string]string) object {
	if len(dropped) == 0 {
		return o
	} else if o.before == nil {
		o.before = o.after
	}
	o.before = copyOf(o.before)
	metadata := copyOf(o.before["metadata"])
	for field, members := range dropped {
		all := copyOf(metadata[field])
		for key, value := range members {
			all[key] = value
		}
		metadata[field] = all
	}
	o.before["metadata"] = metadata
	return o
}

// copyOf returns an empty map for what is none.
func copyOf(value any) map[string]any {
	members, _ := value.(map[string]any)
	copied := map[string]any{}
	maps.Copy(copied, members)
	return copied
}

// masked hides all of its values, or else those that a Secret holds.
func (o object) masked(all bool) object {
	// kubectl's last-applied-configuration repeats a Secret's data.
	hidden := func(path ...string) bool {
		return all || (o.ref.APIVersion == "v1" && o.ref.Kind == "Secret" && path[0] != "type" && (len(path) < 2 || path[0] != "metadata" || path[1] != "labels"))
	}
	return object{o.ref, mask(o.before, o.after, nil, hidden, "before").(map[string]any), mask(o.after, o.before, nil, hidden, "after").(map[string]any)}
}

// mask returns a copy of one side with the marks of kubectl diff, which tell only whether the other side has the same.
func mask(value, other any, path []string, hidden func(path ...string) bool, side string) any {
	switch v := value.(type) {
	case map[string]any:
		others, _ := other.(map[string]any)
		members := maps.Clone(v)
		for key, member := range v {
			members[key] = mask(member, others[key], append(path, key), hidden, side)
		}
		return members
	case []any:
		others, _ := other.([]any)
		elements := make([]any, len(v))
		for i, element := range v {
			var opposite any
			if i < len(others) {
				opposite = others[i]
			}
			elements[i] = mask(element, opposite, path, hidden, side)
		}
		return elements
	}
	switch {
	case !hidden(path...):
		return value
	case other == nil || reflect.DeepEqual(value, other):
		return "***"
	}
	return "*** (" + side + ")"
}

// fileName is the one that kubectl diff gives an object.
func (o object) fileName() string {
	gvk := o.ref.GroupVersionKind()
	return display.Line(strings.TrimPrefix(strings.Join([]string{gvk.Group, gvk.Version, gvk.Kind, o.ref.Namespace, o.ref.Name}, "."), "."))
}

func (o object) unified() (string, error) {
	var texts [2]strings.Builder
	for i, side := range []map[string]any{o.before, o.after} {
		if side == nil {
			continue
		}
		if err := display.YAML(&texts[i], o.named(side)); err != nil {
			return "", err
		}
	}
	live, merged := "LIVE/"+o.fileName(), "MERGED/"+o.fileName()
	var note string
	if o.after == nil {
		note = "# Not wanted any more. It stays until you prune it.\n"
	}
	return note + fmt.Sprintf("diff -u -N %s %s\n%s", live, merged, udiff.Unified(live, merged, display.Lines(texts[0].String()), display.Lines(texts[1].String()))), nil
}

// named adds what identifies the object, which is never masked.
func (o object) named(side map[string]any) map[string]any {
	whole, metadata := map[string]any{}, map[string]any{}
	maps.Copy(whole, side)
	given, _ := side["metadata"].(map[string]any)
	for key, value := range given {
		if members, isMap := value.(map[string]any); !isMap || len(members) > 0 {
			metadata[key] = value
		}
	}
	if metadata["name"] = o.ref.Name; o.ref.Namespace != "" {
		metadata["namespace"] = o.ref.Namespace
	}
	whole["apiVersion"], whole["kind"], whole["metadata"] = o.ref.APIVersion, o.ref.Kind, metadata
	return whole
}
