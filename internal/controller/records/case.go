package records

import (
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpol-reaper/gpol-reaper/cel"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// lateReturn is how long after a deletion an object of the same name counts as put back.
const lateReturn = 15 * time.Minute

// CaseOf returns what a record adds to the facts. open are the open records of its subject.
func CaseOf(c *api.Cleanup, open []*api.Cleanup, now time.Time) judge.Case {
	witnessed := c.Spec.Evidence == api.Witnessed
	cs := judge.Case{Subject: downstream.SubjectOf(c), Under: c.Spec.Policy, Witnessed: witnessed, LostMatch: witnessed && c.Spec.Reason == api.MatchLost}
	cs.Add = func(f *decide.Facts) {
		o := f.Object
		uids, e := []types.UID{o.UID}, EntryOf(c, o.Key)
		if e != nil && e.Tried && o.Origin == downstream.Generated && (e.GoneAt == nil || now.Sub(e.GoneAt.Time) < lateReturn) {
			// What Kyverno puts back takes the place of what we deleted.
			uids = append(uids, e.UID)
		}
		f.OverBudget, f.Enforced = c.Spec.OverBudget, e != nil && e.Enforced && e.UID == o.UID
		f.Approved = slices.ContainsFunc(uids, func(uid types.UID) bool { return slices.Contains(c.Spec.Approved, uid) })
		if slices.ContainsFunc(uids, c.RefusedDeletion) {
			f.Owe()
		}
		if (e == nil && Lists(c, o.Key)) || (e != nil && slices.Contains(uids, e.UID) && !NoOrphan(e)) {
			f.OrphanedAt = orphanedAt(c, e)
			for _, later := range open {
				// The trigger dropped it once more, so it was wanted in between, whether or not this record saw that.
				if later.Spec.Reason == api.NoLongerGenerated && later.Spec.Evidence == api.Witnessed && Lists(later, o.Key) && later.Spec.ChangedAt.After(f.OrphanedAt) {
					f.OrphanedAt = later.Spec.ChangedAt.Time
				}
			}
		}
	}
	return cs
}

// CaseOf is CaseOf with the open records and the time that the Store has.
func (s *Store) CaseOf(c *api.Cleanup) judge.Case {
	return CaseOf(c, s.Open(downstream.SubjectOf(c)), s.clock.Now())
}

// Covering returns the newest of a subject's records that is cleaning up an object, or nil.
func Covering(history []*api.Cleanup, key cel.Key) *api.Cleanup {
	for _, c := range slices.Backward(history) {
		if !c.IsRepair() && Covers(c, key) {
			return c
		}
	}
	return nil
}

// Repairing returns the open record of drift that lists an object, or nil.
func Repairing(history []*api.Cleanup, key cel.Key) *api.Cleanup {
	for _, c := range slices.Backward(history) {
		if c.Spec.Reason == api.DownstreamDrifted && Covers(c, key) {
			return c
		}
	}
	return nil
}

// NeverLanded reports whether a record was withdrawn because its update was not seen to land.
func NeverLanded(c *api.Cleanup) bool { return c.Finished() && c.Status.Reason == api.NeverLanded }

// NoOrphan reports whether the object was not known to be an orphan when the record last looked. A delay starts again after that.
func NoOrphan(e *api.DownstreamStatus) bool {
	return e.Outcome == api.OutcomeKept || e.Reason == api.UnprovenDeletion
}

func orphanedAt(c *api.Cleanup, e *api.DownstreamStatus) time.Time {
	switch {
	case e != nil && e.OrphanedAt != nil:
		return e.OrphanedAt.Time
	case c.CreationTimestamp.After(c.Spec.ChangedAt.Time):
		// A follow-up has the time of the change, though its objects were orphaned later.
		return c.CreationTimestamp.Time
	}
	return c.Spec.ChangedAt.Time
}

// TransitionName is the name of the record for one change of a trigger. The first webhook,
// the watch and the gate all arrive at it, on any replica.
func TransitionName(policy string, trigger types.UID, from string, extra ...string) string {
	return Name(policy, append([]string{string(trigger), from}, extra...)...)
}

var attemptNumber = regexp.MustCompile(`-\d{1,9}$`)

// SameTransition reports whether two names differ at most in the number that Store.Attempt adds.
func SameTransition(a, b string) bool {
	return attemptNumber.ReplaceAllString(a, "") == attemptNumber.ReplaceAllString(b, "")
}
