package decide

import (
	"fmt"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// Sharer is a trigger that names an object, or whose wanted set is incomplete and may include it.
type Sharer struct {
	Policy  api.PolicyRef
	Trigger cel.Key
	// Named is set if it names the object, or did when its evaluation began to fail. Matched goes likewise.
	Named, Matched bool
	// Filtered is set if Kyverno ignores the trigger.
	Filtered bool
	// Differs is set unless it is known to render the same access under that name. Only the gate finds that out.
	Differs bool
	// Doubt says what is not known about it.
	Doubt string
}

func (c Sharer) String() string { return fmt.Sprintf("%s, under policy %s,", c.Trigger, c.Policy) }

// UnknownSharer is a policy that may generate an object, and whose triggers are not all known.
type UnknownSharer struct {
	Policy *cel.Policy
	Why    string
	// Lasting is set if waiting will not help.
	Lasting bool
}

// Ignores reports whether a sharer has no say: Kyverno generates nothing for a filtered
// trigger, and what the object's own trigger wants is known better from its candidate.
func (f Facts) Ignores(c Sharer) bool {
	return c.Filtered || (c.Trigger == f.Object.Subject.Trigger &&
		slices.ContainsFunc(f.Candidates, func(own Candidate) bool { return own.Policy.String() == c.Policy.String() }))
}

func wantedByOther(f *Facts, _ Decision) (Decision, bool) {
	if f.forKyverno() && f.sourceGone() {
		// Whoever wants that name, the clone has the old source's data.
		return Decision{}, false
	}
	for _, c := range f.Sharers {
		if c.Named && c.Matched && !c.Differs && !f.Ignores(c) {
			if c.Doubt != "" {
				return keep(NoOrphan, api.WantedByOther, "%s was last known to want it, and now %s", c, c.Doubt), true
			}
			return keep(NoOrphan, api.WantedByOther, "%s wants it", c), true
		}
	}
	return Decision{}, false
}

// indexNotReady takes an index that is catching up as unknown, never as empty.
func indexNotReady(f *Facts, _ Decision) (Decision, bool) {
	for _, sharer := range f.UnknownSharers {
		if !sharer.Lasting {
			return keep(Undecided, api.IndexNotReady, "another trigger may want it, and %s", sharer.Why), true
		}
	}
	return Decision{}, false
}

// sharersUnlisted is for triggers that we may not list. "auto" does not lift it.
func sharersUnlisted(f *Facts, _ Decision) (Decision, bool) {
	for _, sharer := range f.UnknownSharers {
		if sharer.Lasting {
			return hold(api.PossibleSharer, "it may be shared: %s", sharer.Why), true
		}
	}
	return Decision{}, false
}

// possibleSharer is for a trigger that might want the object.
func possibleSharer(f *Facts, _ Decision) (Decision, bool) {
	if f.auto() {
		return Decision{}, false
	}
	for _, c := range f.Sharers {
		switch {
		case f.Ignores(c):
		case c.Trigger.Kind == "":
			return hold(api.PossibleSharer, "it may be shared: policy %s may generate it too, and %s", c.Policy, c.Doubt), true
		case c.Named:
			return hold(api.PossibleSharer, "it may be shared: %s would generate it too, and %s", c, c.Doubt), true
		default:
			return hold(api.PossibleSharer, "it may be shared: %s may generate it too, and %s", c, c.Doubt), true
		}
	}
	return Decision{}, false
}
