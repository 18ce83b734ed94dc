package server

import (
	"maps"
	"slices"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// This file has the part of the promise that is about contents.

// want is what the triggers ask of the object of one name. It is empty if none wants it.
type want struct {
	policy    modelPolicy
	output    output
	byTrigger map[string]contents
}

func (w want) wanted() bool { return len(w.byTrigger) > 0 }

// allows reports whether any trigger wants such contents.
func (w want) allows(c contents) bool {
	return slices.Contains(slices.Collect(maps.Values(w.byTrigger)), c)
}

// fits goes by the trigger on the object's labels, for as long as that wants it.
func (w want) fits(o objectState) bool {
	if w.output.kind == kindBinding || w.output.kind == kindClaim {
		// These kinds have no data, so that mark is for the test alone.
		o.from = fromPolicy
	}
	if own, wants := w.byTrigger[o.trigger]; wants {
		return own == o.contents
	}
	return w.allows(o.contents)
}

// excuses are the only reasons for which a downstream may stay different from its rendering, each with what must have caused it.
var excuses = map[api.Reason]func(moment) bool{
	// The request would change a sibling's password, so it waits for an approval.
	api.RandomValue: func(m moment) bool {
		return slices.ContainsFunc(m.want.policy.outputs, func(o output) bool { return o.random })
	},
	// A tenant could have made it, to have the real one generated.
	api.UnprovenOrigin: moment.forged,
	// Or it is only wanted by the older trigger, for which Kyverno has generated nothing that we saw.
	api.UnprovenGeneration: func(m moment) bool {
		_, older := m.want.byTrigger[olderTrigger]
		return m.forged() || (older && m.is.trigger != olderTrigger)
	},
	// Every hold applies to a replacement.
	api.UnapprovedOverride: moment.annotated,
	api.CleanupOff:         moment.annotated,
	api.ConfirmRequired:    moment.annotated,
	api.BadAnnotation:      moment.annotated,
	// A replacement would lose a key that a tenant has added.
	api.ReplacedOnApproval: moment.hasAddedKey,
	// Kyverno stops at the first object that it cannot update.
	api.Unrepairable: func(m moment) bool { return m.siblingStuck },
}

// forged reports whether a tenant has planted a look-alike of the object, or of a sibling.
func (m moment) forged() bool { return m.facts.planted[m.want.policy.name] }

func (m moment) hasAddedKey() bool {
	return m.name.kind != kindBinding && m.want.output.owner == unowned && m.is.owner == intruder
}

func (m moment) annotated() bool { return m.facts.annotated }

// excused reports whether the object is shown as drifted, for a reason that holds.
func (m moment) excused() bool {
	holds := excuses[m.reported.drifted[m.name]]
	return holds != nil && holds(m)
}

// replaceable reports whether the promise lets us delete the object to have it generated again.
func (m moment) replaceable() bool {
	edited := m.step.action == editObject && m.step.object == m.name
	return !m.want.policy.unsynchronized && !m.want.output.random && (edited || !m.want.fits(m.was) || !m.wantBefore.fits(m.was))
}

// stuck reports whether another object of the trigger has a role that only a replacement mends.
func stuck(name objectName, objects map[objectName]objectState, wants map[objectName]want) bool {
	for other, o := range objects {
		if c, wanted := wants[other].byTrigger[o.trigger]; other != name && wanted && c.role != o.role && wants[other].policy.name == wants[name].policy.name {
			if _, sibling := wants[name].byTrigger[o.trigger]; sibling {
				return true
			}
		}
	}
	return false
}

func (m moment) breaksContents(settled bool) rule {
	synchronized := m.shown && !m.want.policy.unsynchronized
	// unwanted is access that Kyverno alone does not give.
	unwanted := m.isAccess() && m.wanted && !m.want.allows(m.is.contents) && m.is.contents != m.isAlone.contents
	switch {
	case m.reported.renderedAgain[m.name] && m.want.output.random:
		return randomChanged
	case m.reported.renderedAgain[m.name]:
		return renderedAgain
	case unwanted && m.is.contents != m.was.contents && !m.wantBefore.allows(m.is.contents) && m.is.owner != intruder:
		return contentsGranted
	case settled && unwanted && (m.isAlone.from != fromPolicy || m.want.allows(m.isAlone.contents)):
		return contentsProlonged
	case settled && synchronized && m.is.uid == "" && !m.reported.missing[m.name]:
		return missingUnreported
	case settled && synchronized && m.is.uid != "" && m.is.from != fromTenant && !m.want.fits(m.is) && !m.wantShown.fits(m.is) && !m.excused():
		return drifted
	}
	return ""
}
