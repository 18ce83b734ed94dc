package drift

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

// Grants says how a binding's role and subjects differ, or returns "". These are the only values that are ever shown.
func (d Difference) Grants(rendered *Rendered, live *unstructured.Unstructured) string {
	if !isBinding(rendered.Kind.GroupKind()) {
		return ""
	}
	var parts []string
	if slices.Contains(d.Fields, "roleRef") {
		parts = append(parts, fmt.Sprintf("it grants %s, and should grant %s", named(mapAt(live.Object, "roleRef")), named(mapAt(rendered.body, "roleRef"))))
	}
	if slices.Contains(d.Fields, "subjects") {
		parts = append(parts, fmt.Sprintf("it names %s, and should name %s", named(mapsAt(live.Object, "subjects")...), named(mapsAt(rendered.body, "subjects")...)))
	}
	return strings.Join(parts, "; ")
}

func named(refs ...map[string]any) string {
	const most = 3
	var names []string
	for _, ref := range refs[:min(len(refs), most)] {
		name := fmt.Sprint(ref["name"])
		if namespace, _ := ref["namespace"].(string); namespace != "" {
			name = namespace + "/" + name
		}
		names = append(names, fmt.Sprintf("%s %.60q", ref["kind"], strings.ReplaceAll(name, cel.NotRepeatable, "?")))
	}
	switch {
	case len(refs) == 0:
		return "nobody"
	case len(refs) > most:
		names = append(names, fmt.Sprint(len(refs)-most, " more"))
	}
	return strings.ReplaceAll(strings.Join(names, " and "), cel.NotRepeatable, "?")
}
