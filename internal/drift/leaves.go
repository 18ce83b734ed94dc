package drift

import (
	"fmt"
	"hash/maphash"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

var seed = maphash.MakeSeed()

func mix(a, b uint64) uint64 { return maphash.Comparable(seed, [2]uint64{a, b}) }

// step is a map's key or, if that is empty, a place in a list.
type step struct {
	key   string
	index int
	// by is the field that identifies the element, and id its value, if the list is not taken in order.
	by, id string
}

func (s step) hash() uint64 {
	if s.by != "" {
		s.index = 0
	}
	return maphash.Comparable(seed, s)
}

type path []step

var plainKey = regexp.MustCompile(`^[\w-]+$`)

// String gives an element by its place even where its name identifies it: a name is a value.
func (p path) String() string {
	var text strings.Builder
	for _, s := range p {
		switch {
		case s.key == "":
			fmt.Fprintf(&text, "[%d]", s.index)
		case plainKey.MatchString(s.key):
			text.WriteString("." + s.key)
		default:
			text.WriteString("[" + strconv.QuoteToASCII(s.key) + "]")
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// leaf is one thing that an object says. Two objects are compared by their leaves.
type leaf struct {
	// path is only valid during the visit. Its first shown steps name the field to a person.
	path  path
	shown int
	// at and value are hashes of the path and of what is there.
	at, value uint64
	// closed is set where a leaf that the policy does not render counts as drift.
	closed bool
	// unknown cannot be repeated, and forbidden must not be there. Only a rendering has these.
	unknown, forbidden bool
	// omittable is an empty value in a custom resource, which its controller's Go type may leave out.
	omittable bool
}

// absent stands in a rendering for a value that must not be there.
type absent struct{ value any }

// walker visits the leaves of one object.
type walker struct {
	kind  kind
	path  path
	visit func(leaf)
}

func (w *walker) object(object map[string]any) {
	for key, value := range object {
		if key == "apiVersion" || key == "kind" || key == "metadata" || key == "status" {
			continue
		}
		depth, closed := w.kind.closed[key]
		if closed && w.kind.filledIn != nil && w.kind.filledIn(object, key) {
			closed = false
		}
		w.below(step{key: key}, value, leaf{shown: depth, closed: closed})
	}
}

// below visits what is one step further down. in has the hash of the path so far, and what the leaves inherit.
func (w *walker) below(s step, value any, in leaf) {
	w.path, in.at = append(w.path, s), mix(in.at, s.hash())
	defer func() { w.path = w.path[:len(w.path)-1] }()
	switch v := value.(type) {
	case nil:
	case absent:
		in.forbidden = true
		w.emit(in, v.value)
	case map[string]any:
		// In a NetworkPolicy, {} selects everything.
		if in.closed && len(w.path) > w.kind.closed[w.path[0].key] {
			w.emit(in, struct{}{})
		}
		for key, member := range v {
			w.below(step{key: key}, member, in)
		}
	case []any:
		w.list(v, in)
	default:
		in.unknown = v == cel.NotRepeatable
		w.emit(in, v)
	}
}

func (w *walker) list(elements []any, in leaf) {
	// The API server and admission plugins add to lists of containers, volumes and the like.
	names := make(map[string]bool, len(elements))
	for _, element := range elements {
		members, _ := element.(map[string]any)
		if name, _ := members["name"].(string); name != "" && name != cel.NotRepeatable {
			names[name] = true
		}
	}
	named := w.kind.builtIn && !in.closed && len(names) == len(elements)
	if !named && (len(elements) > 0 || !w.kind.builtIn) && w.path[len(w.path)-1].key != "tolerations" {
		w.emit(in, [1]int{len(elements)})
	}
	for i, element := range elements {
		s := step{index: i}
		if named {
			s.by, s.id = "name", element.(map[string]any)["name"].(string)
		}
		w.below(s, element, in)
	}
}

func (w *walker) emit(l leaf, value any) {
	if number, isFloat := value.(float64); isFloat && number == math.Trunc(number) && math.Abs(number) < math.MaxInt64 {
		value = int64(number)
	}
	l.omittable = !w.kind.builtIn && w.path[0].key != "metadata" && reflect.ValueOf(value).IsZero()
	if l.path, l.value = w.path, maphash.Comparable(seed, value); l.shown == 0 || l.shown > len(w.path) {
		l.shown = len(w.path)
	}
	w.visit(l)
}
