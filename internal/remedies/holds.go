package remedies

import (
	"slices"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// This file has the remedies for an object that is held, or kept.

// Caution is what to make sure of before a hold is approved.
type Caution struct {
	Reason api.Reason `json:"reason"`
	Text   string     `json:"remedy"`
}

// Cautions has those of all that an approval of the Cleanups releases. That of a protected
// kind comes first, even if the object is held for another reason.
func Cautions(cleanups []*api.Cleanup) []Caution {
	var first, rest []Caution
	add := func(to *[]Caution, state State, reason api.Reason) {
		if one := (Caution{reason, caution(state, reason)}); one.Text != "" && !slices.Contains(*to, one) {
			*to = append(*to, one)
		}
	}
	for _, c := range cleanups {
		for _, d := range c.Releasable() {
			if d.Reason == api.ProtectedKind || (d.Protected && deletes(StateOf(c), d.Reason)) {
				add(&first, StateOf(c), api.ProtectedKind)
			}
			if d.Reason != api.ProtectedKind {
				add(&rest, StateOf(c), d.Reason)
			}
		}
	}
	return append(first, rest...)
}

// deletes reports whether an approval of that hold has the object deleted.
func deletes(state State, hold api.Reason) bool { return state != Drifted || !hold.HoldsUpdate() }

func caution(state State, reason api.Reason) string {
	switch r := rows[reason]; {
	case r == nil:
		return ""
	case state == Drifted && r.beforeRepair != "":
		return r.beforeRepair
	default:
		return r.before
	}
}

// cautions has that of a protected kind first, if the command would delete one.
func (p problem) cautions() report.Steps {
	own, kinds := say(caution(p.state, p.Reason)), p.releases()
	if p.Reason == api.Delayed {
		own = steps(say("Nothing, unless it cannot wait for the delay."), own)
	}
	protected := p.protected() || (len(kinds) > 0 && kinds[0].Protected)
	if protected && p.Reason != api.ProtectedKind && deletes(p.state, p.Reason) {
		return steps(say(caution(p.state, api.ProtectedKind)), own)
	}
	return own
}

func (p problem) releases() api.KindCounts {
	if p.record == nil {
		return nil
	}
	return api.CountKinds(p.record.Releasable())
}

// release is the remedy for every hold that an approval ends.
func release(p problem) report.Steps {
	switch {
	case p.state == Leftover && p.Reason == api.ProtectedKind:
		return steps(p.cautions(), run("Then prune it:", p.prune()))
	case p.state == Leftover:
		return steps(p.cautions(), run("`prune` skips it, so delete it yourself:", kubectl("delete", p.Downstream)))
	case p.record == nil && p.state == Orphan && p.Reason == api.UnprovenOrigin:
		// Copies get a Cleanup only up to a limit, and Kyverno does not put back what it has not generated.
		return steps(p.cautions(), run("It has no Cleanup to approve, so delete it yourself:", kubectl("delete", p.Downstream)), p.orKeep())
	case p.record == nil:
		return steps(p.cautions(), say("It has no Cleanup to approve yet. A server in enforce mode opens one within two sweeps."), p.orKeep())
	case p.Unled:
		return say("No replica is known to lead, so an approval would not be carried out. Mend that first.")
	case !p.record.AwaitsApproval():
		return say("Nothing. It is approved.")
	case p.Reason == api.OverBudget:
		policy := []string{"--policy", p.record.Spec.Policy.String()}
		return steps(p.cautions(), look("See all that is held:", p.Approve(policy, "--dry-run")),
			run("Then approve it:", p.Approve(policy, "--shown", p.digests[policy[1]])))
	}
	held, text := p.record.Releasable(), "Then approve"
	if p.state == Drifted && p.Reason.HoldsUpdate() {
		text += " the update"
	} else if p.state == Drifted {
		text += ", to have it deleted and generated again"
	}
	if len(held) > 1 {
		text += ". That releases " + p.releases().String()
	}
	approve := run(text+":", p.Approve([]string{p.record.Name}, "--shown", api.Digest(held)))
	if p.state == Drifted {
		return steps(look("See what differs:", p.diff()), p.cautions(), approve)
	}
	return steps(p.cautions(), approve, p.orKeep())
}

// orKeep is empty for drift: a request to keep stops no update.
func (p problem) orKeep() report.Steps {
	if p.state != Orphan {
		return nil
	}
	return instead("Or keep it:", p.Keep(p.Downstream))
}

func policyGone(p problem) report.Steps {
	switch skips := p.Particulars.PruneSkips; {
	case p.state == Unadopted, p.state == Drifted:
		return run("Hand it over:", p.adopt())
	case skips != "":
		p.state, p.Reason = Leftover, skips
		return steps(say("Nothing, if the policy is coming back. "+Cause(skips)), p.remedy())
	case p.protected():
		return steps(say("Nothing, if the policy is coming back. "+caution(p.state, api.ProtectedKind)), run("Then prune it:", p.prune()))
	}
	return run("If the policy is not coming back, delete what it left:", p.prune())
}

func cleanupOff(p problem) report.Steps {
	const stays = "Nothing, if it is meant to stay."
	by := p.Particulars.KeptBy
	var undo []report.Steps
	for _, policy := range by.Policies {
		undo = append(undo, run("To end that for all of the policy's objects:", unannotate(policyObject(policy))))
	}
	// A ClusterPolicy's labels do not have the trigger's name.
	if by.Trigger && p.Trigger.Name != "" {
		undo = append(undo, run("To end that for all of the trigger's objects:", unannotate(p.Trigger)))
	}
	// Before the record: keep --undo refuses while the object has the annotation.
	if by.Object {
		undo = append(undo, run("To let it go:", unannotate(p.Downstream)))
	}
	if by.Record {
		undo = append(undo, run("To take the request back:", p.Keep(p.Downstream, "--undo")))
	}
	if len(undo) == 0 {
		return steps(say(stays+" Otherwise remove the annotation that the message names."), instead("If it names a request to keep, take that back:", p.Keep(p.Downstream, "--undo")))
	}
	return steps(slices.Insert(undo, 0, say(stays))...)
}

func deleteByHand(p problem) report.Steps {
	if p.state == Drifted {
		return steps(run("If nothing in it is needed, delete it yourself:", kubectl("delete", p.Downstream)), p.generate("Then"))
	}
	return run("If it should go, delete it yourself:", kubectl("delete", p.Downstream))
}
