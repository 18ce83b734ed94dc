package dashboard

import (
	"encoding/json"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

// maxNamed is how many Cleanups an approve command names before it takes the whole policy.
const maxNamed = 3

// approved reports whether a Cleanup holds objects, and all of them are approved.
func approved(c *v1alpha1.Cleanup) bool {
	return len(c.Spec.Approved) > 0 && len(c.Releasable()) > 0 && !c.AwaitsApproval()
}

// release answers held Cleanups of one policy, which are either all approved or none.
func (r request) release(group []*v1alpha1.Cleanup) remedy {
	first, health := group[0], r.status.Health
	group = slices.DeleteFunc(slices.Clone(group), func(c *v1alpha1.Cleanup) bool { return len(c.Releasable()) == 0 })
	switch {
	case len(group) == 0:
		return remedy{Advice: "No approval releases this.", Reasons: []remedies.Caution{{Reason: first.Status.Reason, Text: r.advisor.ForCleanup(first).String()}}}
	case !health.Connected:
		return remedy{Advice: "gpol-reaper is cut off from the API server, so this may have changed. Decide once it is back."}
	case health.Leader == "" && approved(first):
		return r.askWhoLeads("This is approved, but no replica leads, so nothing is deleted until one does:")
	case health.Leader == "":
		return r.askWhoLeads("No replica leads, so an approval would not be carried out. Mend that first:")
	case approved(first) && isDrift(first):
		return remedy{Advice: "This is approved. Each object is repaired once a live read has confirmed that it still differs."}
	case approved(first):
		return remedy{Advice: "This is approved. Each object goes once a live read has confirmed that it is still an orphan."}
	}

	advice, words := "If they should go, approve:", []string{}
	if isDrift(first) {
		advice = "If they should be repaired, approve:"
	} else if first.Status.Reason == v1alpha1.Delayed {
		advice = "To delete before the delay has run out, approve:"
	}
	if policy := first.Spec.Policy.String(); len(group) > maxNamed {
		advice = "Approve them one by one, or everything that is held under this policy, for any reason:"
		words = append(words, "--policy", policy)
		group = slices.DeleteFunc(slices.Clone(r.cleanups), func(c *v1alpha1.Cleanup) bool { return c.Spec.Policy.String() != policy })
		slices.SortFunc(group, newestFirst)
	} else {
		for _, c := range group {
			words = append(words, c.Name)
		}
	}
	var orphaned, drifted []v1alpha1.DownstreamStatus
	for _, c := range group {
		if isDrift(c) {
			drifted = append(drifted, c.Releasable()...)
		} else {
			orphaned = append(orphaned, c.Releasable()...)
		}
	}
	objects := slices.Concat(orphaned, drifted)
	answer := remedy{
		Advice:   advice,
		Command:  r.advisor.Approve(words, "--shown", v1alpha1.Digest(objects)),
		Releases: v1alpha1.CountKinds(objects),
		Reasons:  remedies.Cautions(group),
		Effects:  effects(orphaned, drifted),
	}
	// A request to keep stops no update, so it is no answer to drift.
	if len(orphaned) > 0 {
		answer.Keep = r.advisor.Keep(orphaned[max(0, slices.IndexFunc(orphaned, protected))].ObjectRef)
	}
	return answer
}

// effects say what an approval does, unless it only deletes orphans.
func effects(orphaned, drifted []v1alpha1.DownstreamStatus) (all []string) {
	if len(drifted) == 0 {
		return nil
	}
	replaced := slices.DeleteFunc(slices.Clone(drifted), func(d v1alpha1.DownstreamStatus) bool { return d.Reason.HoldsUpdate() })
	if n := len(replaced); n > 0 {
		all = append(all, "Approving deletes "+plural(n, "drifted object", "drifted objects")+", for Kyverno to generate again. "+
			"What the policy does not render is lost, such as a volume's data, and random values are made anew.")
	}
	if n := len(drifted) - len(replaced); n > 0 {
		all = append(all, "Approving has Kyverno update "+plural(n, "drifted object", "drifted objects")+". If no update can mend one, "+
			"it is replaced where that loses nothing, and is otherwise held again.")
	}
	if n := len(orphaned); n > 0 {
		all = append(all, "It also deletes "+plural(n, "orphan", "orphans")+".")
	}
	return all
}

func protected(d v1alpha1.DownstreamStatus) bool {
	return d.Protected || d.Reason == v1alpha1.ProtectedKind
}

// led reports whether an approval would be carried out.
func (r request) led() bool { return r.status.Health.Connected && r.status.Health.Leader != "" }

// kubectlApproval approves what a Cleanup holds now, and can never drop an earlier approval.
func (r request) kubectlApproval(c *v1alpha1.Cleanup) (string, error) {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	var patch []operation
	if c.Spec.Approved == nil {
		// One cannot append to a list that is absent. The test fails if someone has made it since.
		patch = []operation{{"test", "/spec/approved", nil}, {"add", "/spec/approved", []string{}}}
	}
	for _, d := range c.Releasable() {
		if !slices.Contains(c.Spec.Approved, d.UID) {
			patch = append(patch, operation{"add", "/spec/approved/-", d.UID})
		}
	}
	text, err := json.Marshal(patch)
	return remedies.Shell("kubectl", "patch", "cleanup", c.Name, "-n", r.namespace, "--type=json", "-p", string(text)), err
}
