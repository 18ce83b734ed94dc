package drift

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// Sides returns an object as it is and as it is rendered, for a person to compare. They differ only where Compare
// finds a difference, and the rest of the rendering is their context. live may be nil, and then so is before.
//
// Unlike all else in this package it returns values, which the caller must mask and must not modify.
func Sides(rendered *Rendered, live *unstructured.Unstructured, managers []string) (before, after map[string]any) {
	p := projection{kind: kindOf(rendered.Kind)}
	if live == nil {
		after, _ = shown(rendered.body).(map[string]any)
		return nil, after
	}
	d := Compare(rendered, live, managers)
	p.differences = d.paths
	present, wanted := maps.Clone(live.Object), maps.Clone(rendered.body)
	if slices.Contains(d.Fields, "metadata.ownerReferences") {
		stays := slices.DeleteFunc(live.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
			return slices.ContainsFunc(slices.Concat(rendered.owners, rendered.sourceOwners), func(o metav1.OwnerReference) bool { return o.UID == owner.UID })
		})
		present, wanted = withOwners(present, live.GetOwnerReferences()), withOwners(wanted, append(stays, rendered.owners...))
	}
	return p.members(nil, present, wanted)
}

func withOwners(object map[string]any, owners []metav1.OwnerReference) map[string]any {
	metadata, list := map[string]any{}, []any{}
	for _, o := range owners {
		list = append(list, map[string]any{"kind": o.Kind, "name": o.Name, "uid": string(o.UID)})
	}
	maps.Copy(metadata, mapAt(object, "metadata"))
	metadata["ownerReferences"], object["metadata"] = list, metadata
	return object
}

type projection struct {
	kind        kind
	differences []path
}

// place says whether a path is in a field that differs, and whether it leads to one or is one.
func (p projection) place(at path) (within, leads bool) {
	begins := func(whole, start path) bool {
		return len(start) <= len(whole) && slices.EqualFunc(start, whole[:len(start)], func(a, b step) bool { return a.key == b.key && a.index == b.index })
	}
	for _, d := range p.differences {
		within, leads = within || begins(at, d), leads || begins(d, at)
	}
	return within, leads
}

func (p projection) value(at path, present, wanted any) (before, after any) {
	within, leads := p.place(at)
	if wanted == cel.NotRepeatable {
		return nil, nil
	} else if !within && !leads {
		return shown(wanted), shown(wanted)
	}
	presentMap, hasMap := present.(map[string]any)
	wantedMap, wantsMap := wanted.(map[string]any)
	presentList, hasList := present.([]any)
	wantedList, wantsList := wanted.([]any)
	switch {
	case hasMap && (wantsMap || (wanted == nil && !within)):
		return p.members(at, presentMap, wantedMap)
	case hasList && wantsList:
		return p.elements(at, presentList, wantedList)
	}
	return present, shown(wanted)
}

func (p projection) members(at path, present, wanted map[string]any) (before, after map[string]any) {
	before, after = map[string]any{}, map[string]any{}
	keys := maps.Clone(present)
	maps.Copy(keys, wanted)
	for key := range keys {
		below := append(slices.Clone(at), step{key: key})
		// Outside the closed fields, what is not rendered is a default or another controller's.
		within, leads := p.place(below)
		if _, closed := p.kind.closed[below[0].key]; wanted[key] == nil && !leads && (!within || !closed) {
			continue
		}
		b, a := p.value(below, present[key], wanted[key])
		if b != nil {
			before[key] = b
		}
		if a != nil {
			after[key] = a
		}
	}
	return before, after
}

func (p projection) elements(at path, present, wanted []any) (before, after []any) {
	before, after = []any{}, []any{}
	// Where the list itself differs, it has another length or is compared whole.
	whole, _ := p.place(at)
	for i, want := range wanted {
		j := i
		if name := nameOf(want); name != "" && p.kind.builtIn && !whole {
			j = slices.IndexFunc(present, func(element any) bool { return nameOf(element) == name })
		}
		var have any
		if j >= 0 && j < len(present) {
			have = present[j]
		}
		b, a := p.value(append(slices.Clone(at), step{index: i}), have, want)
		if b != nil {
			before = append(before, b)
		}
		if a != nil {
			after = append(after, a)
		}
	}
	if whole && len(present) > len(wanted) {
		before = append(before, present[len(wanted):]...)
	}
	return before, after
}

func nameOf(element any) string {
	members, _ := element.(map[string]any)
	if name, _ := members["name"].(string); name != cel.NotRepeatable {
		return name
	}
	return ""
}

// shown copies a rendered value, less what cannot be repeated and what Kyverno itself adds.
func shown(value any) any {
	switch v := value.(type) {
	case absent:
		return nil
	case map[string]any:
		members := map[string]any{}
		for key, member := range v {
			if member = shown(member); member != nil && !downstream.IsMark(key) {
				members[key] = member
			}
		}
		if len(members) == 0 && len(v) > 0 {
			return nil
		}
		return members
	case []any:
		elements := []any{}
		for _, element := range v {
			if element = shown(element); element != nil {
				elements = append(elements, element)
			}
		}
		return elements
	case string:
		if v == cel.NotRepeatable {
			return nil
		}
	}
	return value
}
