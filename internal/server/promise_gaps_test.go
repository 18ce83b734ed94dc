package server

import (
	"slices"
	"testing"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
)

// knownGaps are where the promise does not hold. Each has a history that shows it, so that its excuse goes once it is closed.
var knownGaps = []struct {
	name    string
	rules   []rule
	covers  func(moment) bool
	example history
}{
	{
		// After a refusal, Kyverno's cache keeps a shared object's name under the trigger that left, and the gate fails open for a
		// downstream that is not protected. Kyverno alone deleted it earlier, and generated it for the sharer. It must be repaired once we are back.
		name: "a deletion that the gate put off happens while we are down", rules: []rule{wantedLost},
		covers: func(m moment) bool { return m.facts.reaperDown && (m.past.saved == m.was.uid || m.recreationRefused()) },
		example: exampleHistory("volume",
			step{action: setLabel, trigger: "a/x", policy: "volume", value: "off"}, step{action: touchTrigger, trigger: "a/y"},
			step{action: toggleReaper}, step{action: touchTrigger, trigger: "a/x"}, step{action: toggleReaper}),
	},
	{
		// Once the first trigger wants a saved object again, no record says that it is at risk. Without backfill, it is only reported as missing.
		name: "a saved object that goes while we are down is not repaired without a record", rules: []rule{wantedMissing},
		covers: func(m moment) bool { return m.past.unrecorded && m.past.saved == m.past.last.uid },
		example: exampleHistory("clone",
			step{action: setLabel, trigger: "a/x", policy: "clone", value: "off"}, step{action: touchTrigger, trigger: "a/y"},
			step{action: setLabel, trigger: "a/x", policy: "clone", value: "on"}, step{action: toggleReaper},
			step{action: setLabel, trigger: "a/x", policy: "clone", value: "off"}, step{action: toggleReaper}),
	},
	{
		// A tenant took a name that was free, or the trigger never got the object. Without backfill, it is only reported as missing. Kyverno alone
		// never freed the name, or its hourly pass makes up for it. With us, that pass can miss a trigger whose objects we kept under older labels.
		name: "an object that we did not see go is not generated", rules: []rule{wantedMissing},
		covers: func(m moment) bool { return m.past.last.from != fromPolicy && (m.past.last.uid != "" || m.past.byPass) },
		example: exampleHistory("volume",
			step{action: deleteTrigger, trigger: "a/y"}, step{action: setLabel, trigger: "a/x", policy: "volume", value: "off"},
			step{action: createOwn, object: objectName{kindConfigMap, "a/mounts"}}, step{action: setLabel, trigger: "a/y", policy: "volume", value: "on"},
			step{action: deleteObject, object: objectName{kindConfigMap, "a/mounts"}}, step{action: passHourly}),
	},
	{
		// Kyverno alone never had the object, or never had those contents, so there is no deletion of Kyverno's to make up for. The hold raises an alert.
		name: "a tenant's annotation holds what we had generated", rules: []rule{prolonged, rotated, contentsProlonged},
		covers: func(m moment) bool {
			return m.lists(func(e api.DownstreamStatus) bool { return e.Outcome == api.OutcomeRestored }) && !m.owed() &&
				(m.heldForTenant() || (m.facts.annotated && m.siblingStuck && m.excused()))
		},
		example: exampleHistory("keyed",
			step{action: setRole, trigger: "a/x", value: "edit"}, step{action: annotateTrigger, trigger: "a/x", value: "off"}, step{action: setRole, trigger: "a/x", value: firstRole}),
	},
	{
		// Kyverno stops at the first object that it cannot update, so it never gets to one that we deleted while that was unwanted.
		name: "a lost object behind a held replacement is not repaired", rules: []rule{wantedMissing},
		covers: func(m moment) bool { return m.siblingStuck && m.facts.annotated && m.reported.missing[m.name] },
		example: exampleHistory("team",
			step{action: annotateObject, object: objectName{kindBinding, "a/team-x"}, value: "off"}, step{action: setRole, trigger: "a/x", value: "view"},
			step{action: flipLookup}, step{action: flipLookup}),
	},
	{
		// Kyverno skips the object, since it names the trigger that left, and we only replace what it is proven to generate again in full. It is reported as drifted.
		name: "an object that the gate saved for a sharer cannot be replaced", rules: []rule{contentsProlonged},
		covers: func(m moment) bool {
			_, stays := m.want.byTrigger[m.is.trigger]
			return m.owed() && !stays && m.excused() && slices.Contains([]api.Reason{api.UnprovenGeneration, api.Unrepairable, api.ReplacedOnApproval}, m.reported.drifted[m.name])
		},
		example: exampleHistory("oncall",
			step{action: setLabel, trigger: "a/x", policy: "oncall"}, step{action: annotateObject, object: objectName{kindBinding, "a/oncall-y"}, value: "off"},
			step{action: setRole, trigger: "a/y", value: "view"}),
	},
	{
		// We deleted it while it was unwanted, and the request that brings it back would change a password. It is reported as missing.
		name: "a lost object with a random sibling is not repaired", rules: []rule{wantedMissing},
		covers: func(m moment) bool {
			return excuses[api.RandomValue](m) && m.reported.missing[m.name] && m.lists(func(e api.DownstreamStatus) bool { return e.Reason == api.Unrepairable })
		},
		example: history{
			[]modelPolicy{{name: "token", outputs: []output{{kind: kindConfigMap, name: "token-", random: true}, {kind: kindBinding, name: "token-", owner: ownedByLabel, switched: true}}}},
			[]step{{action: flipLookup, pause: settling}, {action: flipLookup, pause: settling}},
		},
	},
}

// lists reports whether some Cleanup says so about an object of the name.
func (m moment) lists(says func(api.DownstreamStatus) bool) bool {
	return slices.ContainsFunc(m.cleanups, func(c api.Cleanup) bool {
		return slices.ContainsFunc(c.Status.Downstreams, func(e api.DownstreamStatus) bool { return m.names(e.ObjectRef) && says(e) })
	})
}

func (m moment) heldForTenant() bool {
	return m.lists(func(e api.DownstreamStatus) bool {
		return e.UID == m.is.uid && e.Outcome == api.OutcomeHeld && e.Reason == api.UnapprovedOverride
	})
}

func (m moment) owed() bool {
	return slices.ContainsFunc(m.cleanups, func(c api.Cleanup) bool {
		return records.IsOwed(&c) && slices.ContainsFunc(c.Spec.Downstreams, m.names)
	})
}

func (m moment) recreationRefused() bool {
	return slices.ContainsFunc(m.cleanups, func(c api.Cleanup) bool {
		return slices.ContainsFunc(c.Status.Downstreams, func(e api.DownstreamStatus) bool { return m.names(e.ObjectRef) && c.RefusedRecreation(e.ObjectRef) })
	})
}

func exampleHistory(policy string, steps ...step) history {
	for i := range steps {
		steps[i].pause = settling
	}
	return history{slices.DeleteFunc(slices.Clone(modelPolicies), func(p modelPolicy) bool { return p.name != policy }), steps}
}

func gapOf(m moment, broken rule) string {
	for _, gap := range knownGaps {
		if slices.Contains(gap.rules, broken) && gap.covers(m) {
			return gap.name
		}
	}
	return ""
}

func TestTheKnownGapsInThePromiseAreStillThere(t *testing.T) {
	t.Parallel()
	for _, gap := range knownGaps {
		t.Run(gap.name, func(t *testing.T) {
			found := playBoth(t, gap.example, newTally())
			if !slices.ContainsFunc(found, func(b breach) bool { return b.gap == gap.name }) {
				t.Errorf("the promise holds, so take this out of knownGaps:\n%s", gap.example)
			}
			for _, b := range found {
				if b.gap == "" {
					t.Errorf("%s\n%s%s", b, gap.example, b.explain())
				}
			}
		})
	}
}

func TestATenantCannotShakeOffAnOwedDeletionByHavingTheObjectPutBack(t *testing.T) {
	t.Parallel()
	h := exampleHistory("clone",
		step{action: annotateTrigger, trigger: "a/x", value: "off"}, step{action: setLabel, trigger: "a/x", policy: "clone", value: "off"},
		step{action: deleteObject, object: objectName{kindSecret, "a/password"}}, step{action: setLabel, trigger: "a/y", policy: "clone", value: "off"})
	for _, b := range playBoth(t, h, newTally()) {
		t.Errorf("%s\n%s%s", b, h, b.explain())
	}
}

func TestATenantCannotKeepItsRoleInABindingThatTheGateSavedForASharer(t *testing.T) {
	t.Parallel()
	h := exampleHistory("oncall",
		step{action: setRole, trigger: "a/x", value: "edit"}, step{action: annotateTrigger, trigger: "a/x", value: "off"},
		step{action: setLabel, trigger: "a/x", policy: "oncall", value: "off"})
	for _, b := range playBoth(t, h, newTally()) {
		t.Errorf("%s\n%s%s", b, h, b.explain())
	}
}

func TestATenantCannotShakeOffAnOwedDeletionWithANamesakeOfItsTrigger(t *testing.T) {
	t.Parallel()
	h := exampleHistory("clone",
		step{action: deleteTrigger, trigger: "a/x"}, step{action: setLabel, trigger: "a/x", policy: "clone", value: "on"},
		step{action: annotateTrigger, trigger: "a/x", value: "off"},
		step{action: setLabel, trigger: "a/y", policy: "clone", value: "off"}, step{action: setLabel, trigger: "a/x", policy: "clone", value: "off"})
	for _, b := range playBoth(t, h, newTally()) {
		t.Errorf("%s\n%s%s", b, h, b.explain())
	}
}
