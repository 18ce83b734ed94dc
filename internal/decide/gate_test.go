package decide_test

import (
	"slices"
	"testing"
	"time"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
)

func by(who decide.Deleter) edit { return func(f *decide.Facts, _ *decide.Candidate) { f.By = who } }

func TestKyvernoAtTheGate(t *testing.T) {
	var (
		sourceGone  edit = func(_ *decide.Facts, c *decide.Candidate) { c.SourceGone = true }
		shared           = keeps[api.WantedByOther][0]
		policyGone       = keeps[api.PolicyGone][0]
		unknown          = keeps[api.VerdictUnknown][0]
		terminating      = keeps[api.TriggerTerminating][0]
		syncing          = keeps[api.IndexNotReady][0]
		protected        = doubts[api.ProtectedKind][0]
		confirm          = firmHolds[api.ConfirmRequired][0]
	)
	for name, c := range map[string]struct {
		edits   []edit
		refused bool
		// action and reason are also what becomes of an object whose deletion was refused earlier.
		action decide.Action
		reason api.Reason
	}{
		"orphan":                   {nil, false, decide.Delete, api.TriggerUnmatched},
		"wanted":                   {[]edit{wanted}, true, decide.Keep, api.Wanted},
		"wanted and approved":      {[]edit{wanted, approved}, true, decide.Keep, api.Wanted},
		"shared":                   {[]edit{shared}, true, decide.Keep, api.WantedByOther},
		"no update rule":           {doubts[api.NoUpdateRule], false, decide.Delete, api.TriggerUnmatched},
		"missing key":              {doubts[api.MissingKey], false, decide.Delete, api.TriggerUnmatched},
		"over budget":              {doubts[api.OverBudget], false, decide.Delete, api.TriggerUnmatched},
		"possibly shared":          {doubts[api.PossibleSharer], false, decide.Hold, api.PossibleSharer},
		"copied":                   {firmHolds[api.UnprovenOrigin][:1], false, decide.Hold, api.UnprovenOrigin},
		"confirm":                  {[]edit{confirm}, true, decide.Hold, api.ConfirmRequired},
		"confirm, index syncing":   {[]edit{confirm, syncing}, true, decide.Hold, api.ConfirmRequired},
		"confirm, approved":        {[]edit{confirm, approved}, false, decide.Delete, api.TriggerUnmatched},
		"off":                      {keeps[api.CleanupOff][:1], true, decide.Keep, api.CleanupOff},
		"volume":                   {[]edit{protected}, true, decide.Hold, api.ProtectedKind},
		"volume under auto":        {[]edit{protected, auto}, false, decide.Delete, api.TriggerUnmatched},
		"delay":                    {[]edit{delay(time.Second)}, true, decide.Hold, api.Delayed},
		"delay ran out":            {[]edit{delay(time.Hour)}, false, decide.Delete, api.TriggerUnmatched},
		"index syncing":            {[]edit{syncing}, false, decide.Keep, api.IndexNotReady},
		"read failed":              {[]edit{protected, keeps[api.ReadFailed][1]}, true, decide.Keep, api.ReadFailed},
		"namespace going":          {[]edit{protected, keeps[api.NamespaceTerminating][0]}, false, decide.Keep, api.NamespaceTerminating},
		"trigger going":            {[]edit{wanted, terminating}, false, decide.Delete, api.TriggerGone},
		"trigger going, shared":    {[]edit{wanted, terminating, shared}, true, decide.Keep, api.WantedByOther},
		"unknown":                  {[]edit{unknown, delay(0)}, false, decide.Hold, api.UnprovenDeletion},
		"unknown volume":           {[]edit{unknown, protected}, true, decide.Hold, api.ProtectedKind},
		"unknown, approved":        {[]edit{unknown, approved}, false, decide.Delete, api.UnprovenDeletion},
		"source replaced":          {[]edit{wanted, shared, sourceGone}, false, decide.Hold, api.UnprovenDeletion},
		"source replaced, confirm": {[]edit{wanted, sourceGone, confirm}, true, decide.Hold, api.ConfirmRequired},
		"policy gone":              {[]edit{confirm, shared, policyGone}, false, decide.Keep, api.PolicyGone},
		"policy gone, approved":    {[]edit{approved, policyGone}, false, decide.Keep, api.PolicyGone},
		"its volume":               {[]edit{protected, policyGone}, true, decide.Hold, api.ProtectedKind},
		"its volume, approved":     {[]edit{protected, approved, policyGone}, false, decide.Delete, api.PolicyGone},
		"its volume, wanted":       {[]edit{protected, approved, shared, policyGone}, true, decide.Keep, api.WantedByOther},
		"observe":                  {[]edit{observe}, false, decide.Hold, api.ObserveMode},
	} {
		gate := decideWith(slices.Concat(c.edits, []edit{by(decide.Kyverno)})...)
		refused := gate.Action != decide.Delete && !gate.Transient()
		if d := decideWith(slices.Concat(c.edits, []edit{by(decide.Owed)})...); refused != c.refused || d.Action != c.action || d.Reason != c.reason {
			t.Errorf("%s: got %+v, and at the gate %+v", name, d, gate)
		}
	}
}

func TestOnlyASureOrphanIsNotPutBack(t *testing.T) {
	asked := []api.Reason{api.ProtectedKind, api.ConfirmRequired, api.BadAnnotation, api.Delayed}
	for _, cases := range []map[api.Reason][]edit{deletes, doubts, firmHolds, keeps} {
		for reason, edits := range cases {
			for _, e := range edits {
				if want := deletes[reason] != nil || slices.Contains(asked, reason); decide.RefusesRecreation(factsWith(e), decide.Decide(factsWith(e))) != want {
					t.Errorf("%s: refused is %t", reason, !want)
				}
			}
		}
	}
}
