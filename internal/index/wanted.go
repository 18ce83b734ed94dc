package index

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/policies"
	"github.com/gpol-reaper/gpol-reaper/internal/stream"
)

// ErrNotFollowed means that the index does not watch a kind for a policy.
var ErrNotFollowed = errors.New("the policy's rules name no served version of that kind")

var errRejudging = errors.New("they are being judged again")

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

// Claims returns the entries that want an object, or might.
func (x *Index) Claims(key cel.Key) []*Entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Clone(x.wanted.claims[key])
}

// PossibleSharer returns another trigger of the policy that may want the object:
// its set is incomplete, and it has no downstream of that kind. Of several it
// always returns the same.
func (x *Index) PossibleSharer(p *cel.Policy, object *downstream.Object) *Entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	var first *Entry
	for e := range x.wanted.tallyOf(p).open {
		subject := e.Subject()
		sameKind := func(o *downstream.Object) bool { return o.GroupKind == object.GroupKind }
		if subject.Trigger != object.Subject.Trigger && !slices.ContainsFunc(x.inventory.bySubject[subject], sameKind) &&
			(first == nil || e.trigger.uid < first.trigger.uid) {
			first = e
		}
	}
	return first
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

// behind says why the entries of a policy do not cover this resource.
func (f *feed) behind(p *cel.Policy) error {
	if f.err == nil && !f.covered[p] {
		return stream.ErrSyncing
	}
	return f.err
}

// BlindSpot is a policy whose wanted sets are not all known.
type BlindSpot struct {
	Policy *cel.Policy
	Why    string
	// Lasting is set if waiting will not help.
	Lasting bool
}

// BlindSpots returns the policies for which "nobody wants it" cannot be said,
// or an error if that goes for all of them.
func (x *Index) BlindSpots() ([]BlindSpot, error) {
	if err := x.Policies.Err(); err != nil {
		return nil, fmt.Errorf("the policies are not known: %w", err)
	}
	if err := x.namespaces.health.Err(); err != nil {
		return nil, fmt.Errorf("the namespaces are not known: %w", err)
	}
	failing, silent := x.triggerStreams.Failing(), x.Catalog.Silent()
	x.mu.RLock()
	defer x.mu.RUnlock()
	var spots []BlindSpot
	add := func(p *cel.Policy, what string, err error, lasting bool) {
		spots = append(spots, BlindSpot{p, fmt.Sprintf("the %s that trigger policy %s are not known: %v", what, p.Key(), err), lasting})
	}
	for _, p := range x.Policies.Set().All {
		feeds, planned := x.plan[p.Policy]
		if !planned {
			add(p.Policy, "objects", stream.ErrSyncing, false)
		}
		for _, f := range feeds {
			if err := cmp.Or(failing[f.resource], f.behind(p.Policy)); err != nil {
				add(p.Policy, f.resource.GroupResource().String(), err, apierrors.IsForbidden(err))
			} else if f.working || len(f.relabelled) > 0 {
				add(p.Policy, f.resource.GroupResource().String(), errRejudging, false)
			}
		}
		if len(silent) == 0 {
			continue
		}
		for _, r := range policies.TriggerResources(p.Policy) {
			if err := silent[r.Group]; err != nil {
				add(p.Policy, r.String(), err, true)
			}
		}
	}
	return spots, nil
}
