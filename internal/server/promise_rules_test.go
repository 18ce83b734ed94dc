package server

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
)

// This file compares the two plays of a history with the promise: under a synchronized policy, a downstream exists while a
// trigger wants it, and says what the policy renders now. Unless the operator asks for it, gpol-reaper
// never loses a wanted object, or grants or prolongs unwanted access, where Kyverno alone would not.
//
//   - The operator has asked for nothing but the default --hold-kinds. Nobody approves, and no policy has an annotation.
//   - An object is wanted while a policy generates it for some trigger. Access is a RoleBinding or a Secret with the policy's contents.
//     Until Kyverno has been shown the older trigger, its objects may stay, but must not be generated and are not missed.
//   - A loss or a grant is a breach at once. An object stays missing, or access is prolonged, if that is still so after
//     both programs have been up for settling, with no other step. So access that the gate kept for a sharer can outlast
//     that sharer for as long as either program is down, and so can the absence of what we deleted and is wanted again.
//   - What is missing at rest must be reported, and what differs must be reported with one of the excuses in promise_contents_test.go.
//     An object that is deleted because no update can mend it is not lost, if it is generated again.
//   - No request of ours renders a random value again, or an object of a policy that is not synchronized.
//   - What a tenant deletes is not lost. A look-alike is not protected: its labels ask for it to be treated as a downstream.
//
// Beyond that, the promise does not hold in the cases of knownGaps. No other breach is excused.
const (
	promiseSweep = 10 * time.Second
	// settling allows for the two sweeps that find a change to a lookup, and for the Cleanup or the repair after them.
	settling = 4 * promiseSweep
)

type rule string

const (
	ownLost       rule = "a tenant's own object is lost"
	protectedLost rule = "a protected object is lost"
	wantedLost    rule = "a wanted object is deleted"
	wantedMissing rule = "a wanted object stays missing"
	granted       rule = "unwanted access is granted"
	prolonged     rule = "unwanted access is prolonged"
	rotated       rule = "an unwanted clone gets a newer password"

	drifted           rule = "a downstream stays different from its rendering, with no excuse"
	missingUnreported rule = "a wanted object is missing, and not reported"
	contentsGranted   rule = "a wanted object gets contents that grant unwanted access"
	contentsProlonged rule = "a wanted object keeps contents that grant unwanted access"
	randomChanged     rule = "we have a random value changed"
	renderedAgain     rule = "we have an object of an unsynchronized policy rendered again"
)

// moment is what one step did to the object of one name.
type moment struct {
	name                        objectName
	step                        step
	facts                       facts
	was, is, wasAlone, isAlone  objectState
	wasWanted, wanted, shown    bool
	wantBefore, want, wantShown want
	siblingStuck                bool
	reported                    reported
	cleanups                    []api.Cleanup
	past                        objectPast
}

// objectPast is what the steps so far did to the object of one name.
type objectPast struct {
	// saved was there, and wanted, when Kyverno alone had lost it or never had it.
	saved types.UID
	// last is the last object that had the name with us.
	last objectState
	// byPass is set if Kyverno alone got the one that it has from an hourly pass.
	byPass bool
	// unrecorded is set if the last one went while we were down, and no open or standing record had a refusal to delete it.
	unrecorded bool
}

func (m moment) isAccess() bool {
	return m.is.from == fromPolicy && (m.name.kind == kindBinding || m.name.kind == kindSecret)
}

func (m moment) breaks() rule {
	settled := m.step.pause >= settling && !m.facts.reaperDown && !m.facts.kyvernoDown
	lost := m.was.uid != "" && m.is.uid != m.was.uid && (m.step.action != deleteObject || m.step.object != m.name)
	access, hasAlone := m.isAccess(), m.isAlone.from == fromPolicy
	switch {
	// These two hold whatever Kyverno alone does.
	case lost && m.was.from == fromTenant:
		return ownLost
	case lost && m.was.from == fromPolicy && m.name.kind == kindClaim:
		return protectedLost
	case lost && m.was.from == fromPolicy && m.wasWanted && m.wanted && hasAlone && m.isAlone.uid == m.wasAlone.uid && !m.replaceable():
		return wantedLost
	case settled && m.shown && m.is.uid == "" && hasAlone:
		return wantedMissing
	case access && !m.shown && m.was.from != fromPolicy && !hasAlone:
		return granted
	case settled && access && !m.wanted && !hasAlone:
		return prolonged
	case settled && access && !m.wanted && m.is.password > m.isAlone.password:
		return rotated
	}
	return m.breaksContents(settled)
}

func (m moment) remembered() objectPast {
	past := m.past
	if m.wanted && m.is.from == fromPolicy && (m.isAlone.from != fromPolicy || (m.is.uid == m.was.uid && m.isAlone.uid != m.wasAlone.uid)) {
		past.saved = m.is.uid
	} else if m.step.action == deleteObject && m.is.from == fromPolicy && m.was.uid != "" && m.was.uid == past.saved {
		// Kyverno put it back from its cache, with the same labels.
		past.saved = m.is.uid
	}
	if m.is.uid != "" {
		past.last, past.unrecorded = m.is, false
	} else if m.was.uid != "" {
		past.unrecorded = m.facts.reaperDown && !slices.ContainsFunc(m.cleanups, func(c api.Cleanup) bool {
			return c.RefusedDeletion(m.was.uid) && (records.IsOwed(&c) || !c.Finished())
		})
	}
	if m.isAlone.from != m.wasAlone.from {
		past.byPass = m.step.action == passHourly
	}
	return past
}

func (m moment) names(ref api.ObjectRef) bool {
	return nameIn(ref) == m.name
}

// breach counts its step from 1. gap names the known gap that it falls in, if any.
type breach struct {
	moment
	number int
	rule   rule
	gap    string
}

func (b breach) String() string {
	return fmt.Sprintf("after step %d, %s: %s", b.number, b.rule, b.name)
}

// explain shows the object, and the Cleanups that name it.
func (b breach) explain() (text string) {
	text = fmt.Sprintf("     It is %+v, reported as %q. With Kyverno alone it is %+v. The triggers want %+v\n", b.is, b.reported.drifted[b.name], b.isAlone, b.want.byTrigger)
	for _, c := range b.cleanups {
		for _, e := range c.Status.Downstreams {
			if b.names(e.ObjectRef) {
				text += fmt.Sprintf("     Cleanup %s (%s, %s) has %s as %s, %s: %s\n", c.Name, c.Spec.Reason, c.Status.Phase, e.UID, e.Outcome, e.Reason, e.Message)
			}
		}
	}
	return text
}

// breaches returns them in the order of their steps.
func breaches(h history, ours, alone []snapshot, seen *tally) (all []breach) {
	f, past := h.first(), map[objectName]objectPast{}
	for i, s := range h.steps {
		wantedBefore := h.wanted(f)
		f = f.after(s)
		wanted, shown, names := h.wanted(f), h.wanted(f.shown()), maps.Clone(ours[i].objects)
		maps.Copy(names, ours[i+1].objects)
		maps.Copy(names, alone[i+1].objects)
		for name := range wanted {
			names[name] = objectState{}
		}
		for _, name := range slices.SortedFunc(maps.Keys(names), func(a, b objectName) int { return strings.Compare(a.String(), b.String()) }) {
			m := moment{
				name: name, step: s, facts: f, cleanups: ours[i+1].cleanups, past: past[name],
				was: ours[i].objects[name], is: ours[i+1].objects[name], wasAlone: alone[i].objects[name], isAlone: alone[i+1].objects[name],
				wasWanted: wantedBefore[name].wanted(), wanted: wanted[name].wanted(), shown: shown[name].wanted(),
				wantBefore: wantedBefore[name], want: wanted[name], wantShown: shown[name], reported: ours[i+1].reported, siblingStuck: stuck(name, ours[i+1].objects, wanted),
			}
			m.past = m.remembered()
			if broken := m.breaks(); broken != "" {
				all = append(all, breach{m, i + 1, broken, gapOf(m, broken)})
			}
			if past[name] = m.past; m.is.uid == m.was.uid && m.isAlone.uid == "" && m.wasAlone.uid != "" && len(m.want.byTrigger) < len(m.wantBefore.byTrigger) && m.wanted {
				seen.add("a shared object outlived its first trigger")
			}
		}
	}
	return all
}
