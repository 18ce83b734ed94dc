package gate

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/work"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

const (
	// maxWaiting bounds the answers in memory. Refusals get twice the room: losing one can cost a hold.
	maxWaiting = 4096
	// proofWithin is how long the watches have to bear an answer out.
	proofWithin = 5 * time.Second
	// policyMemory is how long after a policy's edit or deletion Kyverno may still be deleting its downstreams.
	policyMemory = 30 * time.Minute
	// maxReviews keeps a record small, with room for each of its downstreams.
	maxReviews = records.MaxDownstreams
)

// answer is a review on its way into a record.
type answer struct {
	api.GateReview
	ruling judge.Ruling
	// cause is the request behind a DELETE, if the gate waited for its update.
	cause *kyverno.Request
	// record covers the object of a CREATE.
	record string
	// edited is set if the policy was edited or deleted a short while ago.
	edited, proven bool
}

func newAnswer(operation admissionv1.Operation, r judge.Ruling, allowed bool) *answer {
	return &answer{ruling: r, GateReview: api.GateReview{
		At: *records.At(r.Now), Operation: operation, Object: r.Object.Ref(), Allowed: allowed, Reason: r.Reason, Message: records.Clip(r.Message),
	}}
}

// History writes the gate's answers into Cleanups. Anyone who reaches the port can send a
// review, so an answer is written only if a watch has seen what would send Kyverno to the gate.
type History struct {
	Judge    *judge.Judge
	Index    *index.Index
	Records  *records.Store
	Requests *kyverno.Requests
	// Refused hears of each refusal that is on record.
	Refused func(*api.Cleanup, api.GateReview)
	Clock   clock.PassiveClock
	Log     *slog.Logger

	queue work.Queue[downstream.Subject]

	mu       sync.Mutex
	waiting  map[downstream.Subject][]*answer
	count    int
	replaced map[string]replacement
}

// replacement is the last time that a revision of a policy ended.
type replacement struct {
	uid types.UID
	at  time.Time
}

// Run records until ctx ends.
func (h *History) Run(ctx context.Context) {
	h.queue.Run(ctx, work.Job[downstream.Subject]{Workers: 4, Handle: h.record, Log: h.Log})
}

// PolicyReplaced says that a revision of a policy was edited or deleted.
func (h *History) PolicyReplaced(p *cel.Policy) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.replaced == nil {
		h.replaced = map[string]replacement{}
	}
	maps.DeleteFunc(h.replaced, func(_ string, r replacement) bool { return h.Clock.Since(r.at) > policyMemory })
	h.replaced[p.Name] = replacement{p.UID, h.Clock.Now()}
}

func (h *History) add(a answer) {
	subject := a.ruling.Object.Subject
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.waiting == nil {
		h.waiting = map[downstream.Subject][]*answer{}
	}
	repeated := slices.ContainsFunc(h.waiting[subject], func(other *answer) bool {
		return same(other.GateReview, a.GateReview) && ptr.Equal(other.cause, a.cause)
	})
	if repeated || h.count >= 2*maxWaiting || (a.Allowed && h.count >= maxWaiting) {
		return
	}
	h.waiting[subject], h.count = append(h.waiting[subject], &a), h.count+1
	h.queue.Add(subject, 0)
}

func same(a, b api.GateReview) bool {
	return a.Operation == b.Operation && a.Object == b.Object && a.Allowed == b.Allowed
}

func (h *History) record(ctx context.Context, subject downstream.Subject) (again time.Duration, _ error) {
	h.mu.Lock()
	answers := slices.Clone(h.waiting[subject])
	h.mu.Unlock()
	for _, a := range answers {
		switch {
		case a.proven || h.prove(a):
			if err := h.write(ctx, a); err != nil && !apierrors.IsNotFound(err) {
				return 0, err
			}
		case h.Clock.Since(a.At.Time) < proofWithin:
			again = 50 * time.Millisecond
			continue
		}
		h.mu.Lock()
		if h.waiting[subject] = slices.DeleteFunc(h.waiting[subject], func(other *answer) bool { return other == a }); len(h.waiting[subject]) == 0 {
			delete(h.waiting, subject)
		}
		h.count--
		h.mu.Unlock()
	}
	return again, nil
}

// prove looks for what a forger cannot make up, and notes the request behind a deletion.
func (h *History) prove(a *answer) bool {
	o := a.ruling.Object
	requests, listed := h.Requests.For(o.Subject.Policy, o.TriggerUID), h.Index.Downstream(o.Key)
	if a.Operation == admissionv1.Create {
		c := h.Records.Get(a.record)
		if c == nil || listed != nil {
			return false
		}
		e := records.EntryOf(c, o.Key)
		a.proven = len(requests) > 0 || e == nil || e.GoneAt == nil || a.At.Sub(e.GoneAt.Time) < proofWithin
		return a.proven
	}
	if a.Allowed && listed != nil && listed.UID == o.UID && listed.DeletedAt == nil {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	// Kyverno may be acting on a request that the watch has yet to show. Put down to an earlier one, the refusal
	// would miss the Cleanup of the update behind it, and that would not know that it owes Kyverno the deletion.
	early := !a.Allowed && a.Reason == api.Wanted && h.Clock.Since(a.At.Time) < landing
	for _, r := range requests {
		if a.cause == nil && r.Deletes && (r.EndedAt.IsZero() || (r == requests[len(requests)-1] && (!early || !r.EndedAt.Before(a.At.Time)))) {
			a.cause = &r
		}
	}
	// After an edit, Kyverno deletes surplus long after its requests have ended.
	was, now := h.replaced[o.Subject.Policy], a.ruling.Policy()
	a.edited = h.Clock.Since(was.at) < policyMemory && (was.uid != now.UID || a.ruling.Proof == decide.Orphan)
	a.proven = a.cause != nil || a.edited || a.ruling.First().SourceGone || (a.Allowed && o.SourceUID != "")
	return a.proven
}
