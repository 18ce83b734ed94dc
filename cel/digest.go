package cel

import (
	"hash/maphash"
	"math/rand/v2"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

var seed = maphash.MakeSeed()

// reads are the paths into an object that a policy's text mentions.
type reads [][]string

func (r *reads) add(path []string) {
	if !slices.ContainsFunc(*r, func(known []string) bool { return slices.Equal(known, path) }) {
		*r = append(*r, path)
	}
}

// MatchReads returns the paths into a trigger that the selectors, conditions and exceptions
// read. An empty path is the whole object. Callers must not modify the paths.
func (p *Policy) MatchReads() [][]string { return slices.Clone(p.matchReads) }

// NamespaceReads is MatchReads for the namespace that holds a trigger, and includes what generate reads.
func (p *Policy) NamespaceReads() [][]string { return slices.Clone(p.namespaceReads) }

// noteMatchReads must run before the variables and spec.generate are compiled.
func (p *Policy) noteMatchReads() {
	p.matchReads = slices.Clone(p.objectReads)
	if p.Covers(namespaces.WithVersion("")) {
		for _, path := range p.namespaceReads {
			p.matchReads.add(path)
		}
	}
}

// Digest condenses the parts of a trigger that the policy reads. If two
// revisions of an object have the same digest, then the change between them
// alters neither the verdict nor the wanted set. Digests last for one process.
func (p *Policy) Digest(object *unstructured.Unstructured) uint64 {
	sum := p.objectReads.digest(object.Object)
	if len(p.namespaceReads) > 0 && object.Object["kind"] == "Namespace" {
		sum = mix(sum, p.NamespaceDigest(object))
	}
	return sum
}

// NamespaceDigest is Digest for the namespace that holds a trigger.
func (p *Policy) NamespaceDigest(namespace *unstructured.Unstructured) uint64 {
	return p.namespaceReads.digest(namespace.Object)
}

func (r reads) digest(object map[string]any) uint64 {
	var sum uint64
	for _, path := range r {
		if len(path) == 0 {
			// Hashing a whole object costs more than evaluating it again.
			return rand.Uint64()
		}
		sum = mix(sum, hashAt(object, path))
	}
	return sum
}

// hashAt tells apart the depths at which a path ends, since has() does.
func hashAt(value any, path []string) uint64 {
	for depth, key := range path {
		parent, ok := value.(map[string]any)
		if !ok {
			return mix(uint64(depth), hashValue(value))
		}
		if value, ok = parent[key]; !ok {
			return uint64(depth)
		}
	}
	return hashValue(value)
}

func hashValue(value any) uint64 {
	switch v := value.(type) {
	case string:
		return maphash.String(seed, v)
	case map[string]any:
		sum := uint64('{')
		for key, member := range v {
			sum += mix(maphash.String(seed, key), hashValue(member))
		}
		return mix(sum, '}')
	case []any:
		sum := uint64('[')
		for _, element := range v {
			sum = mix(sum, hashValue(element))
		}
		return mix(sum, ']')
	case int64, float64, bool, nil:
		return maphash.Comparable(seed, v)
	default:
		return rand.Uint64()
	}
}

func mix(a, b uint64) uint64 { return maphash.Comparable(seed, [2]uint64{a, b}) }
