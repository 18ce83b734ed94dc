package sweep

import (
	"context"
	"slices"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// examine splits a subject's downstreams into those that need no new record, and those
// that do. postponed are likely orphans that could not be confirmed this time.
func examine(ctx context.Context, reads *readings, subject downstream.Subject, open []*api.Cleanup) (known, fresh, postponed []judge.Ruling) {
	// A record may add a witness, an approval or a spent budget, so each has a live read of its own.
	live := map[*api.Cleanup][]judge.Ruling{}
	all := reads.judge.Cached(judge.Case{Subject: subject})
	for _, cached := range all {
		c := records.Covering(open, cached.Object.Key)
		if e := held(c, cached, reads.judge.Observe); e != nil {
			cached.Decision = decide.Decision{Action: decide.Hold, Proof: decide.Orphan, Reason: e.Reason, Message: e.Message}
			known = append(known, cached)
			continue
		}
		// Its record follows what is being deleted already.
		if c != nil && cached.Object.DeletedAt != nil {
			known = append(known, reads.judge.CachedFor(records.CaseOf(c, open, reads.now), cached.Object))
			continue
		}
		if cached.Action == decide.Keep && !cached.Transient() {
			known = append(known, cached)
			continue
		}
		if _, read := live[c]; !read && c == nil {
			live[c] = reads.confirm(ctx, judge.Case{Subject: subject}, nil, all)
		} else if !read {
			live[c] = reads.confirm(ctx, records.CaseOf(c, open, reads.now), c, all)
		}
		i := slices.IndexFunc(live[c], func(r judge.Ruling) bool { return r.Object.Key == cached.Object.Key })
		if i < 0 {
			continue
		}
		switch r := live[c][i]; {
		case c == nil && r.Action != decide.Keep:
			fresh = append(fresh, r)
		case c == nil && r.Reason == api.IndexNotReady:
			known, postponed = append(known, r), append(postponed, r)
		case c == nil && r.Transient() && cached.Action != decide.Keep:
			known, postponed = append(known, r), append(postponed, cached)
		default:
			known = append(known, r)
		}
	}
	return known, fresh, postponed
}

// held returns the entry of a record that holds the object, where a live read would only repeat the leader's.
func held(c *api.Cleanup, r judge.Ruling, observe bool) *api.DownstreamStatus {
	// A reason to keep it is newer than the hold, which the leader is about to end.
	if c == nil || (r.Action == decide.Keep && !r.Transient() && r.Reason != api.PolicyGone && r.Proof != decide.Undecided) {
		return nil
	}
	e := records.EntryOf(c, r.Object.Key)
	if e == nil || e.Outcome != api.OutcomeHeld || e.UID != r.Object.UID {
		return nil
	}
	if observed := e.Reason == api.ObserveMode; (observed && !observe) || (!observed && slices.Contains(c.Spec.Approved, e.UID)) {
		return nil
	}
	return e
}
