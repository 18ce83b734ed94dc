package decide

import (
	"fmt"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// The actions for a downstream that has drifted, besides Hold.
const (
	// Repair asks Kyverno to generate, which updates the object.
	Repair Action = "repair"
	// Recreate deletes it first.
	Recreate Action = "replace"
	Report   Action = "report"
)

// Drifted is what is known about one downstream that differs from its rendering.
type Drifted struct {
	*Generation
	// Missing is what else the trigger wants and lacks. The same request generates that.
	Missing []cel.Key
	Origin  Loss
	Mode    annotation.Drift
	// Replacement is the table's decision, if no update can mend the object.
	Replacement *Decision
	// ByPerson is set for the repair command, which needs no proof of origin and has no budget.
	ByPerson, Observe, GateOff, OverBudget, Approved bool
}

// Mend says what is done about it. Its message goes on from a sentence that names the fields.
func Mend(f Drifted) Decision {
	d := mend(f)
	if why := reportsOnly(f); why != "" && d.Action != Report {
		would := map[Action]string{Repair: "it would be updated", Recreate: "it would be replaced", Hold: "it would wait for an approval"}
		return Decision{Action: Report, Reason: api.ReportOnly, Message: fmt.Sprintf("%s; otherwise %s", why, would[d.Action]), WouldHold: d.Action == Hold}
	}
	return d
}

func reportsOnly(f Drifted) string {
	switch {
	case f.ByPerson:
	case f.Observe:
		return "gpol-reaper only observes"
	case f.Mode != annotation.DriftRepair:
		return "drift is only reported for this policy"
	}
	return ""
}

func mend(f Drifted) Decision {
	decided := func(action Action, reason api.Reason, message string) Decision {
		return Decision{Action: action, Reason: reason, Message: message}
	}
	g := *f.Generation
	g.MayChangeRandom = true
	obstacle, replacement := Obstacle(&g, api.DownstreamDrifted, f.Missing), f.Replacement
	switch {
	case obstacle != "":
		return decided(Report, api.Unrepairable, obstacle)
	case !f.ByPerson && !Repairable(&g, f.Origin):
		return decided(Report, api.UnprovenGeneration, "nothing proves that Kyverno has generated for this trigger, and a tenant can forge the labels")
	case replacement != nil && f.GateOff:
		return decided(Report, api.Unrepairable, "it must be replaced, and with --gate=off Kyverno would put the old one back")
	case replacement != nil && replacement.Reason == api.Wanted:
		return decided(Report, api.Unrepairable, "a namespaced policy has generated it, so Kyverno skips it for this one; delete that policy, or have it use another name")
	case replacement != nil && replacement.Action == Keep:
		return decided(Report, replacement.Reason, "it must be replaced, but "+replacement.Message)
	case replacement != nil && replacement.Action == Hold:
		d := decided(Hold, replacement.Reason, "it must be replaced, but "+replacement.Message)
		if d.Until = replacement.Until; ChangesRandom(&g, f.Missing) {
			d.Message += "; " + randomSibling
		}
		return d
	case ChangesRandom(&g, f.Missing) && !f.Approved:
		return decided(Hold, api.RandomValue, randomSibling)
	case f.OverBudget && !f.Approved && g.Policy.Cleanup != annotation.Auto:
		return decided(Hold, api.OverBudget, fmt.Sprintf("no change that was seen explains it, and policy %s has more of those than may be repaired in an hour", g.Policy.Key()))
	case replacement != nil:
		return decided(Recreate, api.Drifted, "no update can mend that, so it is deleted and generated again")
	}
	return decided(Repair, api.Drifted, "Kyverno is asked to update it")
}

// ownerMayWant lets an object go only for its own trigger's sake, or once that is proven to have left.
func ownerMayWant(f *Facts, own Decision) (Decision, bool) {
	if f.PassesOn {
		return own, own.Action != Delete
	} else if own.Action == Delete {
		return keep(NoOrphan, api.NoLongerWanted, "its trigger no longer wants it"), true
	}
	return own, own.Reason != api.Wanted
}

// replacedOnApproval is not lifted by "auto".
func replacedOnApproval(f *Facts, _ Decision) (Decision, bool) {
	switch {
	case f.Protected:
		return hold(api.ProtectedKind, "a %s is only deleted on approval, and the new one has none of its data", f.Object.Kind), true
	case len(f.Object.Finalizers) > 0:
		return hold(api.ReplacedOnApproval, "its finalizers could keep its name taken, so that Kyverno generates nothing"), true
	case f.NotAdmitted != "":
		return hold(api.ReplacedOnApproval, "a dry run of the new one was refused: %s", f.NotAdmitted), true
	}
	return hold(api.ReplacedOnApproval, "this %s may hold something that the policy does not render", f.Object.Kind), !f.Replaceable
}
