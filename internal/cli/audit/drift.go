package audit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// noteUncompared says whose contents nobody looked at, so that an empty list of drift is not taken for an all-clear.
func (r *Report) noteUncompared(s *snapshot.Snapshot) {
	for _, p := range s.Policies.Set().All {
		if p.Synchronized && p.Drift.Or(s.Judge.Drift) == annotation.DriftOff {
			r.DriftOff = append(r.DriftOff, p.Key())
		}
	}
	if len(r.DriftOff) > 0 {
		r.flaggedOff = s.Judge.Drift == annotation.DriftOff
		r.Notes = append(r.Notes, fmt.Sprintf("Contents were not compared under %s, because drift is off. `gpol-reaper diff` compares them all the same.", strings.Join(r.DriftOff, ", ")))
	}
	r.uncompared = slices.DeleteFunc(slices.Clone(r.Undecided), func(f report.Finding) bool {
		return !s.Renders(f) || slices.Contains(r.DriftOff, f.Policy.String())
	})
}

// driftDoubt says why drift may have been missed, or returns "". A policy's own annotation is its author's choice, and no doubt.
func (r *Report) driftDoubt() string {
	switch {
	case r.flaggedOff:
		return "contents were not compared, because of --drift=off"
	case len(r.uncompared) > 0:
		return "the contents of " + display.Count(len(r.uncompared), "downstream", "downstreams") + " could not be compared"
	}
	return ""
}

// subtractDrift drops what differs in the same fields from the same rendering without the drafts.
func (r *Report) subtractDrift(before *Report, drafted, stored *snapshot.Snapshot) {
	already := byObject(before.Drifted)
	r.Drifted = slices.DeleteFunc(r.Drifted, func(f report.Finding) bool {
		key := downstream.KeyOf(f.Downstream)
		was, found := already[key]
		with, _ := drafted.Index.Difference(key)
		without, _ := stored.Index.Difference(key)
		// One that was only reported, and would now be changed, is news.
		escalated := was.Reason == api.ReportOnly && f.Action != report.None
		return found && !escalated && slices.Equal(was.Fields, f.Fields) && with.Rendered == without.Rendered
	})
	// A message may name a binding's subjects, which a stored policy may have taken from a Secret though its draft does not.
	for i, f := range r.Drifted {
		wrote := stored.Policies.Set().Named(f.Policy.Name)
		if o := drafted.Index.Downstream(downstream.KeyOf(f.Downstream)); o != nil {
			wrote = slices.Concat(wrote, stored.Policies.Set().Named(o.Subject.Policy))
		}
		if slices.ContainsFunc(wrote, func(p policies.Policy) bool { return p.Err != nil || policies.ReadsSecrets(p.Policy) }) {
			r.Drifted[i].Message = "it differs from what the policy renders in " + strings.Join(f.Fields, ", ")
		}
	}
}
