package drift

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sort"
	"unique"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Digest stands for an object's contents in memory: a hash for each leaf. Objects that say the same share
// one, and equal Digests mean equal contents. It lasts for one process, and its zero value is "not known".
type Digest unique.Handle[string]

const (
	word = 8
	// A packed Digest has the sum of the closed paths, then the sorted hashes. The lowest bit of each says "forbidden".
	forbiddenBit = 1
)

func digestOf(leaves func(visit func(leaf))) Digest {
	words := make([]uint64, 1, 16)
	leaves(func(l leaf) {
		if l.closed && !l.forbidden {
			words[0] += l.at
		}
		if hash := mix(l.at, l.value) &^ forbiddenBit; l.forbidden {
			words = append(words, hash|forbiddenBit)
		} else if !l.unknown {
			words = append(words, hash)
		}
	})
	slices.Sort(words[1:])
	packed := make([]byte, 0, word*len(words))
	for _, w := range words {
		packed = binary.BigEndian.AppendUint64(packed, w)
	}
	return Digest(unique.Make(string(packed)))
}

// Digest condenses the rendering.
func (r *Rendered) Digest() Digest { return digestOf(r.leaves) }

// DigestOf condenses a live object.
func DigestOf(live *unstructured.Unstructured, managers []string) Digest {
	return digestOf(func(visit func(leaf)) { liveLeaves(live, managers, visit) })
}

// Known is false for the zero value.
func (d Digest) Known() bool { return d != Digest{} }

// Fits reports whether a live object surely has what d renders. If not, only Compare can tell.
func (d Digest) Fits(live Digest) bool {
	if !d.Known() || !live.Known() {
		return false
	}
	wanted, present := unique.Handle[string](d).Value(), unique.Handle[string](live).Value()
	at := func(packed string, i int) uint64 { return binary.BigEndian.Uint64([]byte(packed[i*word:][:word])) }
	for i := 1; i < len(wanted)/word; i++ {
		hash := at(wanted, i) &^ forbiddenBit
		_, found := sort.Find(len(present)/word-1, func(j int) int { return cmp.Compare(hash, at(present, j+1)) })
		if found == (hash != at(wanted, i)) {
			return false
		}
	}
	return wanted[:word] == present[:word]
}
