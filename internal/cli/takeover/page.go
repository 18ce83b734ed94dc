package takeover

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// Write lays the plan out for people. What needs a look comes last, where a long plan leaves it on the screen.
func (p *Plan) Write(page *display.Page) {
	for _, part := range []struct {
		title    string
		findings []report.Finding
	}{
		{"Will be adopted unchanged:", p.Unchanged},
		{"Will be generated where there was nothing, by adopt, by backfill or when the trigger is next updated:", p.Generated},
		{"Not wanted by the new policy. These stay, and nothing cleans them up, until you prune them:", p.Unwanted},
		{"Will be adopted, but could not be compared:", p.Uncompared},
		{"Will be adopted and changed. `gpol-reaper diff -f` shows how:", p.Changed},
	} {
		if len(part.findings) == 0 {
			continue
		}
		rows := [][]string{{"OBJECT", "POLICY", "DETAILS"}}
		for _, f := range part.findings {
			rows = append(rows, []string{f.Downstream.String(), f.Policy.String(), f.Message})
		}
		page.Linef("%s", part.title)
		page.Table("  ", rows)
		page.Gap()
	}
	if len(p.Commands) > 0 {
		page.Linef("If that is what you want, apply the files, and then run:")
		for _, command := range p.Commands {
			page.Linef("  %s", command)
		}
		if len(p.From) > 0 {
			page.Linef("That says when you can delete the old policy, and how to prune what it leaves.")
		}
		page.Gap()
	}
	p.WriteSummary(page)
}

// WriteSummary adds the counts, and a warning if access changes.
func (p *Plan) WriteSummary(page *display.Page) {
	var changes []Change
	for _, f := range p.Changed {
		changes = append(changes, Change{Object: f.Downstream, Fields: f.Fields, Summary: p.Differences[downstream.KeyOf(f.Downstream)].Summary})
	}
	if warning := AccessWarning(changes); warning != "" {
		page.Linef("%s", warning)
	}
	grants := slices.DeleteFunc(slices.Clone(p.Generated), func(f report.Finding) bool { return !decide.GrantsAccess(downstream.KeyOf(f.Downstream).GroupKind) })
	if len(grants) > 0 {
		page.Linef("WARNING: this grants new access, in %s, such as %s.", display.Count(len(grants), "object", "objects"), grants[0].Downstream)
	}
	for _, warning := range p.Warnings {
		page.Linef("WARNING: %s", warning)
	}
	title := "Plan"
	if len(p.From) > 0 {
		title += " to replace " + strings.Join(p.From, ", ")
	}
	var uncompared string
	if n := len(p.Uncompared); n > 0 {
		uncompared = fmt.Sprintf(", %d not compared", n)
	}
	page.Linef("%s: %d adopted unchanged, %d changed, %d generated, %d not wanted%s.", title, len(p.Unchanged), len(p.Changed), len(p.Generated), len(p.Unwanted), uncompared)
}

// Change is how an object differs from what the new policy renders.
type Change struct {
	Object  api.ObjectRef
	Fields  []string
	Summary string
}

// AccessWarning is empty unless one of the changes is to what a role, a binding, a Secret or the like grants.
func AccessWarning(changes []Change) string {
	access := slices.DeleteFunc(slices.Clone(changes), func(c Change) bool {
		return !decide.KeepsAccess(downstream.KeyOf(c.Object).GroupKind) ||
			!slices.ContainsFunc(c.Fields, func(field string) bool { return !strings.HasPrefix(field, "metadata.") })
	})
	if len(access) == 0 {
		return ""
	}
	return fmt.Sprintf("WARNING: this changes access, in %s, such as %s: %s.", display.Count(len(access), "object", "objects"), access[0].Object, access[0].Summary)
}
