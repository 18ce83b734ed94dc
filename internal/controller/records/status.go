package records

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// These keep a record far below what etcd takes.
const (
	// MaxDownstreams is the most that one record lists. The sweep finds the rest.
	MaxDownstreams = 500
	maxMessage     = 500
	maxExpression  = 2000
	maxSteps       = 40
	maxRequests    = 10
)

// Name is the same wherever it is computed from the same parts. It starts with
// the policy's name so that a list can be read.
func Name(policy string, parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(append([]string{policy}, parts...), "\x00")))
	prefix := strings.Trim(strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, fmt.Sprintf("%.40s", policy)), "-")
	return strings.TrimPrefix(fmt.Sprintf("%s-%x", prefix, sum[:6]), "-")
}

// Now is the time as a record stores it.
func Now() *metav1.MicroTime { return At(time.Now()) }

// At is a time as a record stores it.
func At(t time.Time) *metav1.MicroTime { return &metav1.MicroTime{Time: t.Truncate(time.Microsecond)} }

// Clip shortens a message to what a record stores.
func Clip(message string) string { return fmt.Sprintf("%.*s", maxMessage, message) }

// Turned is the clause of a verdict as a record stores it.
func Turned(v cel.Verdict) *api.Clause {
	if v.Clause == nil || !v.Lapsed() {
		return nil
	}
	return &api.Clause{Field: v.Clause.Field, Name: Clip(v.Clause.Name), Expression: fmt.Sprintf("%.*s", maxExpression, v.Clause.Expression)}
}

// WholeTrigger reports whether a record speaks for every downstream of its
// trigger, and not only for those that it lists.
func WholeTrigger(c *api.Cleanup) bool {
	return c.Spec.Evidence == api.Witnessed && (c.Spec.Reason == api.MatchLost || c.Spec.Reason == api.TriggerDeleted)
}

// Covers reports whether a record that is being carried out speaks for an object of its subject.
func Covers(c *api.Cleanup, key cel.Key) bool {
	if c.Finished() || c.Spec.Evidence == api.Reviewed {
		return false
	}
	return WholeTrigger(c) || Lists(c, key)
}

// Lists reports whether a record names an object.
func Lists(c *api.Cleanup, key cel.Key) bool {
	return EntryOf(c, key) != nil || slices.ContainsFunc(c.Spec.Downstreams, func(ref api.ObjectRef) bool { return downstream.KeyOf(ref) == key })
}

// EntryOf returns the status of one downstream, or nil.
func EntryOf(c *api.Cleanup, key cel.Key) *api.DownstreamStatus {
	for i := range c.Status.Downstreams {
		if e := &c.Status.Downstreams[i]; downstream.KeyOf(e.ObjectRef) == key {
			return e
		}
	}
	return nil
}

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
		steps = slices.Delete(steps, maxSteps/2, maxSteps/2+1)
	}
	d.Status.Timeline = append(steps, api.Step{At: *Now(), Message: message})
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
		s.FinishedAt = Now()
	}
	s.Phase, s.Reason, s.Message = phase, reason, Clip(message)
}

// Attempt counts a round of requests or deletes.
func (d *Draft) Attempt() {
	d.Status.Attempts++
	d.Status.LastAttemptAt = Now()
}

// SinceAttempt is very long before the first.
func (d *Draft) SinceAttempt() time.Duration {
	if d.Status.LastAttemptAt == nil {
		return time.Since(time.Time{})
	}
	return time.Since(d.Status.LastAttemptAt.Time)
}

// TriggerOf converts a reference for urwriter.
func TriggerOf(ref api.ObjectRef) urwriter.Trigger { return urwriter.Trigger(ref) }

// SetRequest records an UpdateRequest, or its end.
func (d *Draft) SetRequest(receipt urwriter.Receipt, trigger api.ObjectRef) {
	record := api.UpdateRequest{
		Namespace: receipt.Namespace, Name: receipt.Name, DeleteDownstream: receipt.Delete, Synchronize: receipt.Delete,
		Trigger: trigger, Triggers: int32(receipt.Triggers),
		State: string(receipt.State), Message: Clip(receipt.Message), CreatedAt: *At(receipt.CreatedAt),
	}
	if receipt.State == urwriter.Pending {
		d.Note("Wrote UpdateRequest %s", receipt.Name)
	} else {
		record.FinishedAt = At(receipt.FinishedAt)
		d.Note("UpdateRequest %s ended: %s", receipt.Name, receipt.State)
	}
	requests := slices.DeleteFunc(d.Status.UpdateRequests, func(r api.UpdateRequest) bool { return r.Name == receipt.Name })
	d.Status.UpdateRequests = append(requests[max(0, len(requests)-maxRequests+1):], record)
}

// Abandon ends the UpdateRequests that an earlier leader was following.
func (d *Draft) Abandon() {
	for i := range d.Status.UpdateRequests {
		if r := &d.Status.UpdateRequests[i]; r.State == string(urwriter.Pending) {
			r.State, r.Message, r.FinishedAt = string(urwriter.Unknown), "gpol-reaper was interrupted while it waited", Now()
		}
	}
}
