// Package remedies has the one table that gives each reason its cause and its remedy. The command
// line, the dashboard, the reports, the Events and docs/reasons.md all draw on it.
package remedies

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
)

// State is what is wrong with an object. One reason can call for different steps in two states.
type State uint8

// The states. An undecided object counts as an Orphan.
const (
	Orphan State = iota
	Drifted
	Missing
	Unadopted
	Leftover
)

// Site is the installation that remedies are for.
type Site struct {
	// Namespace is gpol-reaper's own.
	Namespace string
	Cleanups  []*api.Cleanup
	// RuleFlags are those of the server, or of the command that made the findings, which differ from the defaults.
	RuleFlags []string
	// OwnReads is set for a command, whose findings come from reads with its user's rights.
	OwnReads bool
	// Unled is set if it is known that nothing would carry an approval out.
	Unled bool
}

// Advisor fills the table's remedies in with real names.
type Advisor struct {
	Site
	holding map[types.UID]*api.Cleanup
	// observed are the objects that a server would have deleted, if it did not only observe.
	observed map[types.UID]bool
	// digests has, by policy, that of all which is held under it.
	digests map[string]string
}

// NewAdvisor returns an Advisor.
func NewAdvisor(site Site) *Advisor {
	a := &Advisor{site, map[types.UID]*api.Cleanup{}, map[types.UID]bool{}, map[string]string{}}
	byPolicy := map[string][]api.DownstreamStatus{}
	for _, c := range site.Cleanups {
		for _, d := range c.Status.Downstreams {
			if d.Outcome == api.OutcomeHeld && d.Reason == api.ObserveMode && !c.Finished() {
				a.observed[d.UID] = true
			}
		}
		for _, d := range c.Releasable() {
			a.holding[d.UID], byPolicy[c.Spec.Policy.String()] = c, append(byPolicy[c.Spec.Policy.String()], d)
		}
	}
	for policy, held := range byPolicy {
		a.digests[policy] = api.Digest(held)
	}
	return a
}

// problem is all that a remedy may depend on.
type problem struct {
	*Advisor
	report.Finding
	state State
	// record is the Cleanup that the remedy acts on, or nil.
	record *api.Cleanup
}

func (p problem) remedy() report.Steps {
	if r := rows[p.Reason]; r != nil && r.remedy != nil {
		return r.remedy(p)
	} else if r != nil {
		return say("Nothing.")
	}
	// A later release may have written the reason.
	return nil
}

// For returns the remedy of a finding.
func (a *Advisor) For(state State, f report.Finding) report.Steps {
	p := problem{Advisor: a, Finding: f, state: state}
	if state == Orphan && f.Action == string(decide.Delete) && a.observed[f.Downstream.UID] {
		// A command predicts enforce mode, and so has not given it that reason.
		p.Reason = api.ObserveMode
		return steps(say("The server holds it, because it only observes."), p.remedy())
	}
	if state == Orphan || state == Drifted {
		p.record = a.holding[f.Downstream.UID]
	}
	return p.remedy()
}

// Fill gives each finding its remedy.
func (a *Advisor) Fill(state State, findings []report.Finding) {
	for i, f := range findings {
		steps := a.For(state, f)
		findings[i].Remedy, findings[i].Steps = steps.String(), steps
	}
}

// FillGaps is Fill for each of the lists.
func (a *Advisor) FillGaps(g report.Gaps) {
	a.Fill(Missing, g.Missing)
	a.Fill(Missing, g.Unevaluated)
	a.Fill(Unadopted, g.Unadopted)
	a.Fill(Leftover, g.Leftovers)
}

// ForEntry returns the remedy of one object of a Cleanup.
func (a *Advisor) ForEntry(c *api.Cleanup, e api.DownstreamStatus) report.Steps {
	f := report.Finding{Policy: c.Spec.Policy, Trigger: c.Spec.Trigger, Downstream: e.ObjectRef, Reason: e.Reason, Message: e.Message}
	f.Particulars.Protected = e.Protected
	return problem{a, f, StateOf(c), c}.remedy()
}

// ForCleanup returns the remedy of the object that has given a Cleanup its reason.
func (a *Advisor) ForCleanup(c *api.Cleanup) report.Steps {
	var e api.DownstreamStatus
	if all := c.Status.Downstreams; len(all) > 0 {
		e = all[max(0, slices.IndexFunc(all, func(e api.DownstreamStatus) bool { return e.Reason == c.Status.Reason }))]
	} else if len(c.Spec.Downstreams) > 0 {
		e.ObjectRef = c.Spec.Downstreams[0]
	}
	e.Reason, e.Message = c.Status.Reason, c.Status.Message
	return a.ForEntry(c, e)
}

// StateOf returns the state of a Cleanup's objects.
func StateOf(c *api.Cleanup) State {
	switch {
	case c.Spec.Reason == api.DownstreamDrifted:
		return Drifted
	case c.IsRepair():
		return Missing
	}
	return Orphan
}
