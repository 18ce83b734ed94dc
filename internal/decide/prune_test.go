package decide_test

import (
	"testing"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

func TestPruneDeletesOnlyWhatAGonePolicyLeftAndNobodyMayWant(t *testing.T) {
	for _, test := range []struct {
		reason  api.Reason
		deletes bool
		edit    func(*decide.Facts)
	}{
		{api.ClusterPolicyGone, true, func(*decide.Facts) {}},
		{api.ClusterPolicyGone, true, func(f *decide.Facts) { f.Protected = true }},
		{api.PolicyGone, true, func(f *decide.Facts) { f.Object.Legacy, f.Object.Origin = nil, downstream.Generated }},
		{api.ProtectedKind, false, func(f *decide.Facts) { f.Protected, f.Named = true, false }},
		{api.NotGenerated, false, func(f *decide.Facts) { f.Object.Legacy = nil }},
		{api.UnprovenOrigin, false, func(f *decide.Facts) { f.Object.Legacy, f.Object.Origin = nil, downstream.Copied }},
		{api.UnprovenOrigin, false, func(f *decide.Facts) { f.Object.LegacyCopied = true }},
		{api.Wanted, false, func(f *decide.Facts) { f.Candidates = []decide.Candidate{{}} }},
		{api.CleanupOff, false, func(f *decide.Facts) { f.Object.Cleanup = annotation.Off }},
		{api.ReadFailed, false, func(f *decide.Facts) { f.ReadError = "timeout" }},
		{api.WantedByOther, false, func(f *decide.Facts) { f.Sharers = []decide.Sharer{{Trigger: other, Named: true, Matched: true}} }},
		{api.PossibleSharer, false, func(f *decide.Facts) { f.Sharers = []decide.Sharer{{Trigger: other}} }},
		{api.PossibleSharer, false, func(f *decide.Facts) { f.UnknownSharers = []decide.UnknownSharer{{Lasting: true}} }},
		{api.IndexNotReady, false, func(f *decide.Facts) { f.UnknownSharers = []decide.UnknownSharer{{}} }},
	} {
		// Naming the kind must lift nothing else.
		f := decide.Facts{By: decide.Prune, Named: true, Object: &downstream.Object{Key: key, Legacy: &api.PolicyRef{Name: "old"}}}
		test.edit(&f)
		if d := decide.Decide(f); d.Reason != test.reason || (d.Action == decide.Delete) != test.deletes {
			t.Errorf("want %s, deleted %t; got %+v", test.reason, test.deletes, d)
		}
	}
}
