package cel

import (
	"slices"
	"strings"
)

// MayName is false only if the policy's text proves that it never generates an object of that name.
func (p *Policy) MayName(name string) bool {
	return !p.understood() || slices.ContainsFunc(p.names, func(n pattern) bool { return n.matches(name) })
}

// StaysInNamespace is true only if the text proves that every namespaced object goes into the
// trigger's own namespace. It says nothing of cluster-scoped objects, for which Kyverno ignores the namespace.
func (p *Policy) StaysInNamespace() bool {
	return p.Namespace != "" || (p.understood() && !p.leavesNamespace)
}

func (p *Policy) understood() bool { return p.Err == nil && len(p.unknownFields) == 0 }

// generates notes that objects of these names may go into the namespace.
func (p *Policy) generates(names patterns, namespace shape) {
	p.names = p.names.or(names)
	switch namespace.path {
	case "object.metadata.namespace", "request.object.metadata.namespace", "request.namespace", "namespaceObject.metadata.name":
	case "object.metadata.name", "request.object.metadata.name", "request.name":
		p.leavesNamespace = p.leavesNamespace || slices.ContainsFunc(p.include, beyondNamespaces)
	default:
		p.leavesNamespace = true
	}
}

func beyondNamespaces(r rule) bool {
	return slices.ContainsFunc(r.APIGroups, func(group string) bool { return group != "" }) ||
		slices.ContainsFunc(r.Resources, func(name string) bool {
			base, _, _ := strings.Cut(name, "/")
			return base != namespaces.Resource
		})
}

// These keep the analysis small whatever the text. Beyond them, less is proven.
const (
	maxAffix    = 253
	maxPatterns = 64
)

// pattern is the strings with a prefix and a suffix. An exact one is a single string, which is both.
type pattern struct {
	prefix, suffix string
	exact          bool
}

func (p pattern) matches(s string) bool {
	if p.exact {
		return s == p.prefix
	}
	return strings.HasPrefix(s, p.prefix) && strings.HasSuffix(s, p.suffix)
}

func (p pattern) plus(q pattern) pattern {
	sum := pattern{p.prefix, q.suffix, p.exact && q.exact}
	if p.exact {
		sum.prefix += q.prefix
	}
	if q.exact {
		sum.suffix = p.suffix + q.suffix
	}
	if len(sum.prefix) > maxAffix || len(sum.suffix) > maxAffix {
		return pattern{prefix: sum.prefix[:min(len(sum.prefix), maxAffix)]}
	}
	return sum
}

// patterns are alternatives.
type patterns []pattern

func anyString() patterns       { return patterns{{}} }
func exactly(s string) patterns { return patterns{{s, s, true}} }

func (a patterns) or(b patterns) patterns {
	a = slices.Clone(a)
	for _, p := range b {
		if !slices.Contains(a, p) {
			a = append(a, p)
		}
	}
	if len(a) > maxPatterns {
		return anyString()
	}
	return a
}

func (a patterns) plus(b patterns) patterns {
	if len(a)*len(b) > maxPatterns {
		return anyString()
	}
	var sums patterns
	for _, p := range a {
		for _, q := range b {
			sums = append(sums, p.plus(q))
		}
	}
	return sums
}
