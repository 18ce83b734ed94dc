// Package repair has Kyverno bring back wanted downstreams that were seen to vanish, mend those
// that have drifted and, where the policy allows, generate those that are missing.
package repair

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/lru"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

const (
	// grace is how long Kyverno has to bring an object back by itself.
	grace = 2 * time.Second
	// vanishMemory is how long an object that nobody wanted when it vanished may still turn out to be wanted.
	vanishMemory = 2 * time.Minute
	// maxLosses is the number of losses above which only those that a trigger wants are remembered.
	maxLosses = 10_000
	// clearEvery is the number of new objects after which their requests are looked up.
	clearEvery = 1000
)

// loss is a downstream that was seen to exist, and does not.
type loss struct {
	ref    api.ObjectRef
	policy string
	at     time.Time
	// record is the Cleanup that remembers it, if one does. The loss lasts as long as that.
	record string
	// planted is set if the object appeared while we watched, and no UpdateRequest is known to have generated it.
	planted bool
}

// Listen must be called before the index and the records run. Every replica
// remembers the losses, so that a takeover forgets none.
func (r *Controller) Listen() {
	r.losses, r.planted, r.turns, r.started = map[cel.Key]loss{}, sets.New[cel.Key](), newTurns(), r.Clock.Now()
	r.nominating = newTurns()
	r.left, r.lastRead, r.followed, r.answers, r.waiting = lru.New(maxLosses), lru.New(maxLosses), lru.New(maxLosses), lru.New(maxLosses), lru.New(maxLosses)
	r.Index.Listen(index.Listener{Downstream: r.downstreamChanged, Differs: r.differs, Lost: r.triggerLeft, Wants: func(e *index.Entry, news bool) {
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
	o := cmp.Or(after, before)
	if r.repairing(o.Subject) {
		// Not at once: anyone can change an object with these labels, and each look costs reads.
		r.changed.Add(o.Subject, busyPoll)
	}
	if before != nil && after != nil && after.SourceUID != "" && before.Contents != after.Contents {
		r.followed.Add(after.SourceUID, r.Clock.Now())
	}
	// What a list brings was there before, and the request that generated it may be long gone.
	appeared := before == nil && r.Index.Inventories(o.GroupKind) && r.Theirs.Err() == nil
	wanted := after == nil && len(r.Index.WantedBy(o.Key)) > 0
	r.mu.Lock()
	defer r.mu.Unlock()
	earlier, lost := r.losses[o.Key]
	if after != nil {
		// Kyverno puts a deleted object back without a request.
		if appeared && (!lost || earlier.planted) {
			r.planted.Insert(o.Key)
		}
		// Not only once a sweep: by then the first requests of a burst would be forgotten.
		if len(r.planted) > r.uncleared+clearEvery {
			r.clearGenerated()
		}
		delete(r.losses, o.Key)
		return
	}
	l := loss{o.Ref(), o.Subject.Policy, r.Clock.Now(), earlier.record, r.planted.Has(o.Key) && !r.generated(o)}
	if r.planted.Delete(o.Key); lost || wanted || (!l.planted && len(r.losses) < maxLosses) {
		r.losses[o.Key] = l
		r.missing.Add(o.Key, grace)
	}
}

// clearGenerated must be called with the lock held.
func (r *Controller) clearGenerated() {
	for key := range r.planted {
		if o := r.Index.Downstream(key); o != nil && r.generated(o) {
			r.planted.Delete(key)
		}
	}
	r.uncleared = len(r.planted)
}

// generated reports whether an UpdateRequest of the policy that an object's labels name was seen to generate it.
func (r *Controller) generated(o *downstream.Object) bool {
	return slices.ContainsFunc(r.Policies.Set().Named(o.Subject.Policy), func(p policies.Policy) bool {
		// A tenant's policy of the same name must not vouch for the cluster's.
		_, shadows := r.Policies.Set().Get("", p.Name)
		return (p.Namespace == "" || !shadows) && r.Theirs.Generated(p.Key(), o.GroupKind, o.Namespace, o.Name)
	})
}

func (r *Controller) repairing(subject downstream.Subject) bool {
	return slices.ContainsFunc(r.Records.Of(subject), func(c *api.Cleanup) bool { return c.IsRepair() && !c.Finished() })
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
	if before == nil && after.CreationTimestamp.Time.Before(r.started) && (records.IsOwed(after) || !after.Finished()) {
		for _, review := range after.Spec.Gate {
			if after.RefusedDeletion(review.Object.UID) {
				r.mayHaveLost(review.Object, after.Spec.Policy.Name)
			}
		}
	}
	for _, e := range after.Status.Downstreams {
		key := downstream.KeyOf(e.ObjectRef)
		// Had the gate not refused, Kyverno would have brought it back.
		if (e.Outcome != api.OutcomeDeleted && (e.Outcome != api.OutcomeGone || !e.Tried) && !after.RefusedRecreation(e.ObjectRef)) || r.Index.Downstream(key) != nil {
			continue
		}
		r.mu.Lock()
		// A Cleanup also removes what a tenant planted. If we watched that happen and kept no loss, it was such an object.
		seen, lost := r.losses[key]
		planted := seen.planted || (!lost && after.Spec.ChangedAt.After(r.started))
		r.losses[key] = loss{e.ObjectRef, after.Spec.Policy.Name, r.Clock.Now(), after.Name, planted}
		r.mu.Unlock()
		r.missing.Add(key, grace)
	}
}

// mayHaveLost is for an object that the gate saved before we started. It still names the trigger that left, so Kyverno deletes
// it on that trigger's next update if we are down, and generates it for no sharer. The loss ends when the index lists the object.
func (r *Controller) mayHaveLost(ref api.ObjectRef, policy string) {
	key := downstream.KeyOf(ref)
	if r.Index.Downstream(key) != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, lost := r.losses[key]; !lost {
		r.losses[key] = loss{ref: ref, policy: policy, at: r.Clock.Now()}
		r.missing.Add(key, grace)
	}
}

// Prune forgets the losses that nobody came to want, and clears the objects whose request has turned up.
func (r *Controller) Prune() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clearGenerated()
	// No event tells of the objects of a kind that is no longer followed.
	maps.DeleteFunc(r.planted, func(key cel.Key, _ sets.Empty) bool {
		return !r.Index.Inventories(key.GroupKind) && r.Index.Downstream(key) == nil
	})
	maps.DeleteFunc(r.losses, func(key cel.Key, l loss) bool {
		return l.record == "" && r.Clock.Since(l.at) > vanishMemory && r.generatorOf(key, l) == nil
	})
}

// generatorOf picks one trigger to generate the object. A second would find nothing
// to generate, and on that Kyverno 1.18 deletes all of a policy's downstreams.
func (r *Controller) generatorOf(key cel.Key, l loss) *index.Entry {
	rank := func(e *index.Entry) string {
		// "false" sorts first.
		return strconv.FormatBool(e.Verdict.Result != cel.Match || e.Wanted.Incomplete != "") +
			strconv.FormatBool(e.Policy.Name != l.policy) + string(e.Trigger().UID)
	}
	var best *index.Entry
	for _, e := range r.Index.WantedBy(key) {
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
	entry := r.generatorOf(key, l)
	// The index reports the trigger again when its verdict is known.
	if entry == nil || passing(entry.Verdict) {
		return 0, nil
	}
	history := r.Records.Of(entry.Subject())
	if slices.ContainsFunc(history, func(c *api.Cleanup) bool { return c.IsRepair() && records.Covers(c, key) }) {
		return r.Recheck, nil
	}
	if wait := crowded(history, api.DownstreamLost, r.Clock.Now()); wait > 0 {
		return wait, nil
	}
	proof := decide.Loss{Generated: r.Theirs.GeneratedFor(entry.Policy.Key(), entry.Trigger().UID), Planted: l.planted, Cleaned: l.record != ""}
	switch {
	case !proof.Generated && r.Theirs.Pending(entry.Policy.Name, entry.Trigger().UID) && r.Clock.Since(l.at) < busyLimit:
		// The proof may be on its way.
		return grace, nil
	case !proof.Generated && proof.Planted:
		// No read could prove it, so a look-alike costs none.
		r.forget(key, l, nil)
		return 0, nil
	}
	if exists, err := r.Judge.Read(ctx, key); err != nil || exists != nil {
		r.forget(key, l, err)
		return 0, err
	}
	g, err := r.Judge.Generation(ctx, policies.Ref(entry.Policy), entry.Trigger())
	if err != nil || g == nil || !g.Policy.Synchronized || !slices.Contains(g.Keys, key) {
		return 0, err
	}
	switch {
	case passing(g.Admitted.Verdict), g.Trigger.UID != entry.Trigger().UID:
		return r.Recheck, nil
	case !decide.Repairable(g, proof):
		// The sweep reports it as missing.
		r.forget(key, l, nil)
		return 0, nil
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
	return 0, r.record(ctx, name, spec)
}

// passing reports a verdict that is unknown for the moment. Kyverno, which does know, may have been right to delete.
func passing(v cel.Verdict) bool { return v.Cause == cel.OverLimit || v.Cause == cel.LookupFailed }

// forget drops a loss that is none after all, unless the read that says so failed.
func (r *Controller) forget(key cel.Key, l loss, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil && r.losses[key] == l {
		delete(r.losses, key)
	}
}
