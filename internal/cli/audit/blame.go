package audit

import (
	"context"
	"path"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// blameOnlyDrafts drops the differences between two readings of the cluster that come from its moving on in between.
func (r *Report) blameOnlyDrafts(ctx context.Context, drafted, stored *snapshot.Snapshot) {
	changed := func(name string) bool {
		return slices.ContainsFunc(slices.Concat(r.Drafts, r.Deleted), func(key string) bool { return path.Base(key) == name })
	}
	unrelated := func(f report.Finding) bool {
		key := downstream.KeyOf(f.Downstream)
		o := drafted.Index.Labelled(key)
		return !changed(f.Policy.Name) && (o == nil || !changed(o.Subject.Policy)) &&
			!slices.ContainsFunc(slices.Concat(stored.Index.WantedBy(key), drafted.Index.WantedBy(key)), func(e *index.Entry) bool { return changed(e.Policy.Name) })
	}
	r.Gaps = r.Without(unrelated)
	r.Drifted, r.uncompared = slices.DeleteFunc(r.Drifted, unrelated), slices.DeleteFunc(r.uncompared, unrelated)
	// One that Kyverno has generated since was only on its way.
	r.Missing = slices.DeleteFunc(r.Missing, func(f report.Finding) bool { return stored.Index.Labelled(downstream.KeyOf(f.Downstream)) != nil })
	// A policy that only may generate an object holds it too, so mending that policy releases it.
	r.Escalated = slices.DeleteFunc(r.Escalated, func(f report.Finding) bool {
		return unrelated(f) && !slices.ContainsFunc(slices.Concat(stored.Policies.Set().All, drafted.Policies.Set().All), func(p policies.Policy) bool {
			return changed(p.Name) && policies.MayGenerate(p.Policy, downstream.KeyOf(f.Downstream), stored.Catalog)
		})
	})
	r.Undecided = slices.DeleteFunc(r.Undecided, func(f report.Finding) bool { return unrelated(f) && !decide.Decision{Reason: f.Reason}.Transient() })
	r.Orphans = slices.DeleteFunc(r.Orphans, func(f report.Finding) bool {
		o := drafted.Index.Downstream(downstream.KeyOf(f.Downstream))
		if unrelated(f) || o == nil {
			return true
		}
		// It is read with the drafts between two reads without them, so that no change of its trigger can pass for their doing.
		before, with, after := proofOf(ctx, stored, o), proofOf(ctx, drafted, o), proofOf(ctx, stored, o)
		return before == decide.Orphan || with == decide.NoOrphan || after == decide.Orphan
	})
}

// proofOf reads an object live. One that has gone since was an orphan.
func proofOf(ctx context.Context, s *snapshot.Snapshot, o *downstream.Object) decide.Proof {
	for _, r := range s.Judge.Live(ctx, judge.Case{Subject: o.Subject}, o.Ref()) {
		if r.Object.UID == o.UID {
			return r.Proof
		}
	}
	return decide.Orphan
}
