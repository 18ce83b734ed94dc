package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/work"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

const (
	// provenFor is how long Kyverno's answer to a request proves that it can generate the replacement.
	provenFor = 20 * time.Second
	// maxReturns is how often the old object may come back before the replacement is left alone.
	maxReturns = 3
)

// refusedLast reports whether Kyverno's last request failed on an immutable field of the object, and on nothing else.
func (m *mending) refusedLast(o *judge.Compared) bool {
	object, _ := m.Theirs.FailedOnImmutable(m.Spec.Policy.String(), m.Spec.Trigger.UID)
	return m.comparison.Means(object, o)
}

// refused is refusedLast, for the object and its rendering as they are now.
func (m *mending) refused(o *judge.Compared) bool {
	d, _ := m.Index.Difference(o.Object.Key)
	_, at := m.Theirs.FailedOnImmutable(m.Spec.Policy.String(), m.Spec.Trigger.UID)
	return m.refusedLast(o) && !at.Before(d.ChangedAt)
}

// provenFor reports whether Kyverno has just shown, for this very rendering, that it runs and gets as far as the object.
func (m *mending) provenFor(o *judge.Compared) bool {
	if !o.Skipped {
		_, at := m.Theirs.FailedOnImmutable(m.Spec.Policy.String(), m.Spec.Trigger.UID)
		return m.refused(o) && m.Since(at) < provenFor
	}
	answered := m.lastState() == urwriter.Completed || (m.lastState() == urwriter.Failed && !m.failed())
	return answered && m.SinceAttempt() < provenFor
}

// confirmReplacement makes the live reads that come before a delete.
func (m *mending) confirmReplacement(ctx context.Context, o *judge.Compared, facts judge.Mending) decide.Decision {
	c, err := m.Judge.Contents(ctx, m.Spec.Policy, m.Spec.Trigger)
	now := c.Find(o.Object.Key)
	if err != nil || now == nil || now.Rendered != o.Rendered || now.Object.ResourceVersion != o.Object.ResourceVersion || c.Trigger.UID != m.Spec.Trigger.UID {
		return decide.Decision{Action: decide.Report, Reason: api.ReadFailed, Message: o.Summary + "; it has changed, or could not be read again"}
	}
	facts.NotAdmitted = m.Reaper.WhyNotAdmitted(ctx, o.Object, judge.AsWritten(c.Generation, o.Object.Key, c.Rendered[o.Object.Key]))
	return m.Judge.MendLive(ctx, c, o, facts)
}

// replace deletes, once the record says so. From then on the gate refuses the old contents, and any leader has the object generated.
func (m *mending) replace(ctx context.Context) error {
	readAt := m.Clock.Now()
	for _, o := range m.replaces {
		e := records.EntryOf(m.Cleanup, o.Object.Key)
		e.Tried, e.Answer, e.GoneAt = true, "", nil
	}
	m.conclude()
	m.Note("Deleting %s, to have it generated again", m.replaces[0].Object.Key)
	if err := m.Save(ctx); err != nil {
		return err
	}
	var errs []error
	for _, o := range m.replaces {
		if m.Since(readAt) > settle {
			break
		}
		e := records.EntryOf(m.Cleanup, o.Object.Key)
		switch err := m.Reaper.Delete(ctx, o.Object); {
		case err == nil:
			e.Answer = api.Accepted
		case errors.Is(err, reap.ErrGone), errors.Is(err, reap.ErrChanged):
		case errors.Is(err, reap.ErrNotPermitted):
			e.Answer = api.Refused
			set(e, api.OutcomeFailed, api.PermissionDenied, o.Summary+"; gpol-reaper may not delete it: see `gpol-reaper rbac`")
		case reap.Refused(err):
			e.Answer = api.Refused
			set(e, api.OutcomeFailed, api.DeleteRefused, o.Summary+"; its deletion was refused: "+err.Error())
		default:
			errs = append(errs, err)
		}
	}
	m.Attempt()
	return errors.Join(errs...)
}

// wentAway notes when the old object was first seen gone. The gate counts from then.
func (m *mending) wentAway(e *api.DownstreamStatus) {
	if e.GoneAt == nil {
		e.GoneAt = m.Now()
	}
	if e.DeletedAt == nil {
		e.DeletedAt = e.GoneAt
	}
}

// cameBack counts the times that the old contents have returned, and reports whether the replacement must wait.
func (m *mending) cameBack(e *api.DownstreamStatus, o *judge.Compared) bool {
	if uid := o.Object.UID; e.Tried && uid != e.UID && uid != e.ReturnedAs {
		e.Returns, e.ReturnedAs = e.Returns+1, uid
		m.wentAway(e)
	}
	if o.Object.UID != e.UID && (!e.Tried || !o.Replaceable) {
		// An approval covers only the object that was shown.
		e.UID, e.Tried, e.ApprovedAt = o.Object.UID, false, nil
	}
	pause := m.Recheck
	switch {
	case e.Answer == api.Refused && e.Outcome == api.OutcomeFailed && m.SinceAttempt() < pause:
	case e.Returns >= maxReturns && m.SinceAttempt() < fightPause:
		set(e, api.OutcomeFailed, api.GateUnreachable, fmt.Sprintf("%s; it was deleted %d times, and came back with other contents than are rendered. "+
			"Either the API server cannot reach the gate, or a mutating webhook changes it", o.Summary, e.Returns))
	default:
		return false
	}
	m.again = work.Soonest(m.again, pause)
	return true
}

// approvedReplacement also notes the answer, since the hold that it rests on is about to end.
func (m *mending) approvedReplacement(e *api.DownstreamStatus) bool {
	if !m.ApprovesReplacement(*e) {
		e.ApprovedAt = nil
	} else if e.ApprovedAt == nil {
		e.ApprovedAt = m.Now()
	}
	return e.ApprovedAt != nil
}

// takeBackApproval lets an object be approved once more, now that it is known to need a replacement.
func (m *mending) takeBackApproval(ctx context.Context, e *api.DownstreamStatus) error {
	m.Note("The approval of %s was for an update. It must be replaced, which needs another", e.ObjectRef)
	return m.Records.Amend(ctx, m.Name, func(c *api.Cleanup) {
		c.Spec.Approved = slices.DeleteFunc(c.Spec.Approved, func(uid types.UID) bool { return uid == e.UID })
	})
}
