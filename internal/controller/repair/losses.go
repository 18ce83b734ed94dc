// Package repair has Kyverno bring back wanted downstreams that were seen to vanish and, where
// the policy allows, generate those that are missing.
package repair

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/utils/keymutex"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

const (
	// grace is how long Kyverno has to bring an object back by itself.
	grace = 2 * time.Second
	// vanishMemory is how long an object that nobody wanted when it vanished may still turn out to be wanted.
	vanishMemory = 2 * time.Minute
)

// loss is a downstream that was seen to exist, and does not.
type loss struct {
	ref    api.ObjectRef
	policy string
	at     time.Time
	// record is the Cleanup that remembers it, if one does. The loss lasts as long as that.
	record string
}

// Listen must be called before the index and the records run. Every replica
// remembers the losses, so that a takeover forgets none.
func (r *Controller) Listen() {
	r.losses, r.turns = map[cel.Key]loss{}, keymutex.NewHashed(workers)
	r.Index.Listen(index.Listener{Downstream: r.downstreamChanged, Wants: func(e *index.Entry, news bool) {
		if news && r.backfills(e) {
			// Kyverno hears of an update of the trigger, but not of one of its namespace or of what it looks up.
			r.unmet.Add(unmet{policies.Ref(e.Policy), e.Trigger(), api.Witnessed}, grace)
		}
		for _, key := range e.Wanted.Keys {
			if _, lost := r.lossOf(key); lost {
				r.missing.Add(key, grace)
			}
		}
	}})
	r.Records.Listen(r.recordChanged)
	r.loop = records.Loop{Store: r.Records, Repairs: true, Workers: workers, Step: r.step}
	r.loop.Listen()
}

func (r *Controller) lossOf(key cel.Key) (loss, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	l, lost := r.losses[key]
	return l, lost
}

func (r *Controller) downstreamChanged(before, after *downstream.Object) {
	defer r.loop.Poke(cmp.Or(after, before).Subject)
	r.mu.Lock()
	defer r.mu.Unlock()
	if after != nil {
		delete(r.losses, after.Key)
		return
	}
	r.losses[before.Key] = loss{ref: before.Ref(), policy: before.Subject.Policy, at: r.Clock.Now()}
	r.missing.Add(before.Key, grace)
}

func (r *Controller) recordChanged(before, after *api.Cleanup) {
	if after == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, e := range before.Status.Downstreams {
			if key := downstream.KeyOf(e.ObjectRef); r.losses[key].record == before.Name {
				delete(r.losses, key)
			}
		}
		return
	}
	for _, e := range after.Status.Downstreams {
		key := downstream.KeyOf(e.ObjectRef)
		// Had the gate not refused, Kyverno would have brought it back.
		if (e.Outcome != api.OutcomeDeleted && (e.Outcome != api.OutcomeGone || !e.Tried) && !after.RefusedRecreation(e.ObjectRef)) || r.Index.Downstream(key) != nil {
			continue
		}
		r.mu.Lock()
		r.losses[key] = loss{e.ObjectRef, after.Spec.Policy.Name, r.Clock.Now(), after.Name}
		r.mu.Unlock()
		r.missing.Add(key, grace)
	}
}

// Prune forgets the losses that nobody came to want.
func (r *Controller) Prune() {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.losses, func(key cel.Key, l loss) bool {
		return l.record == "" && r.Clock.Since(l.at) > vanishMemory && r.claimant(key, l) == nil
	})
}

// claimant picks one trigger to generate the object. A second would find nothing
// to generate, and on that Kyverno 1.18 deletes all of a policy's downstreams.
func (r *Controller) claimant(key cel.Key, l loss) *index.Entry {
	rank := func(e *index.Entry) string {
		// "false" sorts first.
		return strconv.FormatBool(e.Verdict.Result != cel.Match || e.Wanted.Incomplete != "") +
			strconv.FormatBool(e.Policy.Name != l.policy) + string(e.Trigger().UID)
	}
	var best *index.Entry
	for _, e := range r.Index.Claims(key) {
		state, err := r.Index.Trigger(e.Policy, e.Subject().Trigger)
		leaving := err == nil && (state == nil || state.Terminating)
		if e.Policy.Synchronized && e.Verdict.MightMatch() && !leaving && (best == nil || rank(e) < rank(best)) {
			best = e
		}
	}
	return best
}

// nominate records a repair if a lost object is wanted, and still missing.
func (r *Controller) nominate(ctx context.Context, key cel.Key) (time.Duration, error) {
	l, lost := r.lossOf(key)
	if !lost {
		return 0, nil
	}
	if wait := grace - r.Clock.Since(l.at); wait > 0 {
		return wait, nil
	}
	claim := r.claimant(key, l)
	if claim == nil {
		return 0, nil
	}
	history := r.Records.Of(claim.Subject())
	if slices.ContainsFunc(history, func(c *api.Cleanup) bool { return c.IsRepair() && records.Covers(c, key) }) {
		return r.Recheck, nil
	}
	if exists, err := r.Judge.Read(ctx, key); err != nil || exists != nil {
		r.forget(key, l, err)
		return 0, err
	}
	g, err := r.Judge.Generation(ctx, policies.Ref(claim.Policy), claim.Trigger())
	if err != nil || g == nil || !g.Policy.Synchronized || !slices.Contains(g.Keys, key) {
		return 0, err
	}
	spec := api.CleanupSpec{
		Policy: policies.Ref(g.Policy.Policy), Trigger: g.Trigger, Reason: api.DownstreamLost, Evidence: api.Witnessed,
		Message: "a downstream that the trigger wants is gone, and Kyverno has not brought it back", ChangedAt: *records.At(r.Clock.Now()),
	}
	for _, wanted := range g.Keys {
		if other, lost := r.lossOf(wanted); lost && len(spec.Downstreams) < records.MaxDownstreams {
			spec.Downstreams = append(spec.Downstreams, other.ref)
		}
	}
	name := records.Name(g.Policy.Name, "repair", string(g.Trigger.UID), string(l.ref.UID))
	return 0, r.Records.Create(ctx, r.Records.FreeName(name), spec, nil)
}

// forget drops a loss whose object exists after all, unless the read failed.
func (r *Controller) forget(key cel.Key, l loss, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil && r.losses[key] == l {
		delete(r.losses, key)
	}
}
