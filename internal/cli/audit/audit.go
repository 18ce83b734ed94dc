// Package audit predicts what serve would delete, hold and keep.
package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/takeover"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/decide/outlook"
)

// Report is the output of audit. The JSON names are part of the public contract.
type Report struct {
	// Complete is false if a read that the answer depends on failed.
	Complete bool `json:"complete"`
	// Namespace narrows the findings. The counts are always the cluster's.
	Namespace   string           `json:"namespace,omitempty"`
	Drafts      []string         `json:"drafts,omitempty"`
	Policies    int              `json:"policies"`
	Downstreams int              `json:"downstreams"`
	Orphans     []report.Finding `json:"orphans"`
	// Escalated are orphans already, which the drafts would have held or deleted.
	Escalated []report.Finding `json:"escalated,omitempty"`
	Drifted   []report.Finding `json:"drifted"`
	// DriftOff are the synchronized policies whose downstreams' contents were not compared.
	DriftOff  []string         `json:"driftOff,omitempty"`
	Undecided []report.Finding `json:"undecided"`
	report.Gaps
	// CleanupEnds are the policies whose orphans are cleaned today, and would not be under the drafts.
	CleanupEnds []string `json:"cleanupEnds,omitempty"`
	// Deleted are the policies that a whole set of drafts leaves out.
	Deleted []string `json:"deleted,omitempty"`
	// Plan is set if the drafts take over from another policy. It has all of their objects, also those that the lists above leave out as old news.
	Plan *takeover.Plan `json:"plan,omitempty"`
	// ClusterPolicies are the ClusterPolicies and Policies that have a generate rule. Their objects were not checked.
	ClusterPolicies []string        `json:"clusterPolicies,omitempty"`
	Unseen          []report.Unseen `json:"unseen"`
	// Unchecked says which lists may lack a finding, and why.
	Unchecked []report.Unchecked `json:"unchecked"`
	Notes     []string           `json:"notes"`
	// Kyverno has settings that are not known without making the audit incomplete: each has a careful side.
	Kyverno report.Kyverno `json:"kyverno"`

	// outlooks are by policy.
	outlooks map[string]report.Policy
	// uncompared are the undecided downstreams whose contents matter, and flaggedOff is set by --drift=off.
	uncompared []report.Finding
	flaggedOff bool
	// changed counts what a plan changes, and what will not count as drift. --fail-on=drifted stops those too.
	changed int
	// broken are the policies that do not compile, and legacyErr is why the ClusterPolicies could not be listed.
	broken    []string
	legacyErr error
}

// Run judges the whole cluster, and reports on one namespace or, given "", on all.
func Run(ctx context.Context, config *rest.Config, options snapshot.Options, namespace string) (*Report, error) {
	s, err := snapshot.Take(ctx, config, options)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	r, err := of(ctx, s, namespace)
	if err == nil {
		r.addRemedies(s.Advisor())
		r.noteClusterPolicies(ctx, s)
		r.noteUnchecked()
	}
	return r, err
}

// noteUnchecked goes by the rules that the dashboard and the metrics go by.
func (r *Report) noteUnchecked() {
	status := report.Status{
		Health: report.Health{Connected: true, Synced: true, AsOf: time.Now()},
		Sweep:  report.Sweep{Undecided: r.Undecided, Gaps: r.Gaps, Unseen: slices.Clone(r.Unseen), ClusterPolicies: r.ClusterPolicies, Broken: r.broken},
	}
	if r.legacyErr != nil {
		status.Sweep.Unseen = append(status.Sweep.Unseen, report.Unseen{Legacy: true})
	}
	for key, p := range r.outlooks {
		if r.concerns(key) {
			status.Policies = append(status.Policies, p)
		}
	}
	r.Unchecked = status.Unchecked()
}

// concerns reports whether a policy can generate in the report's namespace.
func (r *Report) concerns(policy string) bool {
	namespace, _, namespaced := strings.Cut(policy, "/")
	return r.Namespace == "" || !namespaced || namespace == r.Namespace
}

func of(ctx context.Context, s *snapshot.Snapshot, namespace string) (*Report, error) {
	found, note, err := s.Sweep(ctx)
	if err != nil {
		return nil, err
	}
	elsewhere := func(f report.Finding) bool {
		return namespace != "" && !f.In(namespace)
	}
	r := &Report{
		Namespace: namespace, Policies: len(s.Policies.Set().All), Downstreams: found.Downstreams,
		Orphans: slices.DeleteFunc(found.Orphans, elsewhere), Undecided: slices.DeleteFunc(found.Undecided, elsewhere),
		Drifted: slices.DeleteFunc(found.Drifted, elsewhere), Gaps: found.Without(elsewhere), outlooks: map[string]report.Policy{},
		Unseen: found.Unseen, Notes: []string{}, Kyverno: s.KyvernoReport(),
	}
	if note != "" {
		r.Notes = append(r.Notes, note)
	}
	for _, p := range s.Policies.Set().All {
		if r.outlooks[p.Key()] = outlook.Of(p, s.Judge.Settings); p.Err != nil {
			r.Notes = append(r.Notes, fmt.Sprintf("Policy %s does not compile, so its downstreams are kept: %v", p.Key(), p.Err))
		}
	}
	r.broken = slices.DeleteFunc(found.Broken, func(policy string) bool { return !r.concerns(policy) })
	r.noteUncompared(s)
	r.Complete = r.Gap() == ""
	// A misspelt namespace has no orphans. One that was deleted may have.
	if r.Complete && namespace != "" && len(r.Orphans)+len(r.Drifted)+len(r.Undecided)+len(r.Missing)+len(r.Leftovers) == 0 && s.Index.Namespace(namespace) == nil {
		return nil, fmt.Errorf("namespace %q does not exist", namespace)
	}
	return r, nil
}

// FailOn are the values of --fail-on. The first is the default.
var FailOn = []string{"orphans", "missing", "unadopted", "leftovers", "undecided", "cleanup-ends", "drifted"}

// FailOnAll stands for all of FailOn.
const FailOnAll = "all"

// Count is the number of findings under a value of FailOn.
func (r *Report) Count(what string) int {
	counts := []int{len(r.Orphans) + len(r.Escalated), len(r.Missing), len(r.Unadopted), len(r.Leftovers), len(r.Undecided), len(r.CleanupEnds), len(r.Drifted) + r.changed}
	return counts[slices.Index(FailOn, what)]
}

// LeftoversKnown is false if there are objects of ClusterPolicies, and those could not be read.
func (r *Report) LeftoversKnown() bool {
	return !slices.ContainsFunc(r.Unseen, func(u report.Unseen) bool { return u.Legacy })
}

// Doubt says why findings other than orphans may have been missed, or returns "".
func (r *Report) Doubt(failOn []string) string {
	wanted := slices.Contains(failOn, "missing") || slices.Contains(failOn, "unadopted")
	switch {
	case slices.Contains(failOn, "leftovers") && len(r.Unseen) > 0:
		return "leftovers can be of any kind, and " + r.Unseen[0].Resource + " could not be read"
	case wanted && len(r.Unevaluated) > 0:
		return "what " + display.Count(len(r.Unevaluated), "trigger lacks", "triggers lack") + " is not known"
	case wanted && len(r.Drafts) == 0 && len(r.broken) > 0:
		return "what policy " + r.broken[0] + " wants is not known, since it does not compile"
	case slices.Contains(failOn, "drifted"):
		return r.driftDoubt()
	}
	return ""
}

// Gap says why orphans may have been missed, or returns "".
func (r *Report) Gap() string {
	var needed []string
	for _, u := range r.Unseen {
		if u.Needed {
			needed = append(needed, u.Resource)
		}
	}
	if len(needed) > 0 {
		return "the policies need " + strings.Join(needed, ", ") + ", which could not be listed"
	}
	failed := 0
	for _, f := range r.Undecided {
		if (decide.Decision{Reason: f.Reason}).Transient() {
			failed++
		}
	}
	if failed > 0 {
		return "a read failed for " + display.Count(failed, "downstream", "downstreams")
	}
	return ""
}
