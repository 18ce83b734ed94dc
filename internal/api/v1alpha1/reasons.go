package v1alpha1

// Reason says why an object is deleted, held or kept. docs/reasons.md lists
// every one, and a test keeps that page complete.
type Reason string

// Reasons to delete.
const (
	TriggerUnmatched Reason = "TriggerUnmatched"
	TriggerGone      Reason = "TriggerGone"
	Surplus          Reason = "Surplus"
)

// Reasons to hold an object until someone approves.
const (
	UnprovenOrigin  Reason = "UnprovenOrigin"
	ConfirmRequired Reason = "ConfirmRequired"
	BadAnnotation   Reason = "BadAnnotation"
	ProtectedKind   Reason = "ProtectedKind"
	NoUpdateRule    Reason = "NoUpdateRule"
	MissingKey      Reason = "MissingKey"
	PossibleSharer  Reason = "PossibleSharer"
	PossiblyRenamed Reason = "PossiblyRenamed"
	OverBudget      Reason = "OverBudget"
	// UnapprovedOverride does not bind Kyverno.
	UnapprovedOverride Reason = "UnapprovedOverride"
	// Delayed ends by itself.
	Delayed Reason = "Delayed"
	// UnprovenDeletion is one that Kyverno wanted, that the gate refused, and that we cannot repeat.
	UnprovenDeletion Reason = "UnprovenDeletion"
	// ObserveMode is the one hold that no approval releases.
	ObserveMode Reason = "ObserveMode"
)

// Reasons to keep an object that is no orphan.
const (
	Wanted               Reason = "Wanted"
	WantedByOther        Reason = "WantedByOther"
	GeneratedOnDelete    Reason = "GeneratedOnDelete"
	NotGenerated         Reason = "NotGenerated"
	TriggerTerminating   Reason = "TriggerTerminating"
	NamespaceTerminating Reason = "NamespaceTerminating"
)

// Reasons to keep an orphan.
const (
	PolicyGone      Reason = "PolicyGone"
	NotSynchronized Reason = "NotSynchronized"
	CleanupOff      Reason = "CleanupOff"
	// Terminating is one that would be held, had someone else not begun to delete it.
	Terminating Reason = "Terminating"
)

// Reasons to keep an object about which nothing can be proven.
const (
	PolicyBroken      Reason = "PolicyBroken"
	TriggerUnreadable Reason = "TriggerUnreadable"
	VerdictUnknown    Reason = "VerdictUnknown"
	SetIncomplete     Reason = "SetIncomplete"
	ReadFailed        Reason = "ReadFailed"
	IndexNotReady     Reason = "IndexNotReady"
	// WantedTerminating is one that is wanted, and about to be lost.
	WantedTerminating Reason = "WantedTerminating"
)

// Reasons that a Cleanup waits, is withdrawn or fails.
const (
	AwaitingUpdate   Reason = "AwaitingUpdate"
	NeverLanded      Reason = "NeverLanded"
	Superseded       Reason = "Superseded"
	PermissionDenied Reason = "PermissionDenied"
	DeleteRefused    Reason = "DeleteRefused"
	DeleteFailed     Reason = "DeleteFailed"
	ForeignFinalizer Reason = "ForeignFinalizer"
	GateUnreachable  Reason = "GateUnreachable"
	KeepsComingBack  Reason = "KeepsComingBack"
	HoldLost         Reason = "HoldLost"
)

// Reasons of a repair.
const (
	Missing        Reason = "Missing"
	Restored       Reason = "Restored"
	NoLongerWanted Reason = "NoLongerWanted"
	Unrepairable   Reason = "Unrepairable"
	RepairFight    Reason = "RepairFight"
)

// Reasons about an object that has drifted, besides those of a repair and the holds.
const (
	Drifted            Reason = "Drifted"
	ReportOnly         Reason = "ReportOnly"
	UnprovenGeneration Reason = "UnprovenGeneration"
	RandomValue        Reason = "RandomValue"
	ReplacedOnApproval Reason = "ReplacedOnApproval"
	ChangedBack        Reason = "ChangedBack"
	Repaired           Reason = "Repaired"
	Replaced           Reason = "Replaced"
	// InSync is an object that came right without a request of ours.
	InSync Reason = "InSync"
)

// Reasons that a wanted object is missing. Where none is found, it is Missing.
const (
	OlderThanPolicy     Reason = "OlderThanPolicy"
	KyvernoNotPermitted Reason = "KyvernoNotPermitted"
	SourceMissing       Reason = "SourceMissing"
	NamespaceMissing    Reason = "NamespaceMissing"
	RequestFailed       Reason = "RequestFailed"
	MayBeExcluded       Reason = "MayBeExcluded"
)

// Reasons that an object is unadopted or left over, besides PolicyGone.
const (
	ClusterPolicyGone   Reason = "ClusterPolicyGone"
	ClusterPolicyExists Reason = "ClusterPolicyExists"
	Unlabelled          Reason = "Unlabelled"
)
