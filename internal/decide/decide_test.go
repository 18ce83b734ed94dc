package decide_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

var (
	key     = cel.Key{GroupKind: schema.GroupKind{Kind: "ConfigMap"}, Namespace: "team", Name: "a"}
	own     = cel.Key{GroupKind: schema.GroupKind{Kind: "ServiceAccount"}, Namespace: "team", Name: "app"}
	other   = cel.Key{GroupKind: schema.GroupKind{Kind: "Namespace"}, Name: "b"}
	matches = cel.Verdict{Result: cel.Match}
)

// edit changes the facts about a plain orphan: its trigger is there, and does not match.
type edit func(f *decide.Facts, c *decide.Candidate)

func decideWith(edits ...edit) decide.Decision { return decide.Decide(factsWith(edits...)) }

func factsWith(edits ...edit) decide.Facts {
	f := decide.Facts{
		Object: &downstream.Object{Key: key, Origin: downstream.Generated, Subject: downstream.Subject{Trigger: own}},
		Candidates: []decide.Candidate{{
			Synchronized: true, GeneratesOnUpdate: true,
			Trigger: decide.Trigger{Presence: decide.Present}, Verdict: cel.Verdict{Result: cel.NoMatch},
		}},
	}
	for _, e := range edits {
		c := &decide.Candidate{}
		if len(f.Candidates) > 0 {
			c = &f.Candidates[0]
		}
		e(&f, c)
	}
	return f
}

var deletes = map[api.Reason][]edit{
	api.TriggerUnmatched: {
		func(*decide.Facts, *decide.Candidate) {},
		delay(time.Minute),
		func(f *decide.Facts, _ *decide.Candidate) { restoredAgo(f, 2*time.Hour) },
		func(f *decide.Facts, _ *decide.Candidate) { restoredAgo(f, time.Minute); f.Witnessed = true },
		func(f *decide.Facts, _ *decide.Candidate) {
			f.Sharers = []decide.Sharer{{Trigger: other, Named: true, Matched: true, Filtered: true}}
		},
		func(f *decide.Facts, _ *decide.Candidate) {
			f.Sharers = []decide.Sharer{{Trigger: own, Named: true, Matched: true}}
		},
		func(_ *decide.Facts, c *decide.Candidate) { c.Trigger.Namesake = true },
		func(_ *decide.Facts, c *decide.Candidate) { c.GeneratesOnDelete = true },
		func(_ *decide.Facts, c *decide.Candidate) {
			c.Verdict, c.Witnessed = cel.Verdict{Cause: cel.MissingKey}, true
		},
		func(_ *decide.Facts, c *decide.Candidate) { c.Wanted.Incomplete = cel.Failed },
	},
	api.TriggerGone: {func(_ *decide.Facts, c *decide.Candidate) {
		c.Trigger.Presence, c.GeneratesOnUpdate = decide.Gone, false
	}},
	api.Surplus: {func(_ *decide.Facts, c *decide.Candidate) { c.Verdict = matches }},
}

// doubts are the holds which "auto" lifts.
var doubts = map[api.Reason][]edit{
	api.ProtectedKind: {func(f *decide.Facts, _ *decide.Candidate) { f.Protected = true }},
	api.NoUpdateRule:  {func(_ *decide.Facts, c *decide.Candidate) { c.GeneratesOnUpdate = false }},
	api.MissingKey:    {func(_ *decide.Facts, c *decide.Candidate) { c.Verdict = cel.Verdict{Cause: cel.MissingKey} }},
	api.PossibleSharer: {func(f *decide.Facts, _ *decide.Candidate) {
		f.Sharers = append(f.Sharers, decide.Sharer{Trigger: other, Named: true, Doubt: "x"})
	}},
	api.PossiblyRenamed: {func(_ *decide.Facts, c *decide.Candidate) { c.Verdict, c.MissingSibling = matches, true }},
	api.OverBudget:      {func(f *decide.Facts, _ *decide.Candidate) { f.OverBudget = true }},
}

var firmHolds = map[api.Reason][]edit{
	api.PossibleSharer: {func(f *decide.Facts, _ *decide.Candidate) {
		f.UnknownSharers = append(f.UnknownSharers, decide.UnknownSharer{Why: "x", Lasting: true})
	}},
	api.UnprovenOrigin: {
		func(f *decide.Facts, _ *decide.Candidate) { f.Object.Origin = downstream.Copied },
		func(f *decide.Facts, _ *decide.Candidate) { f.Object.Origin = downstream.Mixed },
		func(f *decide.Facts, c *decide.Candidate) { restoredAgo(f, time.Minute) },
		func(f *decide.Facts, c *decide.Candidate) {
			restoredAgo(f, 100*time.Hour)
			c.Trigger.Presence = decide.Gone
		},
	},
	api.ConfirmRequired: {
		func(_ *decide.Facts, c *decide.Candidate) { c.Cleanup = annotation.Confirm },
		func(_ *decide.Facts, c *decide.Candidate) { c.Trigger.Cleanup = annotation.Confirm },
	},
	api.BadAnnotation: {
		func(_ *decide.Facts, c *decide.Candidate) { c.Cleanup = annotation.Misspelt },
		func(f *decide.Facts, _ *decide.Candidate) { f.Object.Cleanup = annotation.Misspelt },
		func(_ *decide.Facts, c *decide.Candidate) { c.BadDelay = true },
	},
	api.Delayed: {delay(0), delay(time.Second), second(delay(time.Second))},
}

// delay sets one of a minute, of which some has passed. With 0, no record says how much.
func delay(passed time.Duration) edit {
	return func(f *decide.Facts, c *decide.Candidate) {
		if c.Delay, f.Now = time.Minute, time.Unix(1e9, 0); passed > 0 {
			f.OrphanedAt = f.Now.Add(-passed)
		}
	}
}

func restoredAgo(f *decide.Facts, ago time.Duration) {
	f.Now = time.Unix(1e9, 0)
	f.Object.RestoredAt = &metav1.Time{Time: f.Now.Add(-ago)}
}

func second(e edit) edit {
	return func(f *decide.Facts, c *decide.Candidate) {
		f.Candidates = append(f.Candidates, *c)
		f.Candidates[1].Cleanup = annotation.Unset
		e(f, &f.Candidates[1])
	}
}

func wanted(_ *decide.Facts, c *decide.Candidate)         { c.Verdict, c.Wanted.Keys = matches, []cel.Key{key} }
func unsynchronized(_ *decide.Facts, c *decide.Candidate) { c.Synchronized = false }
func broken(_ *decide.Facts, c *decide.Candidate)         { c.Broken = true }
func auto(_ *decide.Facts, c *decide.Candidate)           { c.Cleanup = annotation.Auto }
func approved(f *decide.Facts, _ *decide.Candidate)       { f.Approved = true }
func observe(f *decide.Facts, _ *decide.Candidate)        { f.Observe = true }

var keeps = map[api.Reason][]edit{
	api.Wanted: {wanted, second(wanted)},
	api.WantedByOther: {func(f *decide.Facts, _ *decide.Candidate) {
		f.Sharers = append(f.Sharers, decide.Sharer{Trigger: other, Named: true, Matched: true})
	}},
	api.GeneratedOnDelete: {
		func(_ *decide.Facts, c *decide.Candidate) {
			c.GeneratesOnDelete, c.Trigger.Presence = true, decide.Gone
		},
		func(_ *decide.Facts, c *decide.Candidate) { c.GeneratesOnDelete, c.Trigger.Namesake = true, true },
	},
	api.NotGenerated:         {func(f *decide.Facts, _ *decide.Candidate) { f.Object.Origin = downstream.Foreign }},
	api.TriggerTerminating:   {func(_ *decide.Facts, c *decide.Candidate) { c.Trigger.Terminating = true }},
	api.NamespaceTerminating: {func(f *decide.Facts, _ *decide.Candidate) { f.NamespaceTerminating = true }},
	api.PolicyGone:           {func(f *decide.Facts, _ *decide.Candidate) { f.Candidates = nil }},
	api.NotSynchronized:      {unsynchronized, second(unsynchronized)},
	api.CleanupOff: {
		func(_ *decide.Facts, c *decide.Candidate) { c.Cleanup = annotation.Off },
		func(_ *decide.Facts, c *decide.Candidate) { c.Trigger.Cleanup = annotation.Off },
		func(f *decide.Facts, _ *decide.Candidate) { f.Object.Cleanup = annotation.Off },
	},
	api.PolicyBroken:      {broken, second(broken)},
	api.TriggerUnreadable: {func(_ *decide.Facts, c *decide.Candidate) { c.Trigger.Presence = decide.Unreadable }},
	api.VerdictUnknown: {
		func(_ *decide.Facts, c *decide.Candidate) {
			c.Verdict = cel.Verdict{Cause: cel.Unrepeatable, Detail: "x"}
		},
		func(_ *decide.Facts, c *decide.Candidate) { c.Verdict = cel.Verdict{Cause: cel.Excepted, Detail: "x"} },
	},
	api.SetIncomplete: {func(_ *decide.Facts, c *decide.Candidate) {
		c.Verdict, c.Wanted = matches, cel.Set{Incomplete: cel.Failed, Detail: "x"}
	}},
	api.ReadFailed: {
		func(f *decide.Facts, _ *decide.Candidate) { f.ReadError = "x" },
		func(_ *decide.Facts, c *decide.Candidate) { c.Trigger = decide.Trigger{} },
		func(_ *decide.Facts, c *decide.Candidate) {
			c.Verdict = cel.Verdict{Cause: cel.LookupFailed, Detail: "x"}
		},
	},
	api.IndexNotReady: {func(f *decide.Facts, _ *decide.Candidate) {
		f.UnknownSharers = append(f.UnknownSharers, decide.UnknownSharer{Why: "x"})
	}},
}

// expect checks each case, after some first edits.
func expect(t *testing.T, cases map[api.Reason][]edit, action decide.Action, sameReason bool, first ...edit) {
	t.Helper()
	for reason, edits := range cases {
		for i, e := range edits {
			d := decideWith(append(first[:len(first):len(first)], e)...)
			if d.Action != action || (sameReason && d.Reason != reason) || d.Message == "" {
				t.Errorf("%s #%d: got %+v, want %s", reason, i, d, action)
			}
		}
	}
}

func TestEveryReason(t *testing.T) {
	expect(t, deletes, decide.Delete, true)
	expect(t, doubts, decide.Hold, true)
	expect(t, firmHolds, decide.Hold, true)
	expect(t, keeps, decide.Keep, true)
}

func TestApprovalReleasesHoldsAndNothingElse(t *testing.T) {
	expect(t, doubts, decide.Delete, false, approved)
	expect(t, firmHolds, decide.Delete, false, approved)
	expect(t, keeps, decide.Keep, true, approved)
}

func TestAutoLiftsOnlyTheDoubts(t *testing.T) {
	expect(t, doubts, decide.Delete, false, auto)
	expect(t, firmHolds, decide.Hold, true, auto)
	expect(t, keeps, decide.Keep, true, auto)
}

func TestAutoOnOneNamesakeDoesNotLiftTheOthersHolds(t *testing.T) {
	d := decideWith(second(auto), doubts[api.ProtectedKind][0])
	if d.Reason != api.ProtectedKind {
		t.Errorf("got %+v", d)
	}
}

func TestObserveNeverDeletes(t *testing.T) {
	expect(t, deletes, decide.Hold, false, observe)
	expect(t, doubts, decide.Hold, false, observe, approved, auto)
}
