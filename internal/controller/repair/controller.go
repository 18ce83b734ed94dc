package repair

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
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
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

const (
	// workers mostly wait for Kyverno, and their number is the size of a batch.
	workers = 64
	// patience is the number of requests after which a repair counts as failed. It is still retried.
	patience = 3
	// busyLimit is the longest that a repair gives way to Kyverno's own requests.
	busyLimit = 20 * time.Second
	busyPoll  = 500 * time.Millisecond
	// fightRepairs repairs of one trigger within fightWindow are a fight.
	fightRepairs = 5
	fightWindow  = 30 * time.Minute
	maxBackoff   = 10 * time.Minute
	// maxRepairs is the number of records that one trigger keeps. It is enough for a fight to reach maxBackoff.
	maxRepairs = 10
)

// Controller never creates an object itself, and asks for one that it has not seen exist only where the policy says so.
type Controller struct {
	Judge       *judge.Judge
	Index       *index.Index
	Policies    *policies.Store
	Records     *records.Store
	Requests    *urwriter.Writer
	Comparisons *judge.Comparisons
	// Reaper deletes what must be replaced.
	Reaper *reap.Reaper
	// Theirs follows the UpdateRequests that Kyverno has, and how they end.
	Theirs  *kyverno.Requests
	Observe bool
	// Recheck is how often a failed repair is looked at.
	Recheck time.Duration
	Clock   clock.PassiveClock
	Log     *slog.Logger

	loop              records.Loop
	missing           work.Queue[cel.Key]
	unmet             work.Queue[unmet]
	changed           work.Queue[downstream.Subject]
	drifting          work.Queue[drifting]
	turns, nominating *turns
	started           time.Time
	// left has the policy's revision by leftObject, and lastRead a time by object. followed says when Kyverno last updated a clone of a source.
	left, lastRead, followed *lru.Cache
	// answers is by renderedObject. waiting has, by record, the state in which its last step found nothing to do.
	answers, waiting *lru.Cache

	mu     sync.Mutex
	losses map[cel.Key]loss
	// planted are the objects of the inventory that appeared while we watched, until a request is seen to have generated them.
	planted sets.Set[cel.Key]
	// uncleared is how many were left when that was last checked.
	uncleared int
}

// Run repairs, on the leader, until ctx ends.
func (r *Controller) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	// One worker, so that two losses of one trigger make one record.
	running.Go(func() {
		r.missing.Run(ctx, work.Job[cel.Key]{Workers: 1, Handle: r.nominate, Log: r.Log, Start: func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			for key := range r.losses {
				r.missing.Add(key, grace)
			}
		}})
	})
	running.Go(func() {
		r.unmet.Run(ctx, work.Job[unmet]{Workers: backfillWorkers, Handle: r.nominateBackfill, Log: r.Log})
	})
	running.Go(func() {
		r.changed.Run(ctx, work.Job[downstream.Subject]{Workers: 1, Log: r.Log, Handle: func(_ context.Context, subject downstream.Subject) (time.Duration, error) {
			r.loop.Poke(subject)
			return 0, nil
		}})
	})
	running.Go(func() {
		r.drifting.Run(ctx, work.Job[drifting]{Workers: backfillWorkers, Handle: r.nominateDrift, Log: r.Log})
	})
	r.loop.Run(ctx)
}

// PokePolicy has the open repairs under a policy's name looked at.
func (r *Controller) PokePolicy(name string) { r.loop.PokePolicy(name) }

func (r *Controller) step(ctx context.Context, d *records.Draft, _ []*api.Cleanup) (time.Duration, error) {
	if d.ListNominated(); d.Spec.Reason == api.DownstreamDrifted && len(d.Status.Downstreams) > 0 {
		return r.stepDrift(ctx, d)
	}
	// Asked first: what Kyverno finishes after this, the reads below will see. Before 1.19, a request that
	// is overtaken by one of Kyverno's finds nothing to generate, so there we wait for as long as it takes.
	if r.Theirs.Busy(d.Spec.Policy.String()) && (d.Since(d.CreationTimestamp.Time) < busyLimit || !r.Judge.Harmless(d.Spec.Policy)) {
		if d.Status.Phase == "" || d.Status.Phase == api.Pending {
			mark(d, api.Pending, api.OutcomePending, api.Missing, "waiting for Kyverno's own requests")
		}
		return busyPoll, nil
	}
	g, err := r.Judge.Generation(ctx, d.Spec.Policy, d.Spec.Trigger)
	if err != nil {
		return 0, err
	}
	backfill := d.Spec.Reason == api.DownstreamMissing
	// What was proved for one trigger does not hold for its namesake.
	if g != nil && (g.Trigger.UID != d.Spec.Trigger.UID || (backfill && !g.Policy.Backfills()) || (!backfill && !g.Policy.Synchronized)) {
		g = nil
	}
	defer r.takeTurn(g)()
	missing, err := r.look(ctx, d, g)
	if err != nil || d.Finished() {
		return 0, err
	}
	if r.Observe {
		mark(d, api.Held, api.OutcomeHeld, api.ObserveMode, "observe mode; Kyverno would be asked to generate it again")
		return r.Recheck, nil
	}
	g.Futile = futile(d.Status)
	if obstacle := decide.Obstacle(g, d.Spec.Reason, missing); obstacle != "" {
		mark(d, api.Failed, api.OutcomeFailed, api.Unrepairable, obstacle)
		return r.Recheck, nil
	}
	if repairs, wait := fight(r.Records.Of(downstream.SubjectOf(d.Cleanup)), r.Clock.Now()); wait > 0 {
		mark(d, api.Failed, api.OutcomeFailed, api.RepairFight,
			fmt.Sprintf("something keeps deleting it: it was repaired %d times in %s, so the next repair waits", repairs, fightWindow))
		return min(wait, r.Recheck), nil
	}
	if requests := d.Status.UpdateRequests; d.Status.Attempts >= patience || (len(requests) > 0 && requests[len(requests)-1].State == string(urwriter.Failed)) {
		mark(d, api.Failed, api.OutcomeFailed, api.Unrepairable, r.whyNot(g))
	} else {
		mark(d, api.Pending, api.OutcomePending, api.Missing, "asking Kyverno to generate it")
	}
	// From a second, since Kyverno may finish a request after it was taken back.
	limit := r.Recheck
	if backfill {
		// Kyverno has never generated it, so the failure may well last.
		limit = max(limit, maxBackoff)
	}
	if wait := work.Backoff(d.Status.Attempts+5, limit) - d.SinceAttempt(); wait > 0 && !r.loop.Retrying(d) {
		return min(wait, r.Recheck), nil
	}

	d.Attempt()
	d.Send(ctx, r.Requests, urwriter.Request{Policy: g.Policy.Key()}, g.Trigger)
	return time.Nanosecond, nil
}

func (r *Controller) whyNot(g *decide.Generation) string {
	if message, failed := r.Theirs.Failure(g.Policy.Name, g.Trigger.UID); failed && !policies.TouchesSecrets(g.Policy.Policy) {
		return "Kyverno did not generate it when asked: " + message
	}
	return "Kyverno did not generate it when asked; its background controller's log may say why"
}

// takeTurn lets the triggers of a policy that share objects be repaired one at a
// time, so that the second sees what the first one's request has generated.
func (r *Controller) takeTurn(g *decide.Generation) (done func()) {
	if g == nil || !slices.ContainsFunc(g.Keys, func(key cel.Key) bool { return len(r.Index.WantedBy(key)) > 1 }) {
		return func() {}
	}
	return r.turns.take(g.Policy.Key())
}
