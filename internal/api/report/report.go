// Package report holds what one replica currently knows about the cluster, in
// the form that the dashboard, the metrics and the CLI show. The JSON names are
// part of the public contract.
package report

import (
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// Status is one replica's view. Every replica watches, so they agree.
type Status struct {
	// Mode is "enforce" or "observe".
	Mode     string   `json:"mode"`
	Policies []Policy `json:"policies"`
	Sweep    Sweep    `json:"sweep"`
	Kyverno  Kyverno  `json:"kyverno"`
	Health   Health   `json:"health"`
}

// Sweep is the result of comparing what exists with what is wanted. Between two sweeps, it follows the indexes.
type Sweep struct {
	// FinishedAt is zero until the first sweep ends.
	FinishedAt  time.Time `json:"finishedAt,omitzero"`
	Seconds     float64   `json:"seconds"`
	Downstreams int       `json:"downstreams"`
	// Orphans are the downstreams that no trigger wants.
	Orphans []Finding `json:"orphans"`
	// Drifted are wanted and exist, and differ from what their policy renders.
	Drifted []Finding `json:"drifted"`
	// Undecided are the downstreams about which nothing can be proven. They are kept.
	Undecided []Finding `json:"undecided"`
	Gaps
	// Unseen are the resources that could not be listed.
	Unseen []Unseen `json:"unseen"`
	// ClusterPolicies are the ClusterPolicies and Policies that have a generate rule, which gpol-reaper cannot evaluate.
	ClusterPolicies []string `json:"clusterPolicies,omitempty"`
	// Broken are the policies that do not compile, and Evaluating those that have yet to see all their triggers.
	Broken     []string `json:"broken,omitempty"`
	Evaluating []string `json:"evaluating,omitempty"`
	// Searching is set while the kinds of a deleted ClusterPolicy or Policy are being searched.
	Searching bool `json:"searching,omitempty"`
}

// Finding is the decision about one downstream.
type Finding struct {
	Policy     v1alpha1.PolicyRef `json:"policy"`
	Trigger    v1alpha1.ObjectRef `json:"trigger"`
	Downstream v1alpha1.ObjectRef `json:"downstream"`
	// Action is "delete", "hold" or "keep" for an orphan. For drift it is "repair", "replace",
	// "hold" or "report". Among Gaps it is one of the constants below.
	Action  string          `json:"action"`
	Reason  v1alpha1.Reason `json:"reason"`
	Message string          `json:"message"`
	// Remedy is what to do, and Steps is the same in parts. Whoever shows a finding fills them in, with package remedies.
	Remedy      string      `json:"remedy"`
	Steps       Steps       `json:"steps,omitempty"`
	Particulars Particulars `json:"-"`
	// Fields are the paths in which a drifted object differs. There are at most 20.
	Fields []string `json:"fields,omitempty"`
	// Terminating is set if its deletion has begun, whatever Action says.
	Terminating bool `json:"terminating,omitempty"`
}

// Unseen is a resource whose objects are unknown.
type Unseen struct {
	// Resource is spelled as kubectl does, such as "rolebindings.rbac.authorization.k8s.io".
	Resource string `json:"resource"`
	// Needed is set if a policy triggers on it or generates it.
	Needed bool   `json:"needed"`
	Error  string `json:"error"`
	// Legacy is set for ClusterPolicies or Policies that objects name, and that could not be read.
	Legacy bool `json:"legacy,omitempty"`
}

// Cleaning is how a policy's orphans are treated.
type Cleaning string

// The kinds of cleaning.
const (
	Automatic  Cleaning = "automatic"
	OnApproval Cleaning = "on-approval"
	Never      Cleaning = "never"
	// CleaningUnknown is for a policy whose triggers or downstreams cannot be listed.
	CleaningUnknown Cleaning = "unknown"
)

// Policy is the state of one policy.
type Policy struct {
	Namespace string   `json:"namespace,omitempty"`
	Name      string   `json:"name"`
	Cleaning  Cleaning `json:"cleaning"`
	// Why explains Cleaning in its first sentence; the others are exceptions to it.
	Why []string `json:"why"`
	// Delay is the time for which an orphan is kept, such as "1h0m0s", if there is one.
	Delay string `json:"delay,omitempty"`
	// TriggerResources are the resources that its rules name.
	TriggerResources []string `json:"triggerResources"`
	// Triggers counts the objects that match now.
	Triggers    int `json:"triggers"`
	Downstreams int `json:"downstreams"`
	// Unseen are its resources that cannot be listed. If there are any, the two counts are only lower bounds.
	Unseen []string `json:"unseen,omitempty"`
	// Errors are compile errors, exceeded limits and misspelt annotations.
	Errors             []string     `json:"errors"`
	MissingPermissions []Permission `json:"missingPermissions"`
	Synchronized       bool         `json:"synchronized"`
	// Drift is "repair", "report" or "off" as it is in force, and DriftWhy says so in a sentence.
	Drift    annotation.Drift `json:"drift"`
	DriftWhy string           `json:"driftWhy"`
	// Unwatched is what it looks up and gpol-reaper cannot watch. That only delays, so it is no missing permission.
	Unwatched []Unwatched `json:"unwatched,omitempty"`
}

// Uncompared reports whether its downstreams could have drifted without being listed.
func (p Policy) Uncompared() bool { return p.Synchronized && p.Drift == annotation.DriftOff }

// Unwatched is a looked-up resource to which only a sweep notices a change.
type Unwatched struct {
	// Resource is spelled as kubectl does.
	Resource string `json:"resource"`
	Error    string `json:"error"`
	// Needs is the rule that allows the watch.
	Needs Permission `json:"needs"`
}

// Key returns "name" or "namespace/name".
func (p Policy) Key() string {
	return v1alpha1.PolicyRef{Namespace: p.Namespace, Name: p.Name}.String()
}

// Permission is one RBAC rule.
type Permission struct {
	Group    string   `json:"group"`
	Resource string   `json:"resource"`
	Verbs    []string `json:"verbs"`
}
