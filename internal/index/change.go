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
	causes
)

// urgent causes make lookups of their own, and never use what an older change remembers.
func (c cause) urgent() bool { return c <= relabelled || c == rechecked }

// priority puts watch events before rechecks. Otherwise a long recheck leaves the index stale, and blocks deletions.
func (c cause) priority() int {
	switch {
	case c <= relabelled:
		return 0
	case c == rechecked:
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
	lookups func() cel.Cluster
	// home and name are those of its triggers, where they all have the same.
	home, name string
	// remaining counts the triggers that have yet to be evaluated for it.
	remaining int
}

func (ts *triggers) lookups() cel.Cluster {
	return ts.index.options.Reader.Lookups(ts.index.options.Catalog)
}

func (ts *triggers) newChange(cause cause, from string, policies []*cel.Policy) *change {
	c := &change{cause: cause, policies: policies, from: from, at: ts.index.options.Clock.Now(), lookups: sync.OnceValue(ts.lookups)}
	if listing := ts.listing; cause == listed && listing != nil {
		c.lookups = func() cel.Cluster { return listing }
	}
	return c
}
