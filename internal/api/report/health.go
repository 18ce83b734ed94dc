package report

import "time"

// Health says how far a Status can be trusted.
type Health struct {
	// Loading is set until the policies and the Cleanups have been read once. Till then, an empty list means nothing.
	Loading bool `json:"loading"`
	// Connected is whether the API server answers.
	Connected bool `json:"connected"`
	// Synced is whether every watch that is permitted is up to date.
	Synced bool `json:"synced"`
	// Leader is the replica that carries out Cleanups. It is empty if none is known to.
	Leader string `json:"leader"`
	// AsOf is when the findings were last known to be current. It is zero before the first sweep has ended.
	AsOf time.Time `json:"asOf,omitzero"`
	// Problems is empty while all is well, and has the gravest first.
	Problems []Problem `json:"problems"`
}

// Problem is one way in which a Status is not current, or nothing is being done about it.
type Problem struct {
	Reason  ProblemReason `json:"reason"`
	Message string        `json:"message"`
	Remedy  string        `json:"remedy"`
}

// ProblemReason names a Problem.
type ProblemReason string

// The problems.
const (
	Disconnected ProblemReason = "Disconnected"
	NoLeader     ProblemReason = "NoLeader"
	NotSynced    ProblemReason = "NotSynced"
	// Incomplete is a resource that a policy needs, and that may not be listed.
	Incomplete ProblemReason = "Incomplete"
	// Outdated are findings that lag behind the indexes.
	Outdated ProblemReason = "Outdated"
)

// Current reports whether the findings are those of now, for everything that may be listed.
func (h Health) Current() bool { return h.Connected && h.Synced && !h.AsOf.IsZero() }
