package index

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// Entry is what one trigger wants, or might want, under one policy.
type Entry struct {
	Policy  *cel.Policy
	Verdict cel.Verdict
	Wanted  cel.Set

	trigger *trigger
	// Only the feed's goroutine uses these.
	digest  uint64
	due     bool
	dueFrom string
}

// Subject returns the policy and the trigger as a downstream's labels would.
func (e *Entry) Subject() downstream.Subject {
	return downstream.Subject{Policy: e.Policy.Name, Trigger: e.trigger.key()}
}

// Trigger names the trigger.
func (e *Entry) Trigger() v1alpha1.ObjectRef { return e.trigger.ref() }

func (e *Entry) String() string {
	return fmt.Sprintf("%s, under policy %s,", e.trigger.key(), e.Policy.Key())
}

// tally is kept per policy, so that no question needs a walk over the triggers.
type tally struct {
	entries, matches int
	// retry counts the evaluations that may end differently next time.
	retry int
	// open are the entries that match, or might, and whose set is incomplete.
	open map[*Entry]struct{}
	// overLimit counts the entries that a limit stopped, and limit is what the last one said.
	overLimit int
	limit     string
}

type wanted struct {
	claims  map[cel.Key][]*Entry
	tallies map[*cel.Policy]*tally
}

func newWanted() wanted { return wanted{map[cel.Key][]*Entry{}, map[*cel.Policy]*tally{}} }

func (w wanted) tallyOf(p *cel.Policy) tally {
	if t := w.tallies[p]; t != nil {
		return *t
	}
	return tally{}
}

func (w wanted) replace(t *trigger, entries []*Entry) {
	for _, e := range t.entries {
		if !slices.Contains(entries, e) {
			w.count(e, -1)
		}
	}
	for _, e := range entries {
		if !slices.Contains(t.entries, e) {
			w.count(e, +1)
		}
	}
	t.entries = entries
}

// count adds an entry, or with -1 takes it away.
func (w wanted) count(e *Entry, n int) {
	for _, key := range e.Wanted.Keys {
		if n > 0 {
			w.claims[key] = append(w.claims[key], e)
		} else if w.claims[key] = slices.DeleteFunc(w.claims[key], func(c *Entry) bool { return c == e }); len(w.claims[key]) == 0 {
			delete(w.claims, key)
		}
	}
	t := w.tallies[e.Policy]
	if t == nil {
		t = &tally{open: map[*Entry]struct{}{}}
		w.tallies[e.Policy] = t
	}
	if t.entries += n; t.entries == 0 {
		delete(w.tallies, e.Policy)
	}
	if e.Verdict.Result == cel.Match {
		t.matches += n
	}
	causes := []cel.Cause{e.Verdict.Cause, e.Wanted.Incomplete}
	if slices.Contains(causes, cel.LookupFailed) || slices.Contains(causes, cel.OverLimit) {
		t.retry += n
	}
	switch cel.OverLimit {
	case e.Verdict.Cause:
		t.overLimit, t.limit = t.overLimit+n, cmp.Or(t.limit, e.Verdict.String())
	case e.Wanted.Incomplete:
		t.overLimit, t.limit = t.overLimit+n, cmp.Or(t.limit, e.Wanted.Detail)
	}
	if delete(t.open, e); n > 0 && e.Verdict.MightMatch() && e.Wanted.Incomplete != "" {
		t.open[e] = struct{}{}
	}
}
