package server

import (
	"slices"
	"testing"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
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
		// Without overrides, a tenant's annotation holds our own deletion, with an alert, also of access that only we saved or had
		// generated again while it was wanted. It lasts until someone approves, or Kyverno asks for the deletion.
		name: "a tenant's annotation holds access that only we kept", rules: []rule{prolonged, rotated},
		covers: func(m moment) bool {
			return m.past.saved == m.is.uid && slices.ContainsFunc(m.cleanups, func(c api.Cleanup) bool {
				return c.Status.Phase == api.Held && slices.ContainsFunc(c.Status.Downstreams, func(e api.DownstreamStatus) bool {
					return e.UID == m.is.uid && e.Reason == api.UnapprovedOverride
				})
			})
		},
		example: exampleHistory("clone",
			step{action: annotateTrigger, trigger: "a/x", value: "off"}, step{action: setLabel, trigger: "a/x", policy: "clone", value: "off"},
			step{action: deleteObject, object: objectName{kindSecret, "a/password"}}, step{action: setLabel, trigger: "a/y", policy: "clone", value: "off"}),
	},
	{
		// Kyverno skips an object that has another trigger's labels, and its hourly pass reaches only the triggers of what it has cached.
		// So the pass does not make up for an object that the trigger never got. We do not either, unless the policy backfills.
		name: "what we kept hides a trigger from the hourly pass", rules: []rule{wantedMissing},
		covers: func(m moment) bool { return m.past.byPass && m.past.last.from != fromPolicy },
		example: exampleHistory("volume",
			step{action: deleteTrigger, trigger: "a/y"}, step{action: setLabel, trigger: "a/x", policy: "volume", value: "off"},
			step{action: createOwn, object: objectName{kindConfigMap, "a/mounts"}}, step{action: setLabel, trigger: "a/y", policy: "volume", value: "on"},
			step{action: deleteObject, object: objectName{kindConfigMap, "a/mounts"}}, step{action: passHourly}),
	},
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
	for _, gap := range knownGaps {
		t.Run(gap.name, func(t *testing.T) {
			found := playBoth(t, gap.example, newTally())
			if len(found) == 0 {
				t.Errorf("the promise holds, so take this out of knownGaps:\n%s", gap.example)
			}
			for _, b := range found {
				if b.gap != gap.name {
					t.Errorf("%s\n%s%s", b, gap.example, b.explain())
				}
			}
		})
	}
}
