package cleanup

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

var ref = api.ObjectRef{APIVersion: "v1", Kind: "ConfigMap", Namespace: "team", Name: "a", UID: "first"}

func found(uid types.UID, action decide.Action, reason api.Reason) []judge.Ruling {
	object := &downstream.Object{Key: downstream.KeyOf(ref), Version: "v1", UID: uid, Origin: downstream.Generated}
	return []judge.Ruling{{Facts: decide.Facts{Object: object}, Decision: decide.Decision{Action: action, Reason: reason}}}
}

// after returns a record that has seen some live reads, and has tried to delete whatever they orphans.
func after(reads ...[]judge.Ruling) *records.Draft {
	d := records.NewStore(nil, nil, clock.RealClock{}, nil).Edit(&api.Cleanup{Spec: api.CleanupSpec{
		ChangedAt: *records.At(time.Now()), Downstreams: []api.ObjectRef{ref}, Approved: []types.UID{ref.UID},
	}})
	d.ListNominated()
	for _, rulings := range reads {
		for _, orphans := range merge(d, rulings) {
			e := records.EntryOf(d.Cleanup, orphans.Object.Key)
			e.Tried, e.Answer = true, api.Accepted
		}
	}
	conclude(d, true)
	return d
}

func TestOutcomes(t *testing.T) {
	var (
		orphans  = found("first", decide.Delete, api.TriggerGone)
		returned = found("second", decide.Delete, api.TriggerGone)
		held     = found("first", decide.Hold, api.ProtectedKind)
	)
	for name, c := range map[string]struct {
		reads   [][]judge.Ruling
		phase   api.Phase
		outcome api.Outcome
		returns int32
	}{
		"deleted":             {[][]judge.Ruling{orphans, nil}, api.Done, api.OutcomeDeleted, 0},
		"removed by another":  {[][]judge.Ruling{nil}, api.Done, api.OutcomeGone, 0},
		"wanted after all":    {[][]judge.Ruling{found("first", decide.Keep, api.Wanted)}, api.Withdrawn, api.OutcomeKept, 0},
		"put back":            {[][]judge.Ruling{orphans, nil, returned, returned}, api.Pending, api.OutcomePending, 1},
		"held through doubt":  {[][]judge.Ruling{held, found("first", decide.Keep, api.ReadFailed)}, api.Held, api.OutcomeHeld, 0},
		"successor is wanted": {[][]judge.Ruling{orphans, nil, found("second", decide.Keep, api.Wanted)}, api.Done, api.OutcomeDeleted, 0},
		"successor is wanted after a doubt": {
			[][]judge.Ruling{orphans, nil, found("second", decide.Keep, api.IndexNotReady), found("second", decide.Keep, api.Wanted)},
			api.Done, api.OutcomeDeleted, 0,
		},
	} {
		status := after(c.reads...).Status
		if e := status.Downstreams[0]; status.Phase != c.phase || e.Outcome != c.outcome || e.Returns != c.returns {
			t.Errorf("%s: got %s with %+v", name, status.Phase, e)
		}
	}
}

func TestApprovalPassesOnlyToWhatReplacesOurOwnDeletion(t *testing.T) {
	successor := found("second", decide.Hold, api.ProtectedKind)[0].Object
	if factsOf(after(found("first", decide.Hold, api.ProtectedKind)).Cleanup, successor).Approved {
		t.Error("an object that replaced the approved one before we acted is approved")
	}
	if !factsOf(after(found("first", decide.Delete, api.TriggerGone)).Cleanup, successor).Approved {
		t.Error("what Kyverno put back is not approved")
	}
}

func TestAWantedSuccessorInheritsNothing(t *testing.T) {
	wanted := found("second", decide.Keep, api.Wanted)
	d := after(found("first", decide.Delete, api.Surplus), nil, wanted)
	if known := factsOf(d.Cleanup, wanted[0].Object); known.Approved || known.Enforced || known.By != decide.Cleanup || !known.OrphanedAt.IsZero() {
		t.Errorf("got %+v", known)
	}
}

func TestADelayCountsFromWhenTheObjectWasOrphaned(t *testing.T) {
	delayed := found("first", decide.Hold, api.Delayed)
	since := func(d *records.Draft, o *downstream.Object) time.Time {
		d.Spec.ChangedAt = *records.At(time.Unix(1e9, 0))
		return factsOf(d.Cleanup, o).OrphanedAt
	}
	if got := since(after(delayed), delayed[0].Object); got.Unix() != 1e9 {
		t.Errorf("an orphan all along counts from %s", got)
	}
	for _, between := range [][]judge.Ruling{found("first", decide.Keep, api.WantedByOther), found("first", decide.Hold, api.UnprovenDeletion)} {
		if got := since(after(delayed, between), delayed[0].Object); !got.IsZero() {
			t.Errorf("while %s it counts from %s", between[0].Reason, got)
		}
		if got := since(after(delayed, between, delayed), delayed[0].Object); got.Unix() <= 1e9 {
			t.Errorf("after %s it counts from %s", between[0].Reason, got)
		}
	}
	unlisted := *delayed[0].Object
	unlisted.Name = "shared"
	if got := since(after(delayed), &unlisted); !got.IsZero() {
		t.Errorf("an object that the record does not list counts from %s", got)
	}
}

// factsOf returns what a record adds about an object.
func factsOf(c *api.Cleanup, o *downstream.Object) decide.Facts {
	f := decide.Facts{Object: o}
	records.CaseOf(c, nil, time.Now()).Add(&f)
	return f
}
