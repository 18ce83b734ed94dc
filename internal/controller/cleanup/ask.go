package cleanup

import (
	"context"
	"slices"
	"sync"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

const (
	// recheckRequest is how often a pending UpdateRequest is checked against the indexes.
	recheckRequest = 25 * time.Millisecond
	// lookAfterRequest is short, since there may be nothing to see.
	lookAfterRequest = 30 * time.Millisecond
	// skipKyverno is how long no request is written after one has timed out. Each would only make its Cleanup wait as long.
	skipKyverno = 30 * time.Second
)

func (r *Controller) ignored(d *records.Draft) bool {
	at := r.ignoredAt.Load()
	return at != nil && d.Since(*at) < skipKyverno
}

// canAsk reports whether an UpdateRequest is safe. It removes everything that
// Kyverno remembers for the policy and the trigger's UID, without preconditions.
func (r *Controller) canAsk(orphans []judge.Ruling) bool {
	first := orphans[0]
	if first.Object.TriggerUID == "" || len(first.Policies) != 1 || first.Reason == api.Surplus {
		return false
	}
	return !slices.ContainsFunc(orphans, func(other judge.Ruling) bool { return other.Policy() != first.Policy() }) &&
		r.Index.OwnsOnly(first.Policies[0].Policy, objectsOf(orphans))
}

func (r *Controller) ask(ctx context.Context, d *records.Draft, orphans []judge.Ruling) {
	o, cs := orphans[0].Object, d.Case()
	request, takeBack := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		// A request has no preconditions, so any doubt takes it back, an index that is not ready too.
		for kube.Sleep(request, recheckRequest) {
			if slices.ContainsFunc(r.Judge.Cached(cs), func(c judge.Ruling) bool { return c.Action != decide.Delete }) {
				takeBack()
			}
		}
	})
	state := d.Send(request, r.Requests, urwriter.Request{Policy: orphans[0].Policy().String(), Delete: true},
		downstream.RefOf(o.Subject.Trigger, o.TriggerVersion, o.TriggerUID))
	takeBack()
	watching.Wait()
	for _, ruling := range orphans {
		// If Kyverno deleted nothing after all, the next live read takes this back.
		if e := records.EntryOf(d.Cleanup, ruling.Object.Key); state == urwriter.Completed {
			e.Answer = api.Accepted
		} else if state == "" {
			e.Answer = api.Refused
		}
	}
	switch {
	case state == urwriter.TimedOut:
		r.ignoredAt.Store(&d.Now().Time)
	case state == urwriter.Completed && orphans[0].Policy().Namespace == "":
		// Kyverno completes a request whether or not it deleted anything, and for a namespaced policy it never does.
		r.look(ctx, d, objectsOf(orphans), lookAfterRequest)
	}
}

func objectsOf(rulings []judge.Ruling) (objects []*downstream.Object) {
	for _, r := range rulings {
		objects = append(objects, r.Object)
	}
	return objects
}
