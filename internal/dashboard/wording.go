package dashboard

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// A row's words are here and not in the templates, so that the search finds what the page shows.

var causes = map[v1alpha1.Cause]string{
	v1alpha1.MatchLost:         "stopped matching",
	v1alpha1.TriggerDeleted:    "was deleted",
	v1alpha1.NoLongerGenerated: "generates fewer objects",
	v1alpha1.KyvernoDeletion:   "made Kyverno ask to delete",
	v1alpha1.DownstreamLost:    "lost a wanted downstream",
	v1alpha1.DownstreamMissing: "lacked a wanted object",
	v1alpha1.DownstreamDrifted: "had a downstream that drifted",
	v1alpha1.KeptObjectGone:    "lost an object that was to be kept",
	v1alpha1.KeepRequested:     "is to be kept",
	v1alpha1.PruneCommand:      "had its leftovers pruned",
	v1alpha1.AdoptCommand:      "adopted objects",
	v1alpha1.RepairCommand:     "had its downstreams repaired",
}

var cleanings = map[report.Cleaning]string{
	report.Automatic:  "Cleaned automatically",
	report.OnApproval: "Cleaned on approval",
	report.Never:      "Never cleaned",
}

// toDo is a remedy as a row shows it.
func toDo(remedy string) string {
	if remedy == "" {
		return ""
	}
	return "To do: " + remedy
}

// Subject is the object that Cause speaks of.
func (r cleanupRow) Subject() v1alpha1.ObjectRef {
	if r.Keep != nil {
		return r.Keep.Object
	}
	return r.Trigger
}

// Cause says what happened to Subject.
func (r cleanupRow) Cause() string {
	switch {
	case r.PhaseReason == v1alpha1.NeverLanded && !r.Drift():
		return "had an update that never landed"
	case r.PhaseReason == v1alpha1.AwaitingUpdate:
		return "is being updated"
	default:
		return cmp.Or(causes[r.Reason], string(r.Reason))
	}
}

// Badge is the phase, unless that would mislead.
func (r cleanupRow) Badge() string {
	if r.Approved && r.Phase == v1alpha1.Held {
		return "Approved"
	}
	return r.outcome
}

// Drift reports whether it is about what objects say.
func (r cleanupRow) Drift() bool { return r.Reason == v1alpha1.DownstreamDrifted }

// outcomeOf is a downstream's outcome. A drifted one was never lost, so its reason says what "Restored" means.
func outcomeOf(c *v1alpha1.Cleanup, d v1alpha1.DownstreamStatus) string {
	if c.CameBackUnasked() && d.Outcome == v1alpha1.OutcomeRestored {
		return string(v1alpha1.InSync)
	} else if isDrift(c) && d.Outcome == v1alpha1.OutcomeRestored {
		return string(d.Reason)
	}
	return string(d.Outcome)
}

// Tally is Outcomes in words, such as "2 deleted, 1 held".
func (r cleanupRow) Tally() string {
	var parts []string
	for _, o := range slices.Sorted(maps.Keys(r.tally)) {
		parts = append(parts, number(r.tally[o])+" "+strings.ToLower(strings.Replace(o, string(v1alpha1.InSync), "in sync", 1)))
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

func (r cleanupRow) words() []string {
	words := []string{r.Policy, r.Cause(), r.Badge(), string(r.Phase), string(r.PhaseReason), r.Tally(), toDo(r.Remedy)}
	if r.ChangedBy != "" {
		words = append(words, "by", r.ChangedBy)
	}
	return words
}

// Flags are those that are set.
func (r requestRow) Flags() (flags []string) {
	if r.DeleteDownstream {
		flags = append(flags, "deleteDownstream")
	}
	if r.Synchronize {
		flags = append(flags, "synchronize")
	}
	return flags
}

func (r requestRow) words() []string {
	words := append(r.Flags(), r.Name, r.Type, r.State, r.Message)
	if len(r.Flags()) == 0 {
		words = append(words, "none: it generates")
	}
	if r.Triggers > 1 {
		words = append(words, "batch of", number(r.Triggers))
	}
	return words
}

// Badge says how the policy is cleaned.
func (p policyRow) Badge() string { return cmp.Or(cleanings[p.Cleaning], "Cleaning unknown") }

// Kind is the policy's.
func (p policyRow) Kind() string {
	if p.Namespace != "" {
		return "NamespacedGeneratingPolicy"
	}
	return "GeneratingPolicy"
}
