package cel

import (
	"slices"
	"strings"
)

// MayName is false only if the policy's text proves that it never generates an object of that name.
func (p *Policy) MayName(name string) bool {
	return !p.understood() || p.names.match(name)
}

// MayGenerateFor is false only if the policy's text proves that one trigger never generates an object of the key's
// namespace and name. namespace is the trigger's, or a Namespace's own name. If it or name is empty, it could be any.
func (p *Policy) MayGenerateFor(namespace, name string, key Key) bool {
	if key.Namespace != "" && namespace != "" && key.Namespace != namespace && p.StaysInNamespace() {
		return false
	}
	return !p.understood() || slices.ContainsFunc(p.targets, func(t target) bool {
		return t.names.of(namespace, name).match(key.Name) && (key.Namespace == "" || t.namespaces.of(namespace, name).match(key.Namespace))
	})
}

// target is what one generator.Apply, or one document of a template, may generate.
type target struct{ namespaces, names patterns }

// StaysInNamespace is true only if the text proves that every namespaced object goes into the
// trigger's own namespace. It says nothing of cluster-scoped objects, for which Kyverno ignores the namespace.
func (p *Policy) StaysInNamespace() bool {
	return p.Namespace != "" || (p.understood() && !p.leavesNamespace)
}

func (p *Policy) understood() bool { return p.Err == nil && len(p.unknownFields) == 0 }

// generates notes that objects of these names may go into the namespace.
func (p *Policy) generates(names patterns, namespace shape) {
	p.names, p.targets = p.names.or(names.of("", "")), append(p.targets, target{namespace.text, names})
	switch marks[namespace.path] {
	case namespaceMark:
	case nameMark:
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

// In a pattern, these bytes stand for the trigger's namespace and name. No valid string has them.
const (
	namespaceMark = "\xfe"
	nameMark      = "\xff"
)

// marks has the paths that read the trigger's namespace or name.
var marks = map[string]string{
	"object.metadata.namespace": namespaceMark, "request.object.metadata.namespace": namespaceMark,
	"request.namespace": namespaceMark, "namespaceObject.metadata.name": namespaceMark,
	"object.metadata.name": nameMark, "request.object.metadata.name": nameMark, "request.name": nameMark,
}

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

// with puts a value in the place of a mark. An empty value could be anything.
func (p pattern) with(mark, value string) pattern {
	if value != "" {
		return pattern{strings.ReplaceAll(p.prefix, mark, value), strings.ReplaceAll(p.suffix, mark, value), p.exact}
	}
	prefix, _, marked := strings.Cut(p.prefix, mark)
	return pattern{prefix, p.suffix[strings.LastIndex(p.suffix, mark)+1:], p.exact && !marked}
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

// of returns the patterns for one trigger.
func (a patterns) of(namespace, name string) patterns {
	filled := make(patterns, len(a))
	for i, p := range a {
		filled[i] = p.with(namespaceMark, namespace).with(nameMark, name)
	}
	return filled
}

func (a patterns) match(s string) bool {
	return slices.ContainsFunc(a, func(p pattern) bool { return p.matches(s) })
}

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
