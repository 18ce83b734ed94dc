package report

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// Steps are a remedy, in the order in which it is safe to follow.
type Steps []Step

// Step is something to do. Its text has code in backticks.
type Step struct {
	Text string `json:"text"`
	// Command can be pasted into a shell as it is.
	Command string `json:"command,omitempty"`
	// Looks is set if the command changes nothing.
	Looks bool `json:"looks,omitempty"`
	// Instead is set for another answer than the steps before it.
	Instead bool `json:"instead,omitempty"`
}

// Changes reports whether following the remedy means running this step's command, and that changes something.
func (s Step) Changes() bool { return s.Command != "" && !s.Looks && !s.Instead }

// String is the remedy as one paragraph.
func (steps Steps) String() string {
	parts := make([]string, len(steps))
	for i, s := range steps {
		if parts[i] = s.Text; s.Command != "" {
			parts[i] += " `" + s.Command + "`."
		}
	}
	return strings.Join(parts, " ")
}

// Chosen leaves out the other answers.
func (steps Steps) Chosen() Steps {
	return slices.DeleteFunc(slices.Clone(steps), func(s Step) bool { return s.Instead })
}

// Command is the first that changes something, or else the first of any kind.
func (steps Steps) Command() string {
	for _, fits := range []func(Step) bool{Step.Changes, func(s Step) bool { return s.Command != "" }} {
		if i := slices.IndexFunc(steps, fits); i >= 0 {
			return steps[i].Command
		}
	}
	return ""
}

// Particulars are what a finding's remedy depends on, besides the names that the finding shows.
type Particulars struct {
	// Protected is set for a kind in --hold-kinds.
	Protected bool
	// PruneSkips is why prune would leave the orphan of a deleted policy, if it would.
	PruneSkips v1alpha1.Reason
	// WouldHold is set for drift that is only reported, and that the repair command skips for lack of an approval.
	WouldHold bool
	// KeptBy says where cleanup is off.
	KeptBy KeptBy
	// ClusterPolicy is the ClusterPolicy or Policy that has an unadopted object, if the finding's policy could take its place.
	ClusterPolicy v1alpha1.PolicyRef
	// Copied is set if Kyverno did not write that policy's labels on the object.
	Copied bool
	// LabelledAs is the only user who may change Kyverno's labels, if those are protected.
	LabelledAs string

	// The rest is for a missing object. Source is what its policy reads and does not find.
	Resource schema.GroupResource
	Source   v1alpha1.ObjectRef
	// NoBackfill is set if Kyverno cannot safely be asked for it, and NoUpdate if an update of the trigger would not generate it.
	NoBackfill, NoUpdate bool
}

// KeptBy are the places that have gpol-reaper.io/cleanup=off.
type KeptBy struct {
	Record, Object, Trigger bool
	Policies                []v1alpha1.PolicyRef
}
