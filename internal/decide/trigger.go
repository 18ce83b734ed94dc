package decide

import (
	"slices"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// byOwnTrigger says whether the trigger on the object's labels wants it.
func byOwnTrigger(f *Facts) Decision {
	if len(f.Candidates) == 0 {
		return keep(Orphan, api.PolicyGone, "no policy named %q exists; it may be coming back", f.Object.Subject.Policy)
	}
	care := func(d Decision) int { return slices.Index([]Proof{Orphan, Undecided, NoOrphan}, d.Proof) }
	var own Decision
	for i, c := range f.Candidates {
		// Every policy of that name must agree, so the most careful answer stands.
		if d := under(c, f.Object.Key); i == 0 || care(d) > care(own) {
			own = d
		}
	}
	switch {
	case !f.forKyverno() || own.Transient():
	case !f.anyPolicy(func(c Candidate) bool { return !c.Trigger.Terminating }):
		// Kyverno deletes when the trigger's deletion begins, and does not ask again when it ends.
		return remove(api.TriggerGone, "its trigger is being deleted")
	case f.sourceGone():
		return keep(Undecided, api.SetIncomplete, "the object that it was cloned from is gone")
	}
	return own
}

func under(c Candidate, object cel.Key) Decision {
	t := c.Trigger
	switch {
	case c.Broken:
		return keep(Undecided, api.PolicyBroken, "policy %s does not compile", c.Policy)
	case t.Presence == ReadFailed:
		return keep(Undecided, api.ReadFailed, "its trigger could not be read: %s", t.Problem)
	case t.Presence == Unreadable && !c.GeneratesOnDelete:
		return keep(Undecided, api.TriggerUnreadable, "its trigger cannot be read back: %s", t.Problem)
	case c.GeneratesOnDelete && (t.Presence != Present || t.Namesake):
		return keep(NoOrphan, api.GeneratedOnDelete, "policy %s generates on DELETE or CONNECT, so it outlives its trigger", c.Policy)
	case t.Presence == Gone:
		return remove(api.TriggerGone, "its trigger no longer exists")
	case c.Verdict.Result == cel.Match && slices.Contains(c.Wanted.Keys, object):
		return keep(NoOrphan, api.Wanted, "its trigger matches and generates it")
	case t.Terminating:
		return keep(NoOrphan, api.TriggerTerminating, "its trigger is terminating, and keeps it until it is gone")
	case c.Verdict.Lapsed():
		return remove(api.TriggerUnmatched, "its trigger no longer matches, since "+c.Verdict.String())
	case c.Verdict.Cause == cel.LookupFailed:
		return keep(Undecided, api.ReadFailed, "%s", c.Verdict)
	case c.Verdict.Result != cel.Match:
		return keep(Undecided, api.VerdictUnknown, "%s", c.Verdict)
	case c.Wanted.Incomplete == cel.LookupFailed:
		return keep(Undecided, api.ReadFailed, "%s", c.Wanted.Detail)
	case c.Wanted.Incomplete != "":
		return keep(Undecided, api.SetIncomplete, "%s", c.Wanted.Detail)
	default:
		return remove(api.Surplus, "its trigger no longer generates it")
	}
}

func wanted(_ *Facts, own Decision) (Decision, bool) { return own, own.Reason == api.Wanted }

func triggerUnread(_ *Facts, own Decision) (Decision, bool) { return own, own.Transient() }

func notProvenOrphan(_ *Facts, own Decision) (Decision, bool) { return own, own.Action != Delete }

func unprovenDeletion(f *Facts, own Decision) (Decision, bool) {
	return hold(api.UnprovenDeletion, "%s", deletion(f, own).Message), own.Action != Delete && len(f.Candidates) > 0
}

// doubting returns the first policy under which we have a doubt of our own. "auto" lifts those.
func (f *Facts) doubting(doubt func(Candidate) bool) (Candidate, bool) {
	if i := slices.IndexFunc(f.Candidates, func(c Candidate) bool { return c.Cleanup != annotation.Auto && doubt(c) }); i >= 0 {
		return f.Candidates[i], true
	}
	return Candidate{}, false
}

func noUpdateRule(f *Facts, _ Decision) (Decision, bool) {
	c, found := f.doubting(func(c Candidate) bool {
		return c.Trigger.Presence == Present && c.Verdict.Lapsed() && !c.GeneratesOnUpdate
	})
	return hold(api.NoUpdateRule, "Kyverno does not generate on its trigger's updates under policy %s, so nothing would generate it again", c.Policy), found
}

func missingKey(f *Facts, _ Decision) (Decision, bool) {
	c, found := f.doubting(func(c Candidate) bool {
		return c.Trigger.Presence == Present && c.Verdict.Cause == cel.MissingKey && !c.Witnessed
	})
	return hold(api.MissingKey, "%s; a typo in the policy would look the same", c.Verdict), found
}

func possiblyRenamed(f *Facts, _ Decision) (Decision, bool) {
	_, found := f.doubting(func(c Candidate) bool {
		return c.Trigger.Presence == Present && c.Verdict.Result == cel.Match && c.MissingSibling
	})
	return hold(api.PossiblyRenamed, "its trigger wants another %s that is missing; a webhook may have renamed that to this", f.Object.Kind), found
}

func overBudget(f *Facts, _ Decision) (Decision, bool) {
	return hold(api.OverBudget, "the sweep found more orphans of policy %s than it may delete in an hour", f.Object.Subject.Policy), f.OverBudget && !f.auto()
}
