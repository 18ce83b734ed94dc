package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Phase is where a Cleanup stands.
type Phase string

// The phases.
const (
	Pending   Phase = "Pending"
	Held      Phase = "Held"
	Done      Phase = "Done"
	Withdrawn Phase = "Withdrawn"
	Failed    Phase = "Failed"
	// Kept is the phase of KeepRequested.
	Kept Phase = "Kept"
)

// Outcome is where one downstream stands.
type Outcome string

// The outcomes.
const (
	OutcomePending Outcome = "Pending"
	// OutcomeDeleted means that it went after our request or our delete.
	OutcomeDeleted Outcome = "Deleted"
	// OutcomeGone means that it went, and is not known to have gone by our request or our delete.
	OutcomeGone     Outcome = "Gone"
	OutcomeHeld     Outcome = "Held"
	OutcomeKept     Outcome = "Kept"
	OutcomeFailed   Outcome = "Failed"
	OutcomeRestored Outcome = "Restored"

	// Only a command's record has the rest. They are new words on purpose: a leader of any release
	// has an object that is Deleted generated again if a trigger wants it.

	OutcomePruned   Outcome = "Pruned"
	OutcomeAdopted  Outcome = "Adopted"
	OutcomeReplaced Outcome = "Replaced"
	OutcomeRepaired Outcome = "Repaired"
)

// Answer is what became of a request or a delete.
type Answer string

// The answers.
const (
	Accepted Answer = "Accepted"
	Refused  Answer = "Refused"
)

// CleanupStatus is what happened.
type CleanupStatus struct {
	// Phase is Pending, Held, Done, Withdrawn, Failed or Kept.
	Phase   Phase  `json:"phase,omitempty"`
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Trigger is spec.trigger in one string, for kubectl's table.
	Trigger        string             `json:"trigger,omitempty"`
	Downstreams    []DownstreamStatus `json:"downstreams,omitempty"`
	UpdateRequests []UpdateRequest    `json:"updateRequests,omitempty"`
	Timeline       []Step             `json:"timeline,omitempty"`
	// OmittedSteps counts the steps that were cut from the middle of the timeline.
	OmittedSteps int32 `json:"omittedSteps,omitempty"`
	// Approvals has who approved what, as the API server's admission reviews named them.
	Approvals []Approval `json:"approvals,omitempty"`
	// UnknownApprovals are the entries of spec.approved that name none of the downstreams.
	UnknownApprovals []types.UID `json:"unknownApprovals,omitempty"`
	// Conditions are Done, Held, Failed, Withdrawn and Finished, which is Done or Withdrawn.
	//
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Attempts counts the rounds of requests and deletes, and sets the backoff.
	Attempts      int32             `json:"attempts,omitempty"`
	LastAttemptAt *metav1.MicroTime `json:"lastAttemptAt,omitempty"`
	FinishedAt    *metav1.MicroTime `json:"finishedAt,omitempty"`
}

// DownstreamStatus is the fate of one object.
type DownstreamStatus struct {
	ObjectRef `json:",inline"`
	// Outcome is Pending, Deleted, Gone, Held, Kept, Failed or Restored.
	// For what a command has done, it is Pruned, Adopted, Replaced or Repaired.
	Outcome Outcome `json:"outcome"`
	Reason  Reason  `json:"reason,omitempty"`
	Message string  `json:"message,omitempty"`
	// Fields are the paths in which it differs from what its policy renders. There are at most 20, and no values.
	Fields []string `json:"fields,omitempty"`
	// Difference says how it differs, with a binding's role and subjects. Unlike Message, it outlasts the repair.
	Difference string `json:"difference,omitempty"`
	// Protected is set for a kind in --hold-kinds.
	Protected bool `json:"protected,omitempty"`
	// Enforced is set once enforce mode has held it against Kyverno. Observe mode goes on doing that.
	Enforced bool `json:"enforced,omitempty"`
	// LostHold is set if it was deleted although it was to stay.
	LostHold *LostHold `json:"lostHold,omitempty"`
	// ApprovedAt is when an approval of it was first seen.
	ApprovedAt *metav1.MicroTime `json:"approvedAt,omitempty"`
	// Answer is Accepted or Refused, for the last request or delete. It is empty until that is known.
	Answer Answer `json:"answer,omitempty"`
	// Repair names the Cleanup that has it generated again.
	Repair string `json:"repair,omitempty"`
	// Tried is set before the first request or delete that covers the object. In a repair of drift, only a delete sets it.
	Tried bool `json:"tried,omitempty"`
	// Returns counts how often it was created again after that.
	Returns int32 `json:"returns,omitempty"`
	// ReturnedAs is the UID that it had the last time.
	ReturnedAs types.UID         `json:"returnedAs,omitempty"`
	GoneAt     *metav1.MicroTime `json:"goneAt,omitempty"`
	// DeletedAt is when it first went after our request or our delete. Unlike GoneAt it stays if the object comes back.
	DeletedAt *metav1.MicroTime `json:"deletedAt,omitempty"`
	// OrphanedAt is set if it became an orphan later than the change. A delay counts from then.
	OrphanedAt *metav1.MicroTime `json:"orphanedAt,omitempty"`
}

// UpdateRequest records a request that was sent to Kyverno, which deletes the original.
type UpdateRequest struct {
	Namespace        string `json:"namespace"`
	Name             string `json:"name"`
	DeleteDownstream bool   `json:"deleteDownstream"`
	Synchronize      bool   `json:"synchronize"`
	// Trigger is this Cleanup's entry in the request.
	Trigger ObjectRef `json:"trigger"`
	// Triggers is how many triggers shared the request.
	Triggers int32 `json:"triggers"`
	// State is Pending, Completed, Failed, TimedOut, Cancelled or Unknown.
	State      string            `json:"state"`
	Message    string            `json:"message,omitempty"`
	CreatedAt  metav1.MicroTime  `json:"createdAt"`
	FinishedAt *metav1.MicroTime `json:"finishedAt,omitempty"`
}

// Step is one line of the timeline.
type Step struct {
	At      metav1.MicroTime `json:"at"`
	Message string           `json:"message"`
}
