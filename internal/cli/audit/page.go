package audit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
)

// maxNamed is how many unreadable resources that no policy needs fit on a line.
const maxNamed = 8

// Write lays the report out for people.
func (r *Report) Write(page *display.Page) {
	settings(page, r.Kyverno)
	findings(page, "", r.Orphans)
	findings(page, "Orphans already, but treated differently after this change:", r.Escalated)
	// The plan shows its objects once, in its own words.
	rest := r.Without(r.Plan.Has)
	if len(r.Drafts) > 0 {
		findings(page, "Would differ from what the files render. `gpol-reaper diff -f` shows how:", slices.DeleteFunc(slices.Clone(r.Drifted), r.Plan.Has))
		findings(page, "Newly wanted. What has the action generate is created when this is applied:", rest.Missing)
	} else {
		findings(page, "Drifted from what their policy renders:", r.Drifted)
		findings(page, "Missing, though a trigger wants them:", rest.Missing)
	}
	findings(page, "Unadopted, so not updated and not cleaned:", rest.Unadopted)
	findings(page, "Left over by a deleted ClusterPolicy or Policy:", rest.Leftovers)
	findings(page, "Undecided, and so kept:", r.Undecided)
	for _, f := range r.Unevaluated {
		page.Linef("%s matches policy %s and has nothing from it. What it lacks is not known: %s", f.Trigger, f.Policy, f.Message)
	}
	page.Remedies(r.Unevaluated)
	var others []string
	for _, u := range r.Unseen {
		if u.Needed {
			page.Linef("Could not list %s, which a policy needs: %s", u.Resource, u.Error)
		} else {
			others = append(others, u.Resource)
		}
	}
	if len(others) > maxNamed {
		others = append(others[:maxNamed], fmt.Sprintf("and %d more (-o yaml names them all)", len(others)-maxNamed))
	}
	if len(others) > 0 {
		page.Linef("Could not search these, which no policy names: %s.", strings.Join(others, ", "))
	}
	for _, note := range r.Notes {
		page.Linef("%s", note)
	}
	page.Gap()
	if r.Plan != nil {
		r.Plan.Write(page)
	}
	page.Linef("%s", r.summary())
}

func settings(page *display.Page, kyverno report.Kyverno) {
	rows := [][]string{{"KYVERNO", "VALUE", "SOURCE"}}
	for _, s := range kyverno.Settings {
		rows = append(rows, []string{s.Name, s.Value, s.Origin()})
	}
	page.Table("", rows)
	for _, warning := range kyverno.Warnings {
		page.Linef("Warning: %s", warning)
	}
	page.Gap()
}

func findings(page *display.Page, title string, all []report.Finding) {
	if len(all) == 0 {
		return
	}
	if title != "" {
		page.Linef("%s", title)
	}
	rows := [][]string{{"DOWNSTREAM", "POLICY", "TRIGGER", "ACTION", "REASON", "WHY"}}
	for _, f := range all {
		rows = append(rows, []string{f.Downstream.String(), f.Policy.String(), f.Trigger.String(), f.Action, string(f.Reason), f.Message})
	}
	page.Table("", rows)
	page.Remedies(all)
	page.Gap()
}

func (r *Report) summary() string {
	one, many := "orphan", "orphans"
	if len(r.Drafts) > 0 {
		one, many = "new orphan", "new orphans"
	}
	var scope string
	if r.Namespace != "" {
		scope = " in namespace " + r.Namespace
	}
	if len(r.Drafts) > 0 {
		scope += " from applying " + strings.Join(r.Drafts, ", ")
	}
	actions, terminating := map[decide.Action]int{}, 0
	for _, f := range r.Orphans {
		if f.Terminating {
			terminating++
		} else {
			actions[decide.Action(f.Action)]++
		}
	}
	var text string
	switch {
	case len(r.Orphans) > 0:
		text = fmt.Sprintf("%s%s: serve would delete %d, hold %d for approval and keep %d.",
			display.Count(len(r.Orphans), one, many), scope, actions[decide.Delete], actions[decide.Hold], actions[decide.Keep])
	case r.Complete && r.gaps() != "":
		// Nothing here may read as an all-clear.
		text = "0 " + many + scope + "."
	case !r.Complete:
		text = "It is not known whether there are " + many + scope + "."
	case len(r.Undecided) > 0:
		text = "No proven " + many + scope + "."
	default:
		text = "No " + many + scope + "."
	}
	if terminating > 0 {
		text += " " + display.Count(terminating, "is", "are") + " being deleted already."
	}
	if len(r.Escalated) > 0 {
		text += fmt.Sprintf(" %s would be treated differently.", display.Count(len(r.Escalated), "existing orphan", "existing orphans"))
	}
	if len(r.Undecided) == 0 && len(r.uncompared) > 0 {
		text += fmt.Sprintf(" The contents of %s could not be compared.", display.Count(len(r.uncompared), "downstream", "downstreams"))
	}
	if len(r.Undecided) > 0 {
		text += fmt.Sprintf(" %d undecided.", len(r.Undecided))
	}
	text += fmt.Sprintf(" Checked %s and %s in the cluster.", display.Count(r.Policies, "policy", "policies"), display.Count(r.Downstreams, "downstream", "downstreams"))
	for _, u := range r.Unchecked {
		if u.Reason == report.Unsearched {
			text += " " + u.Message + "."
		}
	}
	return r.gaps() + text
}

// gaps begins the summary, or is empty.
func (r *Report) gaps() string {
	missing, drifted, unadopted := "missing", "drifted", "unadopted"
	if len(r.Drafts) > 0 {
		missing, drifted, unadopted = "newly wanted", "would drift", "to adopt"
	}
	var parts []string
	if n := len(r.Drifted); n > 0 {
		parts = append(parts, fmt.Sprint(n, " ", drifted))
	}
	if r.changed > 0 {
		parts = append(parts, fmt.Sprint(r.changed, " would change"))
	}
	for i, what := range []string{missing, unadopted, "left over"} {
		if n := r.Count(FailOn[i+1]); n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", what))
		}
	}
	if n := len(r.Unevaluated); n > 0 {
		parts = append(parts, display.Count(n, "trigger", "triggers")+" that could not be evaluated")
	}
	if n := len(r.CleanupEnds); n > 0 {
		parts = append(parts, display.Count(n, "policy", "policies")+" no longer cleaned")
	}
	if n := len(r.DriftOff); n > 0 {
		parts = append(parts, display.Count(n, "policy", "policies")+" whose contents were not compared")
	}
	if len(r.Drafts) == 0 && len(r.ClusterPolicies) > 0 {
		parts = append(parts, countLegacy(r.ClusterPolicies)+" not checked")
	}
	if n := len(r.broken); n > 0 && len(r.Drafts) == 0 {
		parts = append(parts, display.Count(n, "policy that does", "policies that do")+" not compile")
	}
	if r.legacyErr != nil && len(r.Drafts) == 0 && r.LeftoversKnown() {
		parts = append(parts, "ClusterPolicies not checked, since they could not be listed")
	}
	if !r.LeftoversKnown() {
		parts = append(parts, "Leftovers not known, since ClusterPolicies could not be read")
	}
	if len(parts) == 0 {
		return ""
	}
	return strings.Join(parts, ", ") + ". "
}
