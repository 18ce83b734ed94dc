package dashboard

import (
	"slices"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// search is the text of the search box: words, and objects as kubectl names them.
type search struct {
	terms []term
	// namespace is the value of -n, which must match in full.
	namespace string
}

type term struct {
	word string
	// kind and name are the word read as KIND/NAME, or else as KIND alone.
	kind  kindName
	name  string
	named bool
}

// subject is what a search sees of a row.
type subject struct {
	objects []v1alpha1.ObjectRef
	texts   []string
}

// fit is how well a term matches.
type fit int

const (
	noFit fit = iota
	partFit
	exactFit
)

func parseSearch(text string) (s search) {
	words := strings.Fields(strings.ToLower(text))
	for i := 0; i < len(words); i++ {
		flag, value, joined := strings.Cut(words[i], "=")
		switch {
		case flag != "-n" && flag != "--namespace":
			kind, name, named := strings.Cut(words[i], "/")
			s.terms = append(s.terms, term{words[i], parseKind(kind), name, named})
		case joined:
			s.namespace = value
		case i+1 < len(words):
			i++
			s.namespace = words[i]
		}
	}
	return s
}

func (s search) empty() bool { return len(s.terms) == 0 && s.namespace == "" }

// best returns the rows that the search finds: first those that it names exactly, and
// among equals by order, if there is one. It describes rows only if there is a search,
// since that is most of a list's cost.
func best[T any](s search, rows []T, describe func(T) subject, order func(a, b T) int) []T {
	ranks := [][]T{rows}
	if !s.empty() {
		ranks = make([][]T, len(s.terms)+1)
		for _, row := range rows {
			if inexact, ok := s.match(describe(row)); ok {
				ranks[inexact] = append(ranks[inexact], row)
			}
		}
	}
	found, start := slices.Concat(ranks...), 0
	for _, rank := range ranks {
		if order != nil {
			slices.SortFunc(found[start:start+len(rank)], order)
		}
		start += len(rank)
	}
	return found
}

// match reports whether every term fits, and how many are not the whole name of an object.
func (s search) match(row subject) (inexact int, ok bool) {
	objects := slices.DeleteFunc(slices.Clone(row.objects), func(o v1alpha1.ObjectRef) bool { return !s.covers(o) })
	if len(objects) == 0 && s.namespace != "" {
		// The words may have been copied from the row's command, whose -n is gpol-reaper's own namespace.
		if !slices.ContainsFunc(row.texts, func(text string) bool { return strings.Contains(text, " -n "+s.namespace+" --shown ") }) {
			return 0, false
		}
		objects = row.objects
	}
	// A page shows a remedy's code without its backticks.
	text := strings.ToLower(strings.ReplaceAll(strings.Join(row.texts, " "), "`", ""))
	for _, t := range s.terms {
		closest := noFit
		for _, o := range objects {
			closest = max(closest, t.fit(o))
		}
		if closest == noFit && !strings.Contains(text, t.word) {
			return 0, false
		}
		if closest != exactFit {
			inexact++
		}
	}
	return inexact, true
}

// closeness is greater for an object that the search names better.
func (s search) closeness(o v1alpha1.ObjectRef) (sum int) {
	if !s.covers(o) {
		return -1
	}
	for _, t := range s.terms {
		sum += int(t.fit(o))
	}
	return sum
}

func (s search) covers(o v1alpha1.ObjectRef) bool {
	return s.namespace == "" || o.Namespace == s.namespace || o.Kind == "Namespace" && o.Name == s.namespace
}

func (t term) fit(o v1alpha1.ObjectRef) fit {
	name := strings.ToLower(o.Name)
	qualified, ofKind := o.Namespace+"/"+name, t.kind.names(o)
	switch {
	case t.word == name, t.word == o.Namespace, t.word == qualified, ofKind && (!t.named || t.name == name || t.name == qualified):
		return exactFit
	case strings.Contains(qualified, t.word), strings.Contains(strings.ToLower(o.Kind), t.word), ofKind && strings.HasPrefix(name, t.name):
		return partFit
	default:
		return noFit
	}
}
