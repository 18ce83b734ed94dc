package index

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// tally is kept per policy, so that no question needs a walk over the triggers.
type tally struct {
	entries, matches int
	// failed are the entries that may end differently next time.
	failed map[*Entry]struct{}
	// overLimit counts the entries that a limit stopped, and limit is what the last one said.
	overLimit int
	limit     string
}

type wanted struct {
	byObject map[uint64][]*Entry
	tallies  map[*cel.Policy]*tally
	// incomplete are the entries that match, or might, and may want more than they name. They
	// are under the one namespace that they can generate in, or else under "".
	incomplete map[string]map[*cel.Policy]map[*Entry]struct{}
}

func newWanted() wanted {
	return wanted{map[uint64][]*Entry{}, map[*cel.Policy]*tally{}, map[string]map[*cel.Policy]map[*Entry]struct{}{}}
}

func (w wanted) tallyOf(p *cel.Policy) tally {
	if t := w.tallies[p]; t != nil {
		return *t
	}
	return tally{}
}

// set replaces the trigger's entry for any revision of a policy. e may be nil.
func (w wanted) set(t *trigger, p *cel.Policy, e *Entry) {
	if old := t.entry(p); old != nil {
		t.entries = slices.DeleteFunc(t.entries, func(other *Entry) bool { return other == old })
		for _, key := range old.names() {
			unlink(w.byObject, hash(key), old)
		}
		w.count(old, -1)
	}
	if e != nil {
		t.entries = append(t.entries, e)
		for _, key := range e.names() {
			w.byObject[hash(key)] = append(w.byObject[hash(key)], e)
		}
		w.count(e, +1)
	}
}

// count adds an entry, or with -1 takes it away.
func (w wanted) count(e *Entry, n int) {
	t := w.tallies[e.Policy]
	if t == nil {
		t = &tally{failed: map[*Entry]struct{}{}}
		w.tallies[e.Policy] = t
	}
	if t.entries += n; t.entries == 0 {
		delete(w.tallies, e.Policy)
	}
	if e.Verdict.Result == cel.Match {
		t.matches += n
	}
	if delete(t.failed, e); n > 0 && e.mayRecover() {
		t.failed[e] = struct{}{}
	}
	switch cel.OverLimit {
	case e.Verdict.Cause:
		t.overLimit, t.limit = t.overLimit+n, cmp.Or(t.limit, e.Verdict.String())
	case e.Wanted.Incomplete:
		t.overLimit, t.limit = t.overLimit+n, cmp.Or(t.limit, e.Wanted.Detail)
	}
	if e.Verdict.MightMatch() && e.Wanted.Incomplete != "" {
		w.countIncomplete(e, n)
	}
}

func (w wanted) countIncomplete(e *Entry, n int) {
	p, namespace := e.Policy, e.Policy.Namespace
	if p.StaysInNamespace() {
		namespace = e.trigger.home()
	}
	if w.incomplete[namespace] == nil {
		w.incomplete[namespace] = map[*cel.Policy]map[*Entry]struct{}{}
	}
	byPolicy := w.incomplete[namespace]
	if byPolicy[p] == nil {
		byPolicy[p] = map[*Entry]struct{}{}
	}
	if byPolicy[p][e] = struct{}{}; n < 0 {
		delete(byPolicy[p], e)
	}
	if len(byPolicy[p]) == 0 {
		delete(byPolicy, p)
	}
	if len(byPolicy) == 0 {
		delete(w.incomplete, namespace)
	}
}

// WantedBy returns the entries that want an object, or might.
func (x *Index) WantedBy(key cel.Key) []*Entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.DeleteFunc(slices.Clone(x.wanted.byObject[hash(key)]), func(e *Entry) bool { return !e.Names(key) })
}

// PossibleSharer returns a trigger for which some policy may generate the object, whose set is
// incomplete and that is not ruled out by skip. Of several it always returns the same.
func (x *Index) PossibleSharer(o *downstream.Object, skip func(*Entry) bool) *Entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	namespaces := slices.Values([]string{"", o.Namespace})
	if o.Namespace == "" {
		// Kyverno drops the namespace of a cluster-scoped kind.
		namespaces = maps.Keys(x.wanted.incomplete)
	}
	var first *Entry
	for namespace := range namespaces {
		for p, entries := range x.wanted.incomplete[namespace] {
			if !policies.MayGenerate(p, o.Key, x.options.Catalog) {
				continue
			}
			for e := range entries {
				if (first == nil || cmp.Or(cmp.Compare(e.trigger.uid, first.trigger.uid), cmp.Compare(p.Name, first.Policy.Name)) < 0) &&
					p.MayGenerateFor(e.trigger.home(), e.trigger.name, o.Key) && !x.accountedFor(e, o.GroupKind) && !skip(e) {
					first = e
				}
			}
		}
	}
	return first
}

// accountedFor reports whether the names that an entry can never yield are taken to be those of its own downstreams.
func (x *Index) accountedFor(e *Entry, kind schema.GroupKind) bool {
	subject := e.Subject()
	return !passing(e.Wanted.Incomplete) && slices.ContainsFunc(x.inventory.bySubject[hash(subject)], func(o *downstream.Object) bool {
		return o.Subject == subject && o.GroupKind == kind
	})
}

// Matches counts the triggers that match a policy.
func (x *Index) Matches(p *cel.Policy) int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.wanted.tallyOf(p).matches
}

// OverLimit describes the evaluations of a policy that a limit stopped, or returns "".
func (x *Index) OverLimit(p *cel.Policy) string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if t := x.wanted.tallyOf(p); t.overLimit > 0 {
		return t.limit
	}
	return ""
}
