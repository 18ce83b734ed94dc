package index

import (
	"sync"
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

// cause is why triggers are evaluated.
type cause uint8

const (
	updated cause = iota
	relabelled
	listed
	revised
	// refreshed alone leaves the entries as good as they were, so nothing waits for it.
	refreshed
	// rechecked is a refresh that only those wait for who asked for it.
	rechecked
	// lookedUp is a refresh for a change that a watch saw to a looked-up object.
	lookedUp
	causes
)

// urgent causes make lookups of their own, and never use what an older change remembers.
func (c cause) urgent() bool { return c <= relabelled || c >= rechecked }

// priority puts watch events before rechecks. Otherwise a long recheck leaves the index stale, and blocks deletions.
func (c cause) priority() int {
	switch {
	case c <= relabelled:
		return 0
	case c >= rechecked:
		return 1
	}
	return 2
}

// change is one reason for some policies to evaluate one trigger or many.
type change struct {
	cause    cause
	policies []*cel.Policy
	// from is the state that a watch saw being left, or "".
	from    string
	at      time.Time
	lookups func() pass
	// home and name are those of its triggers, where they all have the same.
	home, name string
	// remaining counts the triggers that have yet to be evaluated for it.
	remaining int
}

func (ts *triggers) newPass() pass {
	return pass{ts.index.options.Reader.Lookups(ts.index.options.Catalog), ts.index.lookups.events.Load()}
}

func (ts *triggers) newChange(cause cause, from string, policies []*cel.Policy) *change {
	c := &change{cause: cause, policies: policies, from: from, at: ts.index.options.Clock.Now(), lookups: sync.OnceValue(ts.newPass)}
	if listing := ts.listing; cause == listed && listing != nil {
		c.lookups = func() pass { return *listing }
	}
	return c
}

// seen says what a watch saw, given the trigger's entry for any revision of the policy.
func (c *change) seen(old *Entry, p *cel.Policy) Seen {
	switch {
	case c.cause == lookedUp:
		return SeenLookup
	case c.cause == updated, c.from != "", c.cause == revised && old != nil && old.Policy.Generation != p.Generation:
		return SeenEdit
	}
	return Unseen
}
