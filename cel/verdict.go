// Package cel reads a Kyverno GeneratingPolicy or NamespacedGeneratingPolicy the
// way Kyverno does, and answers two questions about one object: does it match,
// and what would it generate? It has no client of its own and creates nothing.
package cel

import "fmt"

// Result is three-valued. Its zero value is Unknown.
type Result uint8

// The results.
const (
	Unknown Result = iota
	Match
	NoMatch
)

func (r Result) String() string {
	return [...]string{Unknown: "unknown", Match: "match", NoMatch: "no match"}[r]
}

// Cause is why an answer is unknown.
type Cause string

// The causes.
const (
	// MissingKey is a condition that reads a key or field which the trigger or its namespace lacks.
	MissingKey Cause = "MissingKey"
	// Unrepeatable depends on the original request, on chance or on the outside world.
	Unrepeatable Cause = "Unrepeatable"
	// LookupFailed is a read of the cluster that failed, or that had no Cluster to go to.
	LookupFailed Cause = "LookupFailed"
	// OverLimit is an evaluation that was stopped for its cost, its time or its size.
	OverLimit Cause = "OverLimit"
	// Failed is any other error in an expression.
	Failed Cause = "Failed"
	// Excepted is a trigger that a PolicyException may cover.
	Excepted Cause = "Excepted"
	// Broken is a policy that does not compile.
	Broken Cause = "Broken"
	// Unreadable is a trigger that cannot be read back in the form that the policy matches.
	Unreadable Cause = "Unreadable"
	// UnknownField is a spec with a field that may make Kyverno generate more than this package sees.
	UnknownField Cause = "UnknownField"
)

// Clause is one rule, selector or condition of a policy.
type Clause struct {
	// Field is its path, such as spec.matchConditions[0].
	Field string
	// Name is a condition's name.
	Name string
	// Expression is the CEL expression or the selector.
	Expression string
}

func (c Clause) String() string {
	if c.Name != "" {
		return fmt.Sprintf("condition %q", c.Name)
	}
	return c.Field
}

// Verdict says whether an object matches a policy, and why.
type Verdict struct {
	Result Result
	// Cause is set when Result is Unknown.
	Cause Cause
	// Clause decided the result. It is nil when the policy as a whole did.
	Clause *Clause
	// Detail finishes a sentence about Clause. It never quotes a Secret.
	Detail string
}

func (v Verdict) String() string {
	if v.Clause == nil {
		return v.Detail
	}
	return v.Clause.String() + " " + v.Detail
}

// MightMatch reports a match, or what could be one but for a lookup, a limit or the original request.
func (v Verdict) MightMatch() bool {
	return v.Result == Match || v.Cause == Unrepeatable || v.Cause == LookupFailed || v.Cause == OverLimit
}

// Lapsed reports whether v ends a match that came before it. A missing key
// counts, though on its own it proves nothing.
func (v Verdict) Lapsed() bool { return v.Result == NoMatch || v.Cause == MissingKey }

func unknown(cause Cause, clause *Clause, detail string) Verdict {
	return Verdict{Cause: cause, Clause: clause, Detail: detail}
}

func decided(holds bool, clause *Clause, yes, no string) Verdict {
	if holds {
		return Verdict{Result: Match, Clause: clause, Detail: yes}
	}
	return Verdict{Result: NoMatch, Clause: clause, Detail: no}
}
