// Package history lists what the Cleanups say has happened to objects.
package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// Filter narrows the history. Its zero value is all of it.
type Filter struct {
	Since time.Time
	// Policy is "name" or "namespace/name".
	Policy, Namespace string
}

// Report is the output of history. The JSON names are part of the public contract.
type Report struct {
	Since time.Time `json:"since,omitzero"`
	// RecordsSince is when the oldest record ended. It is left out if there is none.
	RecordsSince time.Time `json:"recordsSince,omitzero"`
	Events       []Event   `json:"events"`
	// Notes say what may be missing from the events.
	Notes []string `json:"notes"`
}

// Of takes every Cleanup.
func Of(all []*api.Cleanup, filter Filter) *Report {
	r := &Report{Since: filter.Since.UTC(), Notes: []string{}, Events: slices.DeleteFunc(Events(all), func(e Event) bool {
		return e.Time.Before(filter.Since) || !filter.has(e.Policy, e.Trigger, e.Object)
	})}
	var (
		counts               = map[downstream.Subject]int{}
		full, open, unlisted int
	)
	for _, c := range all {
		concerns := filter.has(c.Spec.Policy, c.Spec.Trigger, c.Spec.Downstreams...)
		switch at := records.FinishedAt(c).UTC(); {
		// These stay for as long as they are true, so their age says nothing about what has expired.
		case c.Spec.Reason == api.KeepRequested, records.IsOwed(c):
		case !c.Finished():
			if concerns && !c.IsRepair() && c.Landed() {
				open++
			}
		default:
			if r.RecordsSince.IsZero() || at.Before(r.RecordsSince) {
				r.RecordsSince = at
			}
			if c.IsCommand() && len(c.Status.Downstreams) == 0 && !at.Before(filter.Since) {
				unlisted++
			}
			if subject := downstream.SubjectOf(c); concerns && !c.IsCommand() {
				if counts[subject]++; counts[subject] == records.MaxPerTrigger {
					full++
				}
			}
		}
	}
	r.note(open, "%s not ended, so some access may not have ended either: run `gpol-reaper audit`.", "Cleanup has", "Cleanups have")
	r.note(full, fmt.Sprintf("%%s %d records, which is the most that are kept, so older ones may be gone.", records.MaxPerTrigger), "trigger has", "triggers have")
	r.note(unlisted, "%s cut off before the objects were recorded.", "command was", "commands were")
	return r
}

func (r *Report) note(n int, format, one, many string) {
	if n > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf(format, display.Count(n, one, many)))
	}
}

func (f Filter) has(policy api.PolicyRef, trigger api.ObjectRef, objects ...api.ObjectRef) bool {
	in := func(ref api.ObjectRef) bool { return report.Finding{Downstream: ref}.In(f.Namespace) }
	return (f.Policy == "" || policy.String() == f.Policy) && (f.Namespace == "" || in(trigger) || slices.ContainsFunc(objects, in))
}

// Write lays the report out for people.
func (r *Report) Write(page *display.Page) {
	if len(r.Events) > 0 {
		rows := [][]string{{"TIME", "ACTION", "OBJECT", "POLICY", "BY", "WHY"}}
		for _, e := range r.Events {
			rows = append(rows, []string{e.Time.Format(time.RFC3339), e.Action, e.Object.String(), e.Policy.String(), cmp.Or(e.By, "not known"), e.Why})
		}
		page.Table("", rows)
		page.Gap()
	}
	for _, note := range r.Notes {
		page.Linef("%s", note)
	}
	count := display.Count(len(r.Events), "event", "events")
	switch reach := r.RecordsSince.Format(time.RFC3339); {
	case r.RecordsSince.IsZero():
		page.Linef("%s. No finished Cleanup is on record, so the records reach back no further than now.", count)
	case !r.Since.IsZero() && r.Since.Before(r.RecordsSince):
		page.Linef("%s. The records reach back to %s, which is less than you asked for. Anything earlier has expired, or was never recorded.", count, reach)
	default:
		page.Linef("%s. The records reach back to %s.", count, reach)
	}
}
