package index

import (
	"slices"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

// Reevaluate has an entry's trigger evaluated again, because something that it looks up, and that no watch follows, has changed.
func (x *Index) Reevaluate(e *Entry) {
	x.mu.Lock()
	defer x.mu.Unlock()
	t := e.trigger
	if a := t.of.assigned[e.Policy]; a != nil && t.of.has(t) {
		a.queue.markAll(slices.Values([]*trigger{t}), t.namespace, t.of.newChange(lookedUp, "", []*cel.Policy{e.Policy}))
	}
}
