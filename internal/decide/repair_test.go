package decide_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// replacing makes the facts those of an object that its trigger wants, and that no update can mend.
func replacing(f *decide.Facts, c *decide.Candidate) {
	f.By, f.Replaceable = decide.Drift, true
	wanted(f, c)
}

// passedOn makes them those of an object whose trigger has left, and that another wants.
func passedOn(edits ...edit) edit {
	return func(f *decide.Facts, c *decide.Candidate) {
		f.PassesOn, c.Verdict, c.Wanted = true, cel.Verdict{Result: cel.NoMatch}, cel.Set{}
		f.Sharers = []decide.Sharer{{Trigger: other, Named: true, Matched: true}}
		for _, e := range edits {
			e(f, c)
		}
	}
}

func TestEveryRuleOfAReplacementForDrift(t *testing.T) {
	overridden := func(f *decide.Facts, c *decide.Candidate) {
		f.Object.Kind, c.Trigger.Cleanup = "Secret", annotation.Off
		for i := range c.Wanted.Keys {
			c.Wanted.Keys[i] = f.Object.Key
		}
	}
	owed := func(f *decide.Facts, _ *decide.Candidate) { f.OwedUnder = &api.PolicyRef{}; f.Owe() }
	replaced := map[api.Reason][]edit{api.Drifted: {
		replacing, passedOn(), passedOn(delay(time.Minute)), passedOn(overridden, owed),
		// It is wanted, so it does not wait as an orphan does, and Mend has the budget.
		delay(time.Second), doubts[api.OverBudget][0], doubts[api.NoUpdateRule][0], doubts[api.PossibleSharer][0], keeps[api.IndexNotReady][0],
	}}
	held := map[api.Reason][]edit{
		api.UnprovenOrigin:  firmHolds[api.UnprovenOrigin][:3],
		api.ConfirmRequired: append(firmHolds[api.ConfirmRequired], func(f *decide.Facts, _ *decide.Candidate) { f.Adopter.Cleanup = annotation.Confirm }),
		api.BadAnnotation:   firmHolds[api.BadAnnotation],
		api.ProtectedKind:   doubts[api.ProtectedKind],
		api.ReplacedOnApproval: {
			func(f *decide.Facts, _ *decide.Candidate) { f.Replaceable = false },
			func(f *decide.Facts, _ *decide.Candidate) { f.Object.Finalizers = []string{"example.com/keep"} },
			func(f *decide.Facts, _ *decide.Candidate) { f.NotAdmitted = "the quota is used up" },
		},
		api.UnapprovedOverride: {overridden, passedOn(overridden), func(f *decide.Facts, c *decide.Candidate) { overridden(f, c); owed(f, c) }},
		api.Delayed:            {passedOn(delay(time.Second))},
	}
	doubted := map[api.Reason][]edit{api.MissingKey: {passedOn(doubts[api.MissingKey][0])}}
	kept := map[api.Reason][]edit{
		api.NoLongerWanted: {func(_ *decide.Facts, c *decide.Candidate) { c.Verdict.Result = cel.NoMatch }, func(_ *decide.Facts, c *decide.Candidate) { c.Wanted.Keys = nil }},
		api.Wanted:         {passedOn(wanted)},
	}
	for _, reason := range []api.Reason{
		api.ReadFailed, api.NotGenerated, api.NamespaceTerminating, api.NotSynchronized, api.CleanupOff, api.PolicyGone, api.PolicyBroken, api.VerdictUnknown,
	} {
		kept[reason] = []edit{keeps[reason][0], passedOn(keeps[reason][0])}
	}

	expect(t, replaced, decide.Delete, true, replacing)
	expect(t, held, decide.Hold, true, replacing)
	expect(t, held, decide.Hold, true, replacing, auto)
	expect(t, held, decide.Delete, false, replacing, approved)
	expect(t, doubted, decide.Hold, true, replacing)
	expect(t, doubted, decide.Delete, false, replacing, auto)
	expect(t, kept, decide.Keep, true, replacing)
	expect(t, kept, decide.Keep, true, replacing, approved, auto)
}

func TestATenantsPolicyOfTheSameNameDoesNotStopTheReplacementOfAccess(t *testing.T) {
	d := decideWith(replacing, func(f *decide.Facts, c *decide.Candidate) {
		f.Object.Kind, c.Wanted.Keys[0].Kind = "Secret", "Secret"
	}, second(func(_ *decide.Facts, c *decide.Candidate) { c.Policy.Namespace, c.Cleanup = "team", annotation.Off }))
	if d.Action != decide.Delete {
		t.Errorf("got %+v", d)
	}
}

func TestWhatIsDoneAboutDrift(t *testing.T) {
	type change = func(*decide.Drifted)
	table := func(action decide.Action, reason api.Reason) change {
		return func(f *decide.Drifted) { f.Replacement = &decide.Decision{Action: action, Reason: reason} }
	}
	var (
		replace    = table(decide.Delete, api.Drifted)
		approve    = func(f *decide.Drifted) { f.Approved = true }
		byPerson   = func(f *decide.Drifted) { f.ByPerson = true }
		random     = func(f *decide.Drifted) { f.Random = []cel.Key{other} }
		overBudget = func(f *decide.Drifted) { f.OverBudget = true }
		automatic  = func(f *decide.Drifted) { f.Policy.Cleanup = annotation.Auto }
		planted    = func(f *decide.Drifted) { f.Origin.Planted = true }
		gateOff    = func(f *decide.Drifted) { f.GateOff = true }
		observes   = func(f *decide.Drifted) { f.Observe = true }
		reports    = func(f *decide.Drifted) { f.Mode = annotation.DriftReport }
		older      = func(f *decide.Drifted) { f.Kyverno.Version = version.MustParseSemantic("1.18.2") }
		edited     = func(f *decide.Drifted) { f.Policy.Edited = 3000 }
	)
	for name, c := range map[string]struct {
		action  decide.Action
		reason  api.Reason
		changes []change
	}{
		"an update mends it":             {decide.Repair, api.Drifted, nil},
		"an update needs no gate":        {decide.Repair, api.Drifted, []change{gateOff}},
		"no update mends it":             {decide.Recreate, api.Drifted, []change{replace}},
		"a replacement needs the gate":   {decide.Report, api.Unrepairable, []change{replace, gateOff, approve}},
		"the table keeps it":             {decide.Report, api.CleanupOff, []change{table(decide.Keep, api.CleanupOff), approve}},
		"the table holds it":             {decide.Hold, api.ProtectedKind, []change{table(decide.Hold, api.ProtectedKind)}},
		"Kyverno 1.18":                   {decide.Report, api.Unrepairable, []change{older, approve, byPerson}},
		"Kyverno 1.18, observed":         {decide.Report, api.Unrepairable, []change{older, observes}},
		"an unknown Kyverno":             {decide.Report, api.Unrepairable, []change{func(f *decide.Drifted) { f.Kyverno.Version = nil }}},
		"our request renders otherwise":  {decide.Report, api.Unrepairable, []change{func(f *decide.Drifted) { f.RendersOtherwise = true }}},
		"a look-alike":                   {decide.Report, api.UnprovenGeneration, []change{planted, approve, automatic}},
		"a look-alike, for a person":     {decide.Repair, api.Drifted, []change{planted, byPerson}},
		"a trigger older than an edit":   {decide.Report, api.UnprovenGeneration, []change{edited}},
		"an object older than that edit": {decide.Repair, api.Drifted, []change{edited, func(f *decide.Drifted) { f.Origin.Predates = true }}},
		"a random sibling":               {decide.Hold, api.RandomValue, []change{random, automatic, byPerson}},
		"a random sibling, to replace":   {decide.Hold, api.RandomValue, []change{random, replace}},
		"a random sibling, approved":     {decide.Repair, api.Drifted, []change{random, approve}},
		"a random sibling that is gone":  {decide.Repair, api.Drifted, []change{random, func(f *decide.Drifted) { f.Missing = f.Random }}},
		"over the budget":                {decide.Hold, api.OverBudget, []change{overBudget, replace}},
		"over the budget, approved":      {decide.Repair, api.Drifted, []change{overBudget, approve}},
		"over the budget, under auto":    {decide.Repair, api.Drifted, []change{overBudget, automatic}},
		"observe mode":                   {decide.Report, api.ReportOnly, []change{observes, approve}},
		"drift=report":                   {decide.Report, api.ReportOnly, []change{reports, replace, approve}},
		"drift=report, of a hold":        {decide.Report, api.ReportOnly, []change{reports, random}},
		"drift=report, for a person":     {decide.Repair, api.Drifted, []change{reports, observes, byPerson}},
	} {
		evaluated := decide.Candidate{Verdict: matches, Wanted: cel.Set{Keys: []cel.Key{key, other}}}
		f := decide.Drifted{Mode: annotation.DriftRepair, Generation: &decide.Generation{
			Policy: policies.Policy{Policy: generating("'v'")}, Metadata: metav1.ObjectMeta{CreationTimestamp: metav1.Unix(2000, 0)},
			Admitted: evaluated, Requested: evaluated, Keys: evaluated.Wanted.Keys, Harmless: true,
		}}
		f.Kyverno.Version, f.Policy.Created, f.Policy.Edited = version.MustParseSemantic("1.19.1"), 1000, 1000
		for _, change := range c.changes {
			change(&f)
		}
		if d := decide.Mend(f); d.Action != c.action || d.Reason != c.reason || d.Message == "" {
			t.Errorf("%s: got %+v, want %s for %s", name, d, c.action, c.reason)
		}
	}
}
