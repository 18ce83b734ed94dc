// Package nominate turns what the watches and the webhook see into Cleanups.
// Every replica does this, and they agree on the names.
package nominate

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/work"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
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
	// sharer is set if the change is that of another trigger, which shared the subject's objects.
	sharer string
	// nominated are the downstreams that existed at that moment.
	nominated []api.ObjectRef
	// record is the name of the first Cleanup. Only the subject's worker uses it.
	record string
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
	Judge   *judge.Judge
	Index   *index.Index
	Records *records.Store
	Metrics *telemetry.Metrics
	// Requests returns Kyverno's own for a trigger, which name the user who caused them.
	Requests func(policy string, trigger types.UID) []kyverno.Request
	Clock    clock.PassiveClock
	Log      *slog.Logger

	subjects work.Queue[downstream.Subject]
	reviewed work.Queue[string]

	mu        sync.Mutex
	witnesses map[downstream.Subject]*witness
	reviews   map[string]review
	// namespaces has the last review of each namespace's revision.
	namespaces *lru.Cache
}

// Listen must be called before the index and the records run.
func (n *Nominator) Listen() {
	n.witnesses, n.reviews = map[downstream.Subject]*witness{}, map[string]review{}
	n.namespaces = lru.New(maxReviews)
	n.Index.Listen(index.Listener{Lost: n.lost, Wants: n.wants, Downstream: func(before, after *downstream.Object) {
		if after != nil && (before == nil || before.UID != after.UID) {
			n.lookAgain(after.Subject)
		}
	}})
	n.Records.Listen(func(before, after *api.Cleanup) {
		if after != nil && after.Finished() {
			n.lookAgain(downstream.SubjectOf(after))
		} else if after == nil && before.Spec.Reason == api.KeepRequested {
			n.lookAgain(downstream.SubjectOf(before))
		}
	})
}

// Run creates Cleanups until ctx ends.
func (n *Nominator) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { n.reviewed.Run(ctx, work.Job[string]{Workers: 1, Handle: n.recordReview, Log: n.Log}) })
	n.subjects.Run(ctx, work.Job[downstream.Subject]{Workers: workers, Handle: n.record, Log: n.Log, Start: func() {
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
		if o := n.Index.Downstream(key); o != nil && o.Subject != subject {
			n.sharerLeft(o, t)
		}
	}
	n.witness(subject, &witness{Transition: t})
}

// sharerLeft has an object looked at again. If we owe Kyverno its deletion and know of no change to its own
// trigger under the policy as it is now, this is the change that may have orphaned it.
func (n *Nominator) sharerLeft(o *downstream.Object, t index.Transition) {
	owed, w := n.Records.Get(records.OwedName(o.Subject, o.Key)), n.witnessOf(o.Subject)
	if owed != nil {
		p, exists := n.Judge.Policies.Set().Get(owed.Spec.Policy.Namespace, owed.Spec.Policy.Name)
		if exists && (w == nil || w.Policy != p.Policy || w.sharer != "") {
			n.witness(o.Subject, &witness{sharer: t.Trigger.String(), Transition: index.Transition{
				Policy: p.Policy, Trigger: owed.Spec.Trigger, From: string(t.Trigger.UID) + " " + t.From, Cause: api.NoLongerGenerated, Dropped: t.Dropped,
			}})
			return
		}
	}
	n.lookAgain(o.Subject)
}

func (n *Nominator) witness(subject downstream.Subject, w *witness) {
	t := w.Transition
	if !t.Policy.Synchronized {
		return
	}
	if w.at = n.Clock.Now(); w.sharer == "" {
		n.Metrics.Transitions.WithLabelValues(t.Policy.Key(), "watch").Inc()
	}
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
func (n *Nominator) wants(e *index.Entry, _ bool) {
	subject := e.Subject()
	n.mu.Lock()
	defer n.mu.Unlock()
	if w := n.witnesses[subject]; w != nil && w.Cause != api.NoLongerGenerated {
		delete(n.witnesses, subject)
	}
}

// orphans returns the downstreams that the indexes give no lasting reason to keep. Anyone can copy Kyverno's
// labels onto any number of objects, so those are left to the sweep, which bounds their records.
func (n *Nominator) orphans(subject downstream.Subject, w *witness) []api.ObjectRef {
	var refs []api.ObjectRef
	for _, r := range n.Judge.Cached(judge.Case{Subject: subject}) {
		inScope := r.Object.Origin != downstream.Copied && (w.Cause != api.NoLongerGenerated || slices.Contains(w.Dropped, r.Object.Key))
		if inScope && (r.Action != decide.Keep || r.Transient() || r.Reason == api.Terminating) && len(refs) < records.MaxDownstreams {
			refs = append(refs, r.Object.Ref())
		}
	}
	return refs
}

// Prune forgets the transitions that can no longer matter.
func (n *Nominator) Prune() {
	n.mu.Lock()
	old := maps.Clone(n.witnesses)
	n.mu.Unlock()
	for subject, w := range old {
		// A lost match stays known while its downstreams last: another trigger may share them for months.
		if n.Clock.Since(w.at) < memory || (w.Cause != api.NoLongerGenerated && len(n.Index.Downstreams(subject)) > 0) {
			continue
		}
		n.mu.Lock()
		if n.witnesses[subject] == w {
			delete(n.witnesses, subject)
		}
		n.mu.Unlock()
	}
}
