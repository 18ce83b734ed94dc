package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

const (
	repaired = "repaired"
	// inSync is an object that came right before anything was asked.
	inSync = "in-sync"
	// replacingAtOnce leaves the gate the time to judge each stale copy.
	replacingAtOnce = 8
)

// repairer mends the drift under one policy, whatever the server's settings for drift say.
type repairer struct {
	handover
	// theirs hears why Kyverno's requests fail.
	theirs *kyverno.Requests
	server server
	site   remedies.Site
	slots  chan struct{}
	// lost is set once an object was deleted, and has not come back.
	lost atomic.Bool
	// refused has the UIDs of the objects whose update Kyverno has failed on an immutable field alone.
	refused sync.Map
}

// Repair plans to have Kyverno bring a policy's downstreams in line with what it renders. The snapshot must have CompareAll.
func Repair(ctx context.Context, s *snapshot.Snapshot, scope Scope) (*Plan, error) {
	p, _, err := scope.gaps(ctx, s)
	if err = cmp.Or(err, s.BeforeDeleting()); err != nil {
		return nil, err
	}
	found, _, err := s.Sweep(ctx)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Items: []*Item{}, empty: fmt.Sprintf("Nothing is known to have drifted under policy %s.", p.Key())}
	if !p.Synchronized {
		plan.empty = fmt.Sprintf("Policy %s is not synchronized, so its objects may be edited, and nothing is drift.", p.Key())
	}
	for _, f := range found.Drifted {
		if f.Policy.String() == p.Key() && scope.has(f) {
			plan.add(Item{Object: f.Downstream, Trigger: f.Trigger}, "")
		}
	}
	for _, f := range found.Undecided {
		if f.Policy.String() == p.Key() && scope.has(f) && p.Synchronized {
			plan.add(Item{Object: f.Downstream, Trigger: f.Trigger}, "it is not known whether it has drifted: "+f.Message)
		}
	}
	r := &repairer{
		handover: handover{
			Adoption: Adoption{Scope: scope, KyvernoUser: s.Kyverno().BackgroundUser},
			ruler:    &ruler{s: s}, policy: p, reaper: reap.New(s.Reader.Dynamic, s.Catalog), writer: scope.writer(s),
		},
		theirs: kyverno.NewRequests(clock.RealClock{}, func(string) {}), server: findServer(ctx, s), site: s.Advisor().Site, slots: make(chan struct{}, replacingAtOnce),
	}
	plan.byTrigger(func(trigger api.ObjectRef, items []*Item) {
		r.look(ctx, trigger, items)
		for _, item := range items {
			item.replaces = item.toReplace != nil
		}
	})
	plan.Run = func(ctx context.Context) error {
		following, stop := context.WithCancel(ctx)
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		running.Go(func() {
			r.theirs.Run(following, s.Reader.Dynamic.Resource(kyverno.UpdateRequests).Namespace(scope.KyvernoNamespace), slog.New(slog.DiscardHandler))
		})
		// If it never does, nothing proves that an object must be replaced, and nothing is.
		within(ctx, hearWithin, func() bool { return r.theirs.Err() == nil })
		plan.byTrigger(func(trigger api.ObjectRef, items []*Item) { r.repair(ctx, trigger, items) })
		return ctx.Err()
	}
	plan.recordAs(s, api.RepairCommand, generatingPolicy(scope.ref()), "someone ran `gpol-reaper repair`")
	return plan, ctx.Err()
}

func having(items []*Item, test func(*Item) bool) []*Item {
	return slices.DeleteFunc(slices.Clone(items), func(item *Item) bool { return !test(item) })
}

func isPlanned(item *Item) bool { return item.Outcome == planned }

func toBeReplaced(item *Item) bool { return isPlanned(item) && item.toReplace != nil }

// look decides from live reads about the items that are still planned. It returns nil if the trigger could not be compared.
func (r *repairer) look(ctx context.Context, trigger api.ObjectRef, all []*Item) *judge.Comparison {
	items := having(all, isPlanned)
	c, err := r.contents(ctx, trigger)
	for _, item := range items {
		item.toReplace = nil
		key := downstream.KeyOf(item.Object)
		if err != nil {
			item.stop(err)
		} else if o := c.Find(key); o != nil {
			r.decide(ctx, c, o, item)
		} else if why, wrong := wrongOf(c, keysOf(items))[key]; wrong {
			item.stop(refusal(why))
		} else if item.Outcome, item.Message = inSync, ""; item.asked {
			item.Outcome = repaired
		}
	}
	if err != nil {
		return nil
	}
	if replacing := having(items, toBeReplaced); len(replacing) > 0 && !r.server.gates {
		if why := r.whyNotWithoutGate(c, replacing); why != "" {
			for _, item := range replacing {
				item.stop(refusal(item.toReplace.Summary + "; it must be replaced, and no gate runs to keep Kyverno from putting the old one back. " + why))
			}
		}
	}
	return c
}

// decide asks the table. An approval that the server's Cleanup has counts here too.
func (r *repairer) decide(ctx context.Context, c *judge.Comparison, o *judge.Compared, item *Item) {
	m := judge.Mending{ByPerson: true}
	_, m.Refused = r.refused.Load(o.Object.UID)
	record := records.Repairing(slices.DeleteFunc(slices.Clone(r.s.History), func(other *api.Cleanup) bool {
		return other.Spec.Evidence == api.Commanded || other.Spec.Policy.String() != c.Policy.Key() || other.Spec.Trigger.UID != c.Trigger.UID
	}), o.Object.Key)
	if record != nil {
		m.Approved = slices.Contains(record.Spec.Approved, o.Object.UID)
		e := records.EntryOf(record, o.Object.Key)
		m.ReplacementApproved = m.Approved && e != nil && record.ApprovesReplacement(*e)
		m.Add = func(f *decide.Facts) { f.OrphanedAt = record.CreationTimestamp.Time }
	}
	if o.Skipped || o.Immutable || m.Refused {
		m.NotAdmitted = r.reaper.WhyNotAdmitted(ctx, o.Object, judge.AsWritten(c.Generation, o.Object.Key, c.Rendered[o.Object.Key]))
	}
	d := r.s.Judge.MendLive(ctx, c, o, m)
	item.Message, item.Fields, item.difference = d.Message, o.Fields, o.Summary
	switch {
	case d.Action == decide.Repair:
	case d.Action == decide.Recreate && item.asked && !item.replaces && !m.ReplacementApproved:
		item.stop(refusal(o.Summary + "; no update can mend that, and you were not shown that it would be deleted"))
	case d.Action == decide.Recreate && o.Object.UID != item.Object.UID:
		item.stop(refusal(o.Summary + "; another object has taken its name since, so run this again"))
	case d.Action == decide.Recreate:
		// Its contents are of no more use, and a plan may have thousands.
		item.toReplace = new(*o)
		item.toReplace.Live = nil
	case d.Action == decide.Hold && record != nil:
		item.stop(refusal(fmt.Sprintf("%s. To go on, run `%s`, and then this again if no server runs", d.Message, r.site.Approve([]string{record.Name}))))
	case d.Action == decide.Hold:
		item.stop(refusal(fmt.Sprintf("%s. An approval needs a Cleanup. A server in enforce mode opens one, unless its --drift or the policy's annotation "+
			"gpol-reaper.io/drift says otherwise. Then run `%s`", d.Message, r.site.Approve([]string{"--policy", c.Policy.Key()}))))
	default:
		item.stop(refusal(d.Message))
	}
}

// repair works on one trigger. Kyverno stops at its first error, so each round can only show one more object that must be replaced.
func (r *repairer) repair(ctx context.Context, trigger api.ObjectRef, items []*Item) {
	for ctx.Err() == nil && slices.ContainsFunc(items, isPlanned) {
		c := r.look(ctx, trigger, items)
		if open := having(items, isPlanned); slices.ContainsFunc(open, toBeReplaced) {
			r.replace(ctx, c, open)
		} else if len(open) > 0 {
			r.update(ctx, c, open)
		}
	}
	// A replacement has a Cleanup of its own, which is written before the delete.
	for _, item := range having(items, func(item *Item) bool { return item.Outcome == repaired }) {
		item.done = &deed{api.OutcomeRepaired, time.Now(), "it had drifted, and Kyverno updated it for " + trigger.String()}
	}
}

// update ends every item, unless it finds one that no update can mend.
func (r *repairer) update(ctx context.Context, c *judge.Comparison, items []*Item) {
	began := time.Now()
	wrong, err := r.untilRight(ctx, c.Trigger, keysOf(items))
	for _, item := range items {
		item.asked = true
	}
	if errors.Is(err, errKyvernoFailed) {
		if item := r.failedOn(ctx, c, began, items); item != nil {
			if _, known := r.refused.LoadOrStore(c.Find(downstream.KeyOf(item.Object)).Object.UID, nil); !known {
				return
			}
		} else if blocker, at := r.theirs.FailedOnImmutable(r.policy.Key(), c.Trigger.UID); blocker.Name != "" && !at.Before(began) {
			err = fmt.Errorf("each request for this trigger fails on an immutable field of %s %s, so that must be replaced first", blocker.Kind, blocker.Name)
		}
	}
	for _, item := range items {
		switch why, still := wrong[downstream.KeyOf(item.Object)]; {
		case wrong == nil:
			item.stop(err)
		case !still:
			item.Outcome, item.Message = repaired, ""
		case err != nil:
			item.Outcome, item.Message = failed, why+"; "+err.Error()
		default:
			item.Outcome, item.Message = failed, why+"; Kyverno completed its requests, so something changes it back, such as a controller or a mutating webhook"
		}
	}
}

// failedOn returns the item on whose immutable field Kyverno's last request has failed, or nil.
func (r *repairer) failedOn(ctx context.Context, c *judge.Comparison, since time.Time, items []*Item) *Item {
	var object kyverno.Object
	if !within(ctx, hearWithin, func() bool {
		var at time.Time
		object, at = r.theirs.FailedOnImmutable(r.policy.Key(), c.Trigger.UID)
		return !at.Before(since)
	}) {
		return nil
	}
	if i := slices.IndexFunc(items, func(item *Item) bool {
		o := c.Find(downstream.KeyOf(item.Object))
		return o != nil && c.Means(object, o)
	}); i >= 0 {
		return items[i]
	}
	return nil
}
