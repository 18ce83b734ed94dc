// Package nominate turns what the watches and the webhook see into Cleanups.
// Every replica does this, and they agree on the names.
package nominate

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/work"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
	"github.com/gpol-reaper/gpol-reaper/internal/telemetry"
)

const (
	workers = 8
	// lateDelay lets the trigger's watch catch up with a downstream that has just appeared.
	lateDelay = time.Second
	// maxFollowUps bounds the Cleanups for one transition. After that the sweep, with its budget, takes over.
	maxFollowUps = 3
	// memory is how long a transition is kept for a downstream that Kyverno has yet to generate.
	memory = 10 * time.Minute
)

// witness is the last transition of a subject.
type witness struct {
	index.Transition
	at time.Time
	// nominated are the downstreams that existed at that moment.
	nominated []api.ObjectRef
	// recorded counts the Cleanups so far.
	recorded atomic.Int32
}

func (w *witness) name(extra ...string) string {
	return recordName(w.Policy, w.Trigger, w.From, extra...)
}

func recordName(p *cel.Policy, trigger api.ObjectRef, from string, extra ...string) string {
	return records.TransitionName(p.Name, trigger.UID, from, extra...)
}

// Nominator creates Cleanups.
type Nominator struct {
	judge   *judge.Judge
	records *records.Store
	metrics *telemetry.Metrics
	log     *slog.Logger

	subjects work.Queue[downstream.Subject]
	reviewed work.Queue[string]

	mu        sync.Mutex
	witnesses map[downstream.Subject]*witness
	reviews   map[string]review
}

// New returns a Nominator that listens to the index and the records.
func New(j *judge.Judge, store *records.Store, m *telemetry.Metrics, log *slog.Logger) *Nominator {
	n := &Nominator{
		judge: j, records: store, metrics: m, log: log,
		witnesses: map[downstream.Subject]*witness{}, reviews: map[string]review{},
	}
	j.Index.Listen(index.Listener{Lost: n.lost, Wants: n.wants, Downstream: func(before, after *downstream.Object) {
		if after != nil && (before == nil || before.UID != after.UID) {
			n.lookAgain(after.Subject)
		}
	}})
	store.Listen(func(_, after *api.Cleanup) {
		if after != nil && after.Finished() {
			n.lookAgain(downstream.SubjectOf(after))
		}
	})
	return n
}

// Run creates Cleanups until ctx ends.
func (n *Nominator) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { n.reviewed.Run(ctx, work.Job[string]{Workers: 1, Handle: n.recordReview, Log: n.log}) })
	n.subjects.Run(ctx, work.Job[downstream.Subject]{Workers: workers, Handle: n.record, Log: n.log, Start: func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		for subject := range maps.Keys(n.witnesses) {
			n.subjects.Add(subject, 0)
		}
	}})
}

func (n *Nominator) witnessOf(subject downstream.Subject) *witness {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.witnesses[subject]
}

// Recording reports whether a witnessed transition of the subject is about to get its Cleanup.
func (n *Nominator) Recording(subject downstream.Subject) bool {
	w := n.witnessOf(subject)
	return w != nil && len(w.nominated) > 0 && w.recorded.Load() == 0
}

func (n *Nominator) lookAgain(subject downstream.Subject) {
	if n.witnessOf(subject) != nil {
		n.subjects.Add(subject, lateDelay)
	}
}

func (n *Nominator) lost(t index.Transition) {
	// A shared object carries the labels of its first trigger, which may have left earlier.
	subject := downstream.Subject{Policy: t.Policy.Name, Trigger: downstream.KeyOf(t.Trigger)}
	for _, key := range t.Dropped {
		if o := n.judge.Index.Downstream(key); o != nil && o.Subject != subject {
			n.lookAgain(o.Subject)
		}
	}
	if !t.Policy.Synchronized {
		return
	}
	n.metrics.Transitions.WithLabelValues(t.Policy.Key(), "watch").Inc()
	w := &witness{Transition: t, at: time.Now()}
	w.nominated = n.orphans(subject, w)
	n.mu.Lock()
	if earlier := n.witnesses[subject]; earlier != nil && earlier.Cause == api.NoLongerGenerated && t.Cause == api.NoLongerGenerated {
		// The earlier one may not have been recorded yet.
		w.nominated = merge(w.nominated, earlier.nominated)
	}
	n.witnesses[subject] = w
	n.mu.Unlock()
	n.subjects.Add(subject, 0)
}

func merge(refs, more []api.ObjectRef) []api.ObjectRef {
	for _, ref := range more {
		if len(refs) < records.MaxDownstreams && !slices.ContainsFunc(refs, func(r api.ObjectRef) bool { return downstream.KeyOf(r) == downstream.KeyOf(ref) }) {
			refs = append(refs, ref)
		}
	}
	return refs
}

// wants forgets a lost match once the trigger matches again: a later loss needs its own witness.
func (n *Nominator) wants(subject downstream.Subject, _ cel.Set) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if w := n.witnesses[subject]; w != nil && w.Cause != api.NoLongerGenerated {
		delete(n.witnesses, subject)
	}
}

// orphans returns the downstreams that the indexes give no lasting reason to keep.
func (n *Nominator) orphans(subject downstream.Subject, w *witness) []api.ObjectRef {
	var refs []api.ObjectRef
	for _, r := range n.judge.Cached(judge.Case{Subject: subject}) {
		inScope := w.Cause != api.NoLongerGenerated || slices.Contains(w.Dropped, r.Object.Key)
		if inScope && (r.Action != decide.Keep || r.Transient()) && len(refs) < records.MaxDownstreams {
			refs = append(refs, r.Object.Ref())
		}
	}
	return refs
}

// record writes the Cleanup for a subject's transition, or a further one for a
// downstream that turned up after the first had finished.
func (n *Nominator) record(ctx context.Context, subject downstream.Subject) (time.Duration, error) {
	w := n.witnessOf(subject)
	if w == nil {
		return 0, nil
	}
	spec := w.spec()
	if w.recorded.Load() == 0 {
		// A record that the review made must learn that the update landed, even if nothing is left.
		if spec.Downstreams = merge(n.orphans(subject, w), w.nominated); len(spec.Downstreams) == 0 && n.records.Get(w.name()) == nil {
			return 0, nil
		}
		n.reviewOf(w.name()).sign(&spec)
		err := n.records.Create(ctx, w.name(), spec, func(c *api.Cleanup) { confirm(c, spec) })
		if err == nil {
			w.recorded.Add(1)
		}
		// The name may belong to a record that has finished.
		return lateDelay, err
	}

	open := n.records.Of(subject)
	spec.Downstreams = slices.DeleteFunc(n.orphans(subject, w), func(ref api.ObjectRef) bool {
		return slices.ContainsFunc(open, func(c *api.Cleanup) bool { return !c.IsRepair() && records.Covers(c, downstream.KeyOf(ref)) })
	})
	if len(spec.Downstreams) == 0 || w.recorded.Load() > maxFollowUps {
		return 0, nil
	}
	var uids []string
	for _, ref := range spec.Downstreams {
		uids = append(uids, string(ref.UID))
	}
	if first := n.records.Get(w.name()); first != nil {
		spec.ChangedBy = first.Spec.ChangedBy
	}
	err := n.records.Create(ctx, w.name(uids...), spec, nil)
	if err == nil {
		w.recorded.Add(1)
	}
	return 0, err
}

func (w *witness) spec() api.CleanupSpec {
	spec := api.CleanupSpec{
		Policy: policies.Ref(w.Policy), Trigger: w.Trigger, Reason: w.Cause, Evidence: api.Witnessed, ChangedAt: *records.At(w.at),
	}
	switch w.Cause {
	case api.TriggerDeleted:
		spec.Message = "the trigger was deleted"
	case api.NoLongerGenerated:
		spec.Message = "the trigger generates fewer objects, or other ones"
	default:
		spec.Message, spec.Turned = records.Clip(w.Verdict.String()), records.Turned(w.Verdict)
	}
	return spec
}

// confirm merges a witnessed transition into the record that a review, or another replica, made for it.
func confirm(c *api.Cleanup, witnessed api.CleanupSpec) {
	reviewed := review{user: c.Spec.ChangedBy}
	if c.Spec.ReviewedAt != nil && (c.Spec.Evidence != api.Reviewed || !c.Finished()) {
		reviewed.at = c.Spec.ReviewedAt.Time
	}
	if c.Spec.Evidence == api.Reviewed || (!c.Landed() && (!c.Finished() || c.Status.Reason == api.NeverLanded)) {
		witnessed.Gate, witnessed.Approved = c.Spec.Gate, c.Spec.Approved
		witnessed.Downstreams = merge(witnessed.Downstreams, refused(c))
		if c.Spec.Evidence == api.Requested && !c.Finished() {
			witnessed.ChangedBy = cmp.Or(witnessed.ChangedBy, c.Spec.ChangedBy)
		}
		c.Spec = witnessed
	} else if witnessed.ReviewedAt != nil {
		review{user: witnessed.ChangedBy, at: witnessed.ReviewedAt.Time}.sign(&c.Spec)
	}
	reviewed.sign(&c.Spec)
}

// refused returns the objects that the gate kept Kyverno from deleting.
func refused(c *api.Cleanup) []api.ObjectRef {
	return slices.DeleteFunc(slices.Clone(c.Spec.Downstreams), func(ref api.ObjectRef) bool { return !c.RefusedDeletion(ref.UID) })
}

// Prune forgets the transitions that can no longer matter.
func (n *Nominator) Prune() {
	n.mu.Lock()
	old := maps.Clone(n.witnesses)
	n.mu.Unlock()
	for subject, w := range old {
		// A lost match stays known while its downstreams last: another trigger may share them for months.
		if time.Since(w.at) < memory || (w.Cause != api.NoLongerGenerated && len(n.judge.Index.Downstreams(subject)) > 0) {
			continue
		}
		n.mu.Lock()
		if n.witnesses[subject] == w {
			delete(n.witnesses, subject)
		}
		n.mu.Unlock()
	}
}
