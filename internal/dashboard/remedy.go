package dashboard

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// remedy is what releases a held Cleanup, or gets a failing one going again. Its texts have code in backticks.
type remedy struct {
	Advice  string `json:"advice"`
	Command string `json:"command,omitempty"`
	// Rules are RBAC rules to add.
	Rules []string `json:"rules,omitempty"`
	// Reasons is what docs/reasons.md says to do about each reason involved.
	Reasons []reasonRemedy `json:"reasons,omitempty"`
	// Releases counts everything that Command releases, if it is an approval.
	Releases v1alpha1.KindCounts `json:"releases,omitempty"`
	// Effects say what that approval does, if any of it is drift.
	Effects []string `json:"effects,omitempty"`
	// Kubectl is that approval without our binary. Only the page of one Cleanup has it.
	Kubectl string `json:"kubectl,omitempty"`
	// Keep is the other answer, for one of those objects.
	Keep string `json:"keep,omitempty"`
}

type reasonRemedy struct {
	Reason v1alpha1.Reason `json:"reason"`
	Remedy string          `json:"remedy"`
}

// advise has each reason once, in the order given.
func advise(reasons ...v1alpha1.Reason) (all []reasonRemedy) {
	for _, reason := range reasons {
		if one := (reasonRemedy{reason, reason.Remedy()}); one.Remedy != "" && !slices.Contains(all, one) {
			all = append(all, one)
		}
	}
	return all
}

// remedies covers a Cleanup that is failing for one object and held for another.
func (r request) remedies(c *v1alpha1.Cleanup) (all []remedy, err error) {
	group := []*v1alpha1.Cleanup{c}
	if phase(c) == v1alpha1.Failed || phase(c) == v1alpha1.Pending && c.Stalled(time.Now()) {
		all = append(all, r.remedy(group))
	}
	if phase(c) == v1alpha1.Held || len(c.Releasable()) > 0 {
		release := r.release(group)
		if len(release.Releases) > 0 {
			release.Kubectl, err = r.kubectlApproval(c)
		}
		all = append(all, release)
	}
	return orEmpty(all), err
}

// remedy takes Cleanups of one stuckKey.
func (r request) remedy(group []*v1alpha1.Cleanup) (answer remedy) {
	switch phase(group[0]) {
	case v1alpha1.Failed:
		answer = r.fix(group[0])
	case v1alpha1.Pending:
		answer = r.askWhoLeads("This has not moved for minutes. If it names no cause, no replica may be leading:")
	default:
		return r.release(group)
	}
	answer.Reasons = advise(group[0].Status.Reason)
	return answer
}

func (r request) askWhoLeads(advice string) remedy {
	return remedy{Advice: advice, Command: shell("kubectl", "get", "lease", "gpol-reaper", "-n", r.namespace)}
}

func firstFailed(c *v1alpha1.Cleanup) (v1alpha1.ObjectRef, bool) {
	for _, d := range c.Status.Downstreams {
		if d.Outcome == v1alpha1.OutcomeFailed {
			return d.ObjectRef, true
		}
	}
	return v1alpha1.ObjectRef{}, false
}

// fix prints no command that changes or reveals an object: the cause lies with someone else.
func (r request) fix(c *v1alpha1.Cleanup) remedy {
	if c.Status.Reason == v1alpha1.PermissionDenied {
		if i := slices.IndexFunc(r.status.Policies, func(p report.Policy) bool { return p.Key() == c.Spec.Policy.String() }); i >= 0 {
			return grant(missingRules(r.status.Policies[i]))
		}
		return grant(nil)
	}
	if failed, ok := firstFailed(c); ok {
		object := target(failed)
		kubectl := func(verb string, flags ...string) string {
			// Flags come first, so that a dry run that is copied only in part is still one.
			return shell(slices.Concat([]string{"kubectl", verb}, flags, object)...)
		}
		switch c.Status.Reason {
		case v1alpha1.ChangedBack:
			return remedy{Advice: "Once nothing changes it back any more:", Command: driftCommand("repair", c.Spec.Policy.String(), cmp.Or(failed.Home(), c.Spec.Trigger.Home()))}
		case v1alpha1.DeleteRefused, v1alpha1.DeleteFailed:
			return remedy{Advice: "The delete is tried again. Remove what refuses it; this dry run deletes nothing:", Command: kubectl("delete", "--dry-run=server")}
		case v1alpha1.ForeignFinalizer:
			return remedy{Advice: "The object goes once its finalizers are removed. Check the controllers behind them:", Command: kubectl("get", "-o", "jsonpath={.metadata.finalizers}")}
		case v1alpha1.GateUnreachable:
			return remedy{
				Advice:  "Let the API server reach the gate; the delete is tried again after a growing pause. This shows where it calls, and for whom:",
				Command: "kubectl get validatingwebhookconfiguration,mutatingwebhookconfiguration gpol-reaper --ignore-not-found -o yaml",
			}
		case v1alpha1.KeepsComingBack:
			return remedy{Advice: "Stop whatever creates the object again. This names its writers:", Command: kubectl("get", "--show-managed-fields", "-o", "jsonpath={.metadata.managedFields[*].manager}")}
		}
	}
	if isDrift(c) {
		return remedy{Advice: "See how the objects differ from what the policy renders:", Command: driftCommand("diff", c.Spec.Policy.String(), c.Spec.Trigger.Home())}
	}
	return remedy{Advice: "See what each policy makes of the trigger now:", Command: explain(c.Spec.Trigger)}
}
