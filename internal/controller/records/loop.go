package records

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/work"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// failAfter is how long steps may keep ending in an error before the record says so.
const failAfter = 15 * time.Second

// Loop works on the open records of one kind, one subject at a time, so that two never race for an object.
type Loop struct {
	Store *Store
	// Repairs picks the repairs instead of the cleanups.
	Repairs bool
	Workers int
	// Step returns when to be called again, or 0. later are the subject's newer open records.
	Step func(ctx context.Context, d *Draft, later []*api.Cleanup) (time.Duration, error)

	queue work.Queue[downstream.Subject]
	// retries has, by UID, a record's number of attempts when Retry was called for it.
	retries sync.Map
}

func (l *Loop) open(subject downstream.Subject) []*api.Cleanup {
	return slices.DeleteFunc(l.Store.Open(subject), func(c *api.Cleanup) bool { return c.IsRepair() != l.Repairs })
}

// Later returns the subject's open records that are newer than one.
func (l *Loop) Later(c *api.Cleanup) []*api.Cleanup {
	open := l.open(downstream.SubjectOf(c))
	return open[slices.IndexFunc(open, func(other *api.Cleanup) bool { return other.Name == c.Name })+1:]
}

// Listen must be called before the Store runs.
func (l *Loop) Listen() {
	l.Store.Listen(func(before, after *api.Cleanup) {
		if before != nil && (after == nil || after.Finished()) {
			l.retries.Delete(before.UID)
		}
		if after != nil && (before == nil || before.Generation != after.Generation) {
			l.Poke(downstream.SubjectOf(after))
		}
	})
}

// Poke has a subject's open records looked at.
func (l *Loop) Poke(subject downstream.Subject) {
	if len(l.open(subject)) > 0 {
		l.queue.Add(subject, 0)
	}
}

// PokePolicy has the open records under a policy's name looked at.
func (l *Loop) PokePolicy(name string) {
	for _, c := range l.Store.All() {
		if c.Spec.Policy.Name == name && !c.Finished() {
			l.Poke(downstream.SubjectOf(c))
		}
	}
}

// Run picks up every open record, and works until ctx ends.
func (l *Loop) Run(ctx context.Context) {
	l.queue.Run(ctx, work.Job[downstream.Subject]{Workers: l.Workers, Handle: l.reconcile, Log: l.Store.log, Start: func() {
		for _, c := range l.Store.All() {
			l.Poke(downstream.SubjectOf(c))
		}
	}})
}

func (l *Loop) reconcile(ctx context.Context, subject downstream.Subject) (soonest time.Duration, _ error) {
	var errs []error
	open := l.open(subject)
	for i, c := range open {
		d := l.Store.Edit(c)
		d.abandon()
		again, err := l.Step(ctx, d, open[i+1:])
		if err == nil {
			err = d.Save(ctx)
		} else if d = l.Store.Edit(d.saved); ctx.Err() == nil && (d.Status.Phase == "" || d.Status.Phase == api.Pending) && d.Since(d.ProgressAt()) > failAfter {
			d.SetPhase(api.Failed, api.ReadFailed, err.Error())
			_ = d.Save(ctx) // It is tried again either way.
		}
		soonest, errs = work.Soonest(soonest, again), append(errs, err)
	}
	return soonest, errors.Join(errs...)
}
