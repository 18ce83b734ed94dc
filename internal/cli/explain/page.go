package explain

import (
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
)

// Write lays the explanation out for people.
func (e *Explanation) Write(page *display.Page) {
	switch d := e.Downstream; {
	case d != nil:
		page.Linef("%s is a downstream.", e.Object)
		page.Table("  ", [][]string{
			{"Policy:", d.Policy.String()}, {"Trigger:", d.Trigger.String()},
			{"Action:", d.Action + " (" + string(d.Reason) + "): " + d.Message},
		})
	case !e.Exists:
		page.Linef("%s does not exist.", e.Object)
	case len(e.Policies)+len(e.Downstreams) == 0:
		page.Linef("%s is not a downstream, and no policy triggers on it.", e.Object)
	}
	if len(e.WantedBy) > 0 {
		page.Gap()
		rows := [][]string{{"WANTED BY", "POLICY", "VERDICT"}}
		for _, c := range e.WantedBy {
			rows = append(rows, []string{c.Trigger.String(), c.Policy.String(), c.Verdict})
		}
		page.Table("", rows)
	}
	if e.Downstream != nil {
		writeReadings(page, e.Downstream.Trigger, e.Downstream.Policies)
	}
	writeReadings(page, e.Object, e.Policies)
	if len(e.Downstreams) > 0 {
		page.Gap()
		rows := [][]string{{"DOWNSTREAM", "POLICY", "ACTION", "REASON", "WHY"}}
		for _, f := range e.Downstreams {
			rows = append(rows, []string{f.Downstream.String(), f.Policy.String(), f.Action, string(f.Reason), f.Message})
		}
		page.Table("", rows)
	}
	for _, note := range e.Notes {
		page.Gap()
		page.Linef("%s", note)
	}
}

func writeReadings(page *display.Page, trigger api.ObjectRef, readings []Reading) {
	for _, r := range readings {
		page.Gap()
		verdict := r.Verdict
		if r.Cause != "" {
			verdict += " (" + string(r.Cause) + ")"
		}
		page.Linef("Policy %s on %s: %s", r.Policy, trigger, verdict)
		var rows [][]string
		for _, step := range r.Clauses {
			clause := step.Field
			if step.Name != "" {
				clause += " (" + step.Name + ")"
			}
			rows = append(rows, []string{step.Verdict, clause + " " + step.Detail})
			if step.Expression != "" {
				rows = append(rows, []string{"", step.Expression})
			}
		}
		for _, w := range r.Wants {
			object := api.ObjectRef{Kind: w.Kind, Namespace: w.Namespace, Name: w.Name}.String()
			if !w.Generated {
				object += " (not generated)"
			}
			rows = append(rows, []string{"wants", object})
		}
		if r.Incomplete != "" {
			rows = append(rows, []string{"wants", "perhaps more: " + r.Incomplete})
		}
		page.Table("  ", rows)
	}
}
