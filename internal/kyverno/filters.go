package kyverno

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// ResourceFilters name the objects that Kyverno ignores.
type ResourceFilters []filter

// filter holds patterns. An empty one matches only an empty value.
type filter struct{ group, version, kind, subresource, namespace, name string }

var (
	bracketed     = regexp.MustCompile(`\[([^][]*)]`)
	versionLike   = regexp.MustCompile(`^(\*|v\d(alpha\d|beta\d)?)$`)
	namespaceKind = schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}
)

// ParseFilters reads entries such as [Kind,namespace,name]. Like Kyverno, it
// skips what it does not understand. It never returns nil.
func ParseFilters(text string) ResourceFilters {
	filters := ResourceFilters{}
	for _, entry := range bracketed.FindAllStringSubmatch(text, -1) {
		fields := strings.Split(entry[1], ",")
		if f, ok := parseKind(fields[0]); ok && len(fields) <= 3 {
			fields = append(fields, "", "")
			f.namespace, f.name = fields[1], fields[2]
			filters = append(filters, f)
		}
	}
	return filters
}

// parseKind reads [[group/]version/]kind[/subresource], where a dot may stand for the last slash.
func parseKind(text string) (filter, bool) {
	last := strings.LastIndex(text, "/") + 1
	parts := strings.Split(text[:last]+strings.ReplaceAll(text[last:], ".", "/"), "/")
	// Fill in what was left out at the front, then at the back.
	switch n := len(parts); {
	case text == "" || n > 4:
		return filter{}, false
	case n == 1, n == 2 && !versionLike.MatchString(parts[0]), n == 2 && parts[0] == "*" && parts[1] == strings.ToLower(parts[1]):
		parts = slices.Insert(parts, 0, "*", "*")
	case n < 4 && versionLike.MatchString(parts[0]):
		parts = slices.Insert(parts, 0, "*")
	}
	parts = append(parts, "")
	return filter{group: parts[0], version: parts[1], kind: parts[2], subresource: parts[3]}, true
}

// Filters reports whether Kyverno's resourceFilters are known to make it ignore an object.
func (s Settings) Filters(gvk schema.GroupVersionKind, namespace, name string) bool {
	return slices.ContainsFunc(s.ResourceFilters, func(f filter) bool {
		if !glob(f.kind, gvk.Kind) || !glob(f.group, gvk.Group) || !glob(f.version, gvk.Version) || !glob(f.subresource, "") {
			return false
		}
		// A filter on a namespace covers the Namespace itself too.
		return (glob(f.namespace, namespace) && glob(f.name, name)) || (gvk == namespaceKind && glob(f.namespace, name))
	})
}

// FilteredNamespaces returns, sorted, the namespaces that a filter names literally and covers wholly.
func (s Settings) FilteredNamespaces() []string {
	var names []string
	for _, f := range s.ResourceFilters {
		whole := f.group == "*" && f.version == "*" && f.kind == "*" && f.name == "*" && glob(f.subresource, "")
		if whole && len(validation.IsDNS1123Label(f.namespace)) == 0 {
			names = append(names, f.namespace)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// glob knows only * and ?. path.Match would also give a meaning to / and \, which names may hold.
func glob(pattern, text string) bool {
	var afterStar, untried string
	starred := false
	for text != "" {
		switch {
		case strings.HasPrefix(pattern, "*"):
			pattern = pattern[1:]
			starred, afterStar, untried = true, pattern, text
		case strings.HasPrefix(pattern, "?"):
			pattern, text = pattern[1:], dropRune(text)
		case pattern != "" && pattern[0] == text[0]:
			pattern, text = pattern[1:], text[1:]
		case starred:
			untried = dropRune(untried)
			pattern, text = afterStar, untried
		default:
			return false
		}
	}
	return strings.TrimLeft(pattern, "*") == ""
}

func dropRune(text string) string {
	_, size := utf8.DecodeRuneInString(text)
	return text[size:]
}
