package drift

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// metadata visits the labels and annotations, less those that Kyverno adds. closed picks the labels that count as additions.
func (w *walker) metadata(metadata map[string]any, closed func(label string) bool) {
	for _, field := range []string{"labels", "annotations"} {
		w.path = append(w.path[:0], step{key: "metadata"})
		top := leaf{at: w.path[0].hash()}
		members, isMap := metadata[field].(map[string]any)
		if !isMap {
			w.below(step{key: field}, metadata[field], top)
		}
		w.path = append(w.path, step{key: field})
		for key, value := range members {
			if !downstream.IsMark(key) {
				w.below(step{key: key}, value, leaf{at: mix(top.at, w.path[1].hash()), closed: field == "labels" && closed(key)})
			}
		}
	}
	w.path = w.path[:0]
}

func (w *walker) owners(owners []metav1.OwnerReference, value any) {
	w.path = append(w.path[:0], step{key: "metadata"}, step{key: "ownerReferences"})
	for _, owner := range owners {
		w.below(step{by: "uid", id: string(owner.UID)}, value, leaf{shown: len(w.path)})
	}
	w.path = w.path[:0]
}

func liveLeaves(live *unstructured.Unstructured, managers []string, visit func(leaf)) {
	w, metadata := &walker{kind: kindOf(live.GroupVersionKind()), visit: visit}, mapAt(live.Object, "metadata")
	w.object(live.Object)
	// A clone's label that Kyverno wrote came from the source, so it must go when the source loses it.
	var copied []map[string]any
	if mapAt(metadata, "labels")[downstream.SourceLabel] != nil {
		for _, entry := range mapsAt(metadata, "managedFields") {
			if manager, _ := entry["manager"].(string); slices.Contains(managers, manager) {
				copied = append(copied, mapAt(mapAt(mapAt(entry, "fieldsV1"), "f:metadata"), "f:labels"))
			}
		}
	}
	w.metadata(metadata, func(label string) bool {
		return w.kind.closedLabels || slices.ContainsFunc(copied, func(owned map[string]any) bool { return owned["f:"+label] != nil })
	})
	w.owners(live.GetOwnerReferences(), true)
}

// Managers returns the field managers of the live object that own any of the fields which differ.
func (d Difference) Managers(live *unstructured.Unstructured) (owners []string) {
	for _, entry := range live.GetManagedFields() {
		var fields map[string]any
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		if slices.ContainsFunc(d.paths, func(p path) bool { return owns(fields, p) }) && !slices.Contains(owners, entry.Manager) {
			owners = append(owners, entry.Manager)
		}
	}
	return owners
}

// owns follows a path down to its first list, or to a value that is owned as a whole.
func owns(fields map[string]any, p path) bool {
	for i, s := range p {
		if s.key == "" || (i > 0 && len(fields) == 0) {
			return true
		}
		if fields = mapAt(fields, "f:"+s.key); fields == nil {
			return false
		}
	}
	return true
}
