package dashboard

import (
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

// remedy is what releases a held Cleanup, or gets a failing one going again. Its texts have code in backticks.
type remedy struct {
	Advice  string `json:"advice"`
	Command string `json:"command,omitempty"`
	// Rules are RBAC rules to add.
	Rules []string `json:"rules,omitempty"`
	// Steps, if there are any, are Advice in parts. Command is the first of theirs that changes something.
	Steps report.Steps `json:"steps,omitempty"`
	// Reasons is what to make sure of before an approval, or else the remedy of the Cleanup's reason.
	Reasons []remedies.Caution `json:"reasons,omitempty"`
	// Releases counts everything that Command releases, if it is an approval.
	Releases v1alpha1.KindCounts `json:"releases,omitempty"`
	// Effects say what that approval does, if any of it is drift.
	Effects []string `json:"effects,omitempty"`
	// Kubectl is that approval without our binary. Only the page of one Cleanup has it.
	Kubectl string `json:"kubectl,omitempty"`
	// Keep is the other answer, for one of those objects.
	Keep string `json:"keep,omitempty"`
}

// following is a remedy from the table.
func following(steps report.Steps) remedy {
	return remedy{Advice: steps.String(), Command: steps.Command(), Steps: steps}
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
	c := group[0]
	steps := r.advisor.ForCleanup(c)
	switch phase(c) {
	case v1alpha1.Failed:
		answer = following(steps)
		i := slices.IndexFunc(r.status.Policies, func(p report.Policy) bool { return p.Key() == c.Spec.Policy.String() })
		if i >= 0 && (c.Status.Reason == v1alpha1.PermissionDenied || c.Status.Reason == v1alpha1.ReadFailed) {
			answer.Rules = missingRules(r.status.Policies[i])
		}
	case v1alpha1.Pending:
		answer = r.askWhoLeads("This has not moved for minutes. If it names no cause, no replica may be leading:")
	default:
		return r.release(group)
	}
	if text := steps.String(); text != "" {
		answer.Reasons = []remedies.Caution{{Reason: c.Status.Reason, Text: text}}
	}
	return answer
}

func (r request) askWhoLeads(advice string) remedy {
	return remedy{Advice: advice, Command: remedies.Shell("kubectl", "get", "lease", "gpol-reaper", "-n", r.namespace)}
}

func firstFailed(c *v1alpha1.Cleanup) (v1alpha1.ObjectRef, bool) {
	for _, d := range c.Status.Downstreams {
		if d.Outcome == v1alpha1.OutcomeFailed {
			return d.ObjectRef, true
		}
	}
	return v1alpha1.ObjectRef{}, false
}
