package v1alpha1

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Cleanup records one change of one trigger under one policy, and what became
// of its downstreams. It holds no object's contents.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Policy",type=string,JSONPath=`.spec.policy.name`
// +kubebuilder:printcolumn:name="Trigger",type=string,JSONPath=`.status.trigger`
// +kubebuilder:printcolumn:name="Change",type=string,JSONPath=`.spec.reason`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="By",type=string,JSONPath=`.spec.changedBy`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`,priority=1
// +kubebuilder:selectablefield:JSONPath=`.status.phase`
// +kubebuilder:selectablefield:JSONPath=`.status.reason`
// +kubebuilder:selectablefield:JSONPath=`.spec.reason`
// +kubebuilder:selectablefield:JSONPath=`.spec.policy.name`
// +kubebuilder:selectablefield:JSONPath=`.spec.policy.namespace`
// +kubebuilder:selectablefield:JSONPath=`.spec.trigger.kind`
// +kubebuilder:selectablefield:JSONPath=`.spec.trigger.namespace`
// +kubebuilder:selectablefield:JSONPath=`.spec.trigger.name`
type Cleanup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec CleanupSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={phase: Pending}
	Status CleanupStatus `json:"status,omitzero"`
}

// CleanupList is a list of Cleanups.
//
// +kubebuilder:object:root=true
type CleanupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Cleanup `json:"items"`
}

// Cause is why a Cleanup exists.
type Cause string

// The causes.
const (
	MatchLost         Cause = "MatchLost"
	TriggerDeleted    Cause = "TriggerDeleted"
	NoLongerGenerated Cause = "NoLongerGenerated"
	// DownstreamLost marks a repair: a wanted downstream is missing, and nothing is deleted.
	DownstreamLost Cause = "DownstreamLost"
	// DownstreamMissing marks a backfill, which is a repair of what was never seen to exist.
	DownstreamMissing Cause = "DownstreamMissing"
	// DownstreamDrifted marks a repair of contents: a wanted downstream differs from what its policy renders.
	DownstreamDrifted Cause = "DownstreamDrifted"
	// KyvernoDeletion is a deletion that Kyverno made, or tried, for a change that has no other Cleanup.
	KyvernoDeletion Cause = "KyvernoDeletion"
	// KeptObjectGone is the deletion, by someone else, of an object that a request was to keep.
	KeptObjectGone Cause = "KeptObjectGone"
	// KeepRequested is no change: it remembers that someone asked to keep one object.
	KeepRequested Cause = "KeepRequested"
	// PruneCommand, AdoptCommand and RepairCommand say what a person's command has done. Their trigger is the policy itself.
	PruneCommand  Cause = "PruneCommand"
	AdoptCommand  Cause = "AdoptCommand"
	RepairCommand Cause = "RepairCommand"
)

// Evidence is how the change came to be known.
type Evidence string

// The kinds of evidence.
const (
	// Reviewed rests on an admission review alone, which never deletes anything.
	Reviewed Evidence = "Reviewed"
	// Witnessed means that a watch saw the change land.
	Witnessed Evidence = "Witnessed"
	// Inferred means that two sweeps in a row found the orphan.
	Inferred Evidence = "Inferred"
	// Requested means that Kyverno came to the gate, and a watch saw what sent it there.
	Requested Evidence = "Requested"
	// Commanded means that a person ran a command, which does the work with that person's rights.
	Commanded Evidence = "Commanded"
)

// CleanupSpec is the nomination.
type CleanupSpec struct {
	Policy  PolicyRef `json:"policy"`
	Trigger ObjectRef `json:"trigger"`
	// Reason is MatchLost, TriggerDeleted, NoLongerGenerated, KyvernoDeletion, KeepRequested, KeptObjectGone or, for a repair, DownstreamLost, DownstreamMissing or DownstreamDrifted.
	// For what a command has done, it is PruneCommand, AdoptCommand or RepairCommand.
	Reason  Cause  `json:"reason"`
	Message string `json:"message,omitempty"`
	// Turned is the part of the policy that the trigger no longer satisfies.
	Turned *Clause `json:"turned,omitempty"`
	// Evidence is Reviewed, Witnessed, Inferred, Requested or Commanded.
	Evidence Evidence `json:"evidence"`
	// ChangedAt is when the change was first noticed.
	ChangedAt metav1.MicroTime `json:"changedAt"`
	// ChangedBy is the user that the admission review named.
	ChangedBy string `json:"changedBy,omitempty"`
	// ReviewedAt is when that review arrived.
	ReviewedAt *metav1.MicroTime `json:"reviewedAt,omitempty"`
	// EarlierAttempts are other users' updates, moments before, that would have made the same change and did not land.
	EarlierAttempts []Attempt `json:"earlierAttempts,omitempty"`
	// FromResourceVersion is the trigger's resourceVersion before the change.
	FromResourceVersion string `json:"fromResourceVersion,omitempty"`
	// OverBudget is set when the sweep found more than the policy's budget.
	OverBudget bool `json:"overBudget,omitempty"`
	// Downstreams are the objects that were nominated.
	Downstreams []ObjectRef `json:"downstreams,omitempty"`
	// Approved lists the UIDs of the held objects that someone released.
	Approved []types.UID `json:"approved,omitempty"`
	// Gate lists what Kyverno tried at the gate. It is here because every replica may write the spec.
	Gate []GateReview `json:"gate,omitempty"`
	// Keep is set for KeepRequested.
	Keep *Keep `json:"keep,omitempty"`
}

// Attempt is an update that was reviewed.
type Attempt struct {
	At metav1.MicroTime `json:"at"`
	By string           `json:"by"`
}

// Keep stands in for the annotation gpol-reaper.io/cleanup on an object, from which Kyverno would strip it.
type Keep struct {
	// Object goes by name, since Kyverno may replace it.
	Object ObjectRef `json:"object"`
	// Confirm makes it act as "confirm" instead of "off".
	Confirm bool `json:"confirm,omitempty"`
	// Annotated is set if it was copied from the annotation. Then it ends when a user takes that off.
	Annotated bool `json:"annotated,omitempty"`
	// Override is set if it counts only as far as gpol-reaper.io/overrides lets an annotation. Those that earlier releases copied count in full.
	Override bool `json:"override,omitempty"`
}

// Clause is one selector, rule or condition of a policy.
type Clause struct {
	// Field is its path, such as spec.matchConditions[0].
	Field string `json:"field"`
	// Name is a condition's name.
	Name string `json:"name,omitempty"`
	// Expression is the CEL expression or the selector.
	Expression string `json:"expression,omitempty"`
}

// IsRepair reports whether this record has Kyverno generate objects, instead of cleaning them up.
func (c *Cleanup) IsRepair() bool {
	return c.Spec.Reason == DownstreamLost || c.Spec.Reason == DownstreamMissing || c.Spec.Reason == DownstreamDrifted
}

// CameBackUnasked reports whether a repair found its missing objects there before it had asked Kyverno for them.
func (c *Cleanup) CameBackUnasked() bool {
	return c.IsRepair() && c.Status.Phase == Done && c.Status.Reason == Restored && c.Status.Attempts == 0 && len(c.Status.UpdateRequests) == 0
}

// IsCommand reports whether this record only says what a command has done.
func (c *Cleanup) IsCommand() bool {
	return c.Spec.Reason == PruneCommand || c.Spec.Reason == AdoptCommand || c.Spec.Reason == RepairCommand
}

// Replacing reports whether a record of drift has deleted one of its objects, or is about to, to have it generated again.
func (c *Cleanup) Replacing(e DownstreamStatus) bool {
	return c.Spec.Reason == DownstreamDrifted && (e.Tried || c.Spec.Evidence == Commanded)
}

// Finished reports whether nothing more will happen. Held and Failed are not
// finished: they are looked at again for as long as they are true.
func (c *Cleanup) Finished() bool {
	if c.Spec.Reason == KeepRequested || c.IsCommand() {
		return true
	}
	switch c.Status.Phase {
	case Done:
		return true
	case Withdrawn:
		// Earlier releases opened the record again for an update that landed late.
		return c.Status.Reason != NeverLanded || !c.Landed() || c.Spec.Evidence == Commanded
	default:
		return false
	}
}

// Landed reports whether the change was seen in what the API server stores, and not only in a request.
func (c *Cleanup) Landed() bool { return c.Spec.Evidence != Reviewed && c.Spec.Evidence != Requested }

// StallAfter is how long a Cleanup may be Pending, with nothing new in its timeline, before it counts as stalled.
const StallAfter = 2 * time.Minute

// ProgressAt is when something last happened to it.
func (c *Cleanup) ProgressAt() time.Time {
	if steps := c.Status.Timeline; len(steps) > 0 {
		return steps[len(steps)-1].At.Time
	}
	return c.CreationTimestamp.Time
}

// Stalled reports whether it should have moved on, whatever keeps it. Any replica can tell, also when none leads.
func (c *Cleanup) Stalled(now time.Time) bool {
	approved := slices.ContainsFunc(c.Status.Downstreams, func(e DownstreamStatus) bool {
		return e.Outcome == OutcomeHeld && e.Reason != ObserveMode && slices.Contains(c.Spec.Approved, e.UID)
	})
	waiting := c.Status.Phase != Failed && (c.Status.Phase != Held || approved)
	return !c.Finished() && waiting && now.Sub(c.ProgressAt()) > StallAfter
}
