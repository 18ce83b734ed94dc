package nominate

import (
	"context"
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
	"github.com/gpol-reaper/gpol-reaper/webhook"
)

const (
	// landing is how long an update has to land before its review gets a record of its own.
	landing = time.Second
	// maxReviews bounds the reviews in memory, and maxUnconfirmed their open records.
	maxReviews     = 4096
	maxUnconfirmed = 100
	// maxWithdrawn bounds the records of the updates that did not land on one revision of a trigger. Each user gets one.
	maxWithdrawn = 3
)

// review is what an admission review adds to a transition: who made it.
type review struct {
	user    string
	at      time.Time
	policy  *cel.Policy
	trigger api.ObjectRef
	from    string
	verdict cel.Verdict
	// downstreams are those of the trigger at that moment. Kyverno may delete them before the update is refused.
	downstreams []api.ObjectRef
}

// Nominate takes a nomination from the webhook. It makes no call, and drops one
// about an object that the watch does not know.
func (n *Nominator) Nominate(nomination webhook.Nomination) {
	p, old := nomination.Policy, nomination.Old
	n.Metrics.Transitions.WithLabelValues(p.Key(), "webhook").Inc()
	key := cel.Key{GroupKind: old.GroupVersionKind().GroupKind(), Namespace: old.GetNamespace(), Name: old.GetName()}
	if uid, _ := n.Index.Revision(key); uid == "" || uid != old.GetUID() {
		return
	}
	r := review{records.Clip(nomination.User), n.Clock.Now(), p, downstream.RefOf(key, old.GroupVersionKind().Version, old.GetUID()), records.Clip(old.GetResourceVersion()), nomination.Verdict, nil}
	if state, _ := n.Index.Trigger(p, key); state != nil && state.Entry != nil {
		for _, wanted := range state.Entry.Wanted.Keys {
			if o := n.Index.Downstream(wanted); o != nil && o.Subject == state.Entry.Subject() && len(r.downstreams) < records.MaxDownstreams {
				r.downstreams = append(r.downstreams, o.Ref())
			}
		}
	}
	name := recordName(p, r.trigger, r.from)
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, known := n.reviews[name]; !known && len(n.reviews) >= maxReviews {
		n.Metrics.DroppedReviews.Inc()
		return
	}
	n.reviews[name] = r
	n.reviewed.Add(name, landing)
}

func (n *Nominator) reviewOf(name string) review {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.reviews[name]
}

// recordReview runs when the update has had its time to land. Usually the watch
// has made the record by then, and there is nothing to do.
func (n *Nominator) recordReview(ctx context.Context, name string) (time.Duration, error) {
	r := n.reviewOf(name)
	if r.at.IsZero() {
		return 0, nil
	}
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.reviews[name].at.Equal(r.at) {
			delete(n.reviews, name)
		}
	}()
	sign := func(c *api.Cleanup) {
		// A review from after the change had landed is not the one that made it.
		if (c.Spec.Evidence == api.Reviewed && !c.Finished()) || r.at.Before(c.Spec.ChangedAt.Add(landing)) && c.Spec.ChangedBy == "" {
			r.sign(&c.Spec)
		}
	}
	attempt := n.Records.Attempt(name)
	if n.Records.Get(attempt) != nil {
		return 0, n.Records.Amend(ctx, attempt, sign)
	}

	subject := downstream.Subject{Policy: r.policy.Name, Trigger: downstream.KeyOf(r.trigger)}
	spec := api.CleanupSpec{
		Policy: policies.Ref(r.policy), Trigger: r.trigger, Reason: api.MatchLost, Evidence: api.Reviewed,
		Message: records.Clip(r.verdict.String()), Turned: records.Turned(r.verdict),
		ChangedAt: *records.At(r.at), FromResourceVersion: r.from,
	}
	r.sign(&spec)
	if w := n.witnessOf(subject); w != nil && w.name() == name {
		// It has landed, and its record is waiting its turn.
		if len(w.nominated) == 0 {
			return 0, nil
		}
		return 0, n.Records.Create(ctx, attempt, spec, sign)
	}
	state, _ := n.Index.Trigger(r.policy, subject.Trigger)
	if state == nil || state.Entry == nil || state.ResourceVersion != r.from {
		return 0, nil
	}
	spec.Trigger, spec.Downstreams = state.Ref, r.downstreams
	withdrawn := slices.DeleteFunc(n.Records.Of(subject), func(c *api.Cleanup) bool { return !records.SameTransition(c.Name, name) })
	if len(withdrawn) >= maxWithdrawn || slices.ContainsFunc(withdrawn, func(c *api.Cleanup) bool { return c.Spec.ChangedBy == r.user }) {
		return 0, nil
	}
	if n.unconfirmed() >= maxUnconfirmed {
		n.Metrics.DroppedReviews.Inc()
		return 0, nil
	}
	return 0, n.Records.Create(ctx, attempt, spec, sign)
}

func (n *Nominator) unconfirmed() int {
	count := 0
	for _, c := range n.Records.All() {
		if c.Spec.Evidence == api.Reviewed && !c.Finished() {
			count++
		}
	}
	return count
}
