package dashboard

import (
	"slices"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// maxNamed is how many Cleanups an approve command names before it takes the whole policy.
const maxNamed = 3

// remedy is what releases a held Cleanup, or gets a failing one going again.
type remedy struct {
	Advice  string `json:"advice"`
	Command string `json:"command,omitempty"`
	// Rules are RBAC rules to add.
	Rules []string `json:"rules,omitempty"`
}

// remedies covers a Cleanup that is failing for one object and held for another.
func (r request) remedies(c *v1alpha1.Cleanup) []remedy {
	all, group := []remedy{}, []*v1alpha1.Cleanup{c}
	if c.Status.Phase == v1alpha1.Failed {
		all = append(all, r.fix(c))
	}
	if c.Status.Phase == v1alpha1.Held || !c.Finished() && slices.ContainsFunc(c.Status.Downstreams, func(d v1alpha1.DownstreamStatus) bool {
		return d.Outcome == v1alpha1.OutcomeHeld
	}) {
		all = append(all, r.release(group))
	}
	return all
}

// remedy takes Cleanups of one phase, policy and reason.
func (r request) remedy(group []*v1alpha1.Cleanup) remedy {
	if group[0].Status.Phase == v1alpha1.Failed {
		return r.fix(group[0])
	}
	if phase(group[0]) == v1alpha1.Pending {
		return remedy{
			Advice:  "This has not moved for minutes. If it names no cause, no replica may be leading:",
			Command: shell("kubectl", "get", "lease", "gpol-reaper", "-n", r.namespace),
		}
	}
	return r.release(group)
}

func (r request) release(group []*v1alpha1.Cleanup) remedy {
	if group[0].Status.Reason == v1alpha1.ObserveMode {
		return remedy{Advice: "No approval releases this. Run gpol-reaper with --mode=enforce to let it act."}
	}
	advice, words := "If the held objects should go, approve:", []string{"gpol-reaper", "approve"}
	if group[0].Status.Reason == v1alpha1.Delayed {
		advice = "This ends by itself. To delete before the delay has run out, approve:"
	}
	if len(group) > maxNamed {
		advice = "Approve them one by one, or everything that is held under this policy, for any reason:"
		words = append(words, "--policy", group[0].Spec.Policy.String())
	} else {
		for _, c := range group {
			words = append(words, c.Name)
		}
	}
	return remedy{Advice: advice, Command: shell(append(words, "-n", r.namespace)...)}
}

// fix prints no command that changes or reveals an object: the cause lies with someone else.
func (r request) fix(c *v1alpha1.Cleanup) remedy {
	if c.Status.Reason == v1alpha1.PermissionDenied {
		fix := remedy{Advice: "Grant the permission, and it is tried again. This prints the ClusterRole that the policies need:", Command: "gpol-reaper rbac"}
		if i := slices.IndexFunc(r.status.Policies, func(p report.Policy) bool { return p.Key() == c.Spec.Policy.String() }); i >= 0 {
			fix.Rules = missingRules(r.status.Policies[i])
		}
		return fix
	}
	if i := slices.IndexFunc(c.Status.Downstreams, func(d v1alpha1.DownstreamStatus) bool { return d.Outcome == v1alpha1.OutcomeFailed }); i >= 0 {
		object := target(c.Status.Downstreams[i].ObjectRef)
		kubectl := func(verb string, flags ...string) string {
			// Flags come first, so that a dry run that is copied only in part is still one.
			return shell(slices.Concat([]string{"kubectl", verb}, flags, object)...)
		}
		switch c.Status.Reason {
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
	return remedy{Advice: "See what each policy makes of the trigger now:", Command: explain(c.Spec.Trigger)}
}
