package judge

import (
	"context"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Mending is what the caller knows about a drifted object, beyond its Comparison.
type Mending struct {
	// Case is for the table. Its Subject and By are filled in.
	Case
	Origin decide.Loss
	// Refused is set if Kyverno's update has failed on an immutable field alone.
	Refused bool
	// NotAdmitted is why a dry run of its replacement failed.
	NotAdmitted string
	// Approved lifts the holds of a request, and ReplacementApproved those of the table.
	ByPerson, OverBudget, Approved, ReplacementApproved bool
}

// Mend says from the indexes what is done about a drifted object. It makes no call, and nothing is deleted on its word.
func (j *Judge) Mend(c *Comparison, o *Compared, m Mending) decide.Decision {
	return j.mend(c, o, m, func(cs Case) Ruling { return j.CachedFor(cs, o.Object) })
}

// MendLive is Mend with the live reads that a replacement needs.
func (j *Judge) MendLive(ctx context.Context, c *Comparison, o *Compared, m Mending) decide.Decision {
	return j.mend(c, o, m, func(cs Case) Ruling { return j.Confirm(ctx, cs, o.Object)[0] })
}

func (j *Judge) mend(c *Comparison, o *Compared, m Mending, rule func(Case) Ruling) decide.Decision {
	// A Comparison may be old, and these change without a new revision.
	g := *c.Generation
	if now, exists := j.Policies.Set().Get(g.Policy.Namespace, g.Policy.Name); exists {
		g.Policy.Drift, g.Policy.Cleanup, g.Policy.Backfill = now.Drift, now.Cleanup, now.Backfill
	}
	g.Kyverno = j.Kyverno()
	g.Harmless = j.Harmless(policies.Ref(g.Policy.Policy))
	f := decide.Drifted{
		Generation: &g, Missing: c.Missing, Origin: m.Origin, Mode: g.Policy.Drift.Or(j.Drift),
		ByPerson: m.ByPerson, Observe: j.Observe, GateOff: j.GateOff, OverBudget: m.OverBudget, Approved: m.Approved,
	}
	f.Origin.Predates = o.Predates && !o.Skipped
	if o.Skipped || o.Immutable || m.Refused {
		cs := m.Case
		cs.Subject, cs.By = o.Object.Subject, decide.Drift
		cs.Add = func(f *decide.Facts) {
			if m.Add != nil {
				m.Add(f)
			}
			f.Approved, f.Replaceable, f.NotAdmitted = m.ReplacementApproved, o.Replaceable, m.NotAdmitted
			f.PassesOn = o.Object.Subject != downstream.Subject{Policy: g.Policy.Name, Trigger: downstream.KeyOf(g.Trigger)}
			f.Adopter = decide.Candidate{Policy: policies.Ref(g.Policy.Policy), Cleanup: g.Policy.Cleanup, Trigger: g.Admitted.Trigger}
		}
		f.Replacement = new(rule(cs).Decision)
	}
	d := decide.Mend(f)
	d.Message = o.Summary + "; " + d.Message
	return d
}

// Finding is a decision about a drifted object as it is shown.
func (c *Comparison) Finding(o *Compared, d decide.Decision) report.Finding {
	return report.Finding{
		Policy: policies.Ref(c.Policy.Policy), Trigger: c.Trigger, Downstream: o.Object.Ref(), Fields: o.Fields,
		Action: string(d.Action), Reason: d.Reason, Message: d.Message, Particulars: report.Particulars{WouldHold: d.WouldHold},
	}
}
