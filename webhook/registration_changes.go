package webhook

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// These bound the API server's work on each update. Beyond them more is compared, which only costs calls.
const (
	maxDepth = 6
	// maxMaps is how many maps the condition looks into.
	maxMaps = 16
	// maxProbes is how many keys of a map are compared one by one. For more, the object's own keys are gone through.
	maxProbes = 4
	// maxKeys keeps that loop far below the API server's cost limit.
	maxKeys = 500
)

// readTree is the keys that are read of a map. A key with a nil tree is read whole.
type readTree map[string]readTree

func (t readTree) add(path []string) {
	child, known := t[path[0]]
	switch {
	case len(path) == 1:
		t[path[0]] = nil
	case !known:
		t[path[0]] = readTree{}
		fallthrough
	case child != nil:
		t[path[0]].add(path[1:])
	}
}

// trim reads whole what is in a map with too many maps in it, and returns how many maps are left.
func (t readTree) trim() int {
	inner, total := 0, 1
	for _, child := range t {
		if child != nil {
			inner, total = inner+1, total+child.trim()
		}
	}
	if inner <= maxMaps/2 {
		return total
	}
	for key := range t {
		t[key] = nil
	}
	return 1
}

// changeCondition returns an expression that holds if an update changes something
// on one of the paths, or "" if every update must be reviewed.
func changeCondition(paths [][]string) string {
	if slices.ContainsFunc(paths, func(path []string) bool { return len(path) == 0 }) {
		return ""
	}
	if len(paths) == 0 {
		return "false"
	}
	for depth := maxDepth; depth > 0; depth-- {
		tree := readTree{}
		for _, path := range paths {
			tree.add(path[:min(len(path), depth)])
		}
		if tree.trim() > maxMaps {
			continue
		}
		if condition := tree.differs("object", "oldObject"); len(condition) <= maxExpression {
			return condition
		}
	}
	return ""
}

// differs spells the comparison of two maps. A map that comes or goes is a change, since has() tells.
func (t readTree) differs(now, before string) string {
	var whole, terms []string
	at := func(key string) string { return fmt.Sprintf("%s[?%s] != %s[?%[2]s]", now, key, before) }
	for _, key := range slices.Sorted(maps.Keys(t)) {
		if t[key] == nil {
			whole = append(whole, key)
			continue
		}
		quoted := strconv.Quote(key)
		isMap := func(parent string) string { return fmt.Sprintf("type(%s[?%s].orValue(null)) == map", parent, quoted) }
		terms = append(terms, fmt.Sprintf("(%s && %s ? %s : %s)",
			isMap(now), isMap(before), t[key].differs(now+"["+quoted+"]", before+"["+quoted+"]"), at(quoted)))
	}
	if len(whole) > maxProbes {
		// The API server turns a constant list into a set.
		terms = append(terms, fmt.Sprintf("(size(%[1]s) + size(%[2]s) > %[3]d ? %[1]s != %[2]s : %[1]s.exists(k, k in %[4]s && %[5]s) || %[2]s.exists(k, !(k in %[1]s) && k in %[4]s))",
			now, before, maxKeys, listOf(whole), at("k")))
	} else {
		for _, key := range whole {
			terms = append(terms, at(strconv.Quote(key)))
		}
	}
	return strings.Join(terms, " || ")
}
