// Package drift compares an object with what its policy renders. It is pure, and what it
// returns names fields and never their values.
package drift

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
)

// MaxFields is the most fields that a record or a finding names.
const MaxFields = 20

// Difference is how a live object differs from its rendering. It is empty if it does not.
type Difference struct {
	// Fields are sorted paths, such as roleRef or data.password.
	Fields []string
	// paths are the same fields, in no order.
	paths []path
	// added are those of them that the policy does not render.
	added []path
}

// Compare returns the fields that the policy renders otherwise, and the additions that change access or limits.
// managers are Kyverno's field managers.
func Compare(rendered *Rendered, live *unstructured.Unstructured, managers []string) Difference {
	var d Difference
	found := sets.New[string]()
	differs := func(l leaf) {
		p := l.path[:l.shown]
		for len(p) > 1 && p[len(p)-1].key == "" {
			p = p[:len(p)-1]
		}
		if !found.Has(p.String()) {
			found.Insert(p.String())
			d.paths = append(d.paths, slices.Clone(p))
		}
	}
	wanted, present := map[uint64]leaf{}, map[uint64]uint64{}
	rendered.leaves(func(l leaf) {
		l.path = slices.Clone(l.path)
		wanted[l.at] = l
	})
	liveLeaves(live, managers, func(l leaf) {
		present[l.at] = l.value
		if want, isRendered := wanted[l.at]; l.closed && (!isRendered || want.forbidden) && !rendered.unknownAt(l.path) {
			differs(l)
			d.added = append(d.added, slices.Clone(l.path[:l.shown]))
		}
	})
	for at, l := range wanted {
		if value, exists := present[at]; !l.unknown && (exists || !l.omittable) && (exists && value == l.value) == l.forbidden {
			differs(l)
		}
	}
	d.Fields = sets.List(found)
	return d
}

// Drifted reports whether any field differs.
func (d Difference) Drifted() bool { return len(d.Fields) > 0 }

// BeyondMetadata reports whether more than labels, annotations and owners differ.
func (d Difference) BeyondMetadata() bool {
	return slices.ContainsFunc(d.paths, func(p path) bool { return p[0].key != "metadata" })
}

// Shown is Fields, cut to a length that a record can hold.
func (d Difference) Shown() []string {
	shown := slices.Clone(d.Fields[:min(len(d.Fields), MaxFields)])
	for i, field := range shown {
		if len(field) > maxField {
			shown[i] = strings.ToValidUTF8(field[:maxField], "")
		}
	}
	return shown
}

// maxField leaves room for the longest key of a Secret or a label.
const maxField = 350
