package records

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

var errOvertaken = errors.New("someone else has written its status")

// Draft is a record whose status is being worked on.
type Draft struct {
	*api.Cleanup
	store *Store
	saved *api.Cleanup
}

// Edit starts a Draft.
func (s *Store) Edit(c *api.Cleanup) *Draft {
	d := &Draft{c.DeepCopy(), s, c}
	d.Status.Trigger = c.Spec.Trigger.String()
	return d
}

// Save writes the status if it changed. It fails if another leader wrote one
// meanwhile, which also fences off one that has been replaced.
func (d *Draft) Save(ctx context.Context) error {
	if equality.Semantic.DeepEqual(d.Status, d.saved.Status) {
		return nil
	}
	setConditions(d.Cleanup, d.Now().Time)
	ctx, cancel := context.WithTimeout(ctx, kube.Timeout)
	defer cancel()
	s := d.store
	written, err := s.client.UpdateStatus(ctx, d.Cleanup, metav1.UpdateOptions{})
	for tries := 0; apierrors.IsConflict(err) && tries < retry.DefaultRetry.Steps; tries++ {
		var latest *api.Cleanup
		if latest, err = s.client.Get(ctx, d.Name, metav1.GetOptions{}); err != nil {
			break
		}
		s.remember(latest, false)
		// Any replica may add who approved.
		known := d.saved.Status
		known.Approvals, d.Status.Approvals = latest.Status.Approvals, latest.Status.Approvals
		if latest.UID != d.UID || !equality.Semantic.DeepEqual(latest.Status, known) {
			err = errOvertaken
			break
		}
		d.ResourceVersion = latest.ResourceVersion
		written, err = s.client.UpdateStatus(ctx, d.Cleanup, metav1.UpdateOptions{})
	}
	if err != nil {
		if kube.Gone(err, d.Name) {
			s.forget(d.saved)
		}
		return fmt.Errorf("saving Cleanup %s: %w", d.Name, err)
	}
	s.remember(written, false)
	s.written(d.saved, written)
	d.saved, d.Cleanup = written, written.DeepCopy()
	return nil
}

// Now is the time as a record stores it.
func (d *Draft) Now() *metav1.MicroTime { return At(d.store.clock.Now()) }

// Since is the time that has passed.
func (d *Draft) Since(t time.Time) time.Duration { return d.store.clock.Since(t) }

// Case is CaseOf for the record as it stands.
func (d *Draft) Case() judge.Case { return d.store.CaseOf(d.DeepCopy()) }

// ListNominated gives each nominated downstream an entry in the status.
func (d *Draft) ListNominated() {
	for _, ref := range d.Spec.Downstreams {
		if EntryOf(d.Cleanup, downstream.KeyOf(ref)) == nil && len(d.Status.Downstreams) < MaxDownstreams {
			d.Status.Downstreams = append(d.Status.Downstreams, api.DownstreamStatus{ObjectRef: ref, Outcome: api.OutcomePending})
		}
	}
}

// Note adds a line to the timeline, unless it repeats the last one.
func (d *Draft) Note(format string, args ...any) {
	steps, message := d.Status.Timeline, Clip(fmt.Sprintf(format, args...))
	if len(steps) > 0 && steps[len(steps)-1].Message == message {
		return
	}
	if len(steps) >= maxSteps {
		// The beginning and the end tell the story.
		steps = slices.Delete(steps, api.CutAfter, api.CutAfter+1)
		d.Status.OmittedSteps++
	}
	d.Status.Timeline = append(steps, api.Step{At: *d.Now(), Message: message})
}

// NoteOnce is Note for a line that any earlier one may repeat.
func (d *Draft) NoteOnce(format string, args ...any) {
	message := Clip(fmt.Sprintf(format, args...))
	if !slices.ContainsFunc(d.Status.Timeline, func(step api.Step) bool { return step.Message == message }) {
		d.Note("%s", message)
	}
}

// SetPhase also notes the change.
func (d *Draft) SetPhase(phase api.Phase, reason api.Reason, message string) {
	s := &d.Status
	if phase != api.Pending && (s.Phase != phase || s.Reason != reason) {
		d.Note("%s: %s", phase, message)
	}
	switch {
	case phase != api.Done && phase != api.Withdrawn:
		s.FinishedAt = nil
	case s.Phase != phase:
		s.FinishedAt = d.Now()
	}
	s.Phase, s.Reason, s.Message = phase, reason, Clip(message)
}

// Attempt counts a round of requests or deletes.
func (d *Draft) Attempt() {
	d.Status.Attempts++
	d.Status.LastAttemptAt = d.Now()
}

// SinceAttempt is very long before the first.
func (d *Draft) SinceAttempt() time.Duration {
	if d.Status.LastAttemptAt == nil {
		return d.Since(time.Time{})
	}
	return d.Since(d.Status.LastAttemptAt.Time)
}
