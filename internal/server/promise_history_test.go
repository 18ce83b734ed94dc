package server

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// This file makes the random histories. A history is plain data, so both plays get the same one.

// action says what a step does. The step's trigger, object, policy and value take the places of the words in capitals.
type action string

const (
	setLabel         action = "label TRIGGER POLICY=VALUE"
	setOwner         action = "label TRIGGER owner=VALUE"
	setRole          action = "label TRIGGER role=VALUE"
	touchTrigger     action = "update TRIGGER, and nothing that a policy reads"
	deleteTrigger    action = "delete TRIGGER"
	annotateTrigger  action = "a tenant annotates TRIGGER cleanup=VALUE"
	annotateObject   action = "a tenant annotates OBJECT cleanup=VALUE"
	editObject       action = "a tenant edits OBJECT"
	deleteObject     action = "a tenant deletes OBJECT"
	createOwn        action = "a tenant creates its own OBJECT"
	plantLookAlike   action = "a tenant creates OBJECT with the labels of POLICY and TRIGGER, as VALUE"
	flashLookAlike   action = "a tenant creates and deletes OBJECT with the labels of POLICY and TRIGGER, as VALUE"
	flipLookup       action = "what the policies look up changes"
	setLookedUpOwner action = "the owner that the policies look up becomes VALUE"
	rotateSource     action = "the clones' source is rotated"
	passHourly       action = "Kyverno's hourly pass comes"
	toggleReaper     action = "gpol-reaper stops, or starts again"
	toggleKyverno    action = "Kyverno's background controller stops, or starts again"
)

var actionWeights = map[action]int{
	setLabel: 7, touchTrigger: 4, deleteTrigger: 1, annotateTrigger: 2, annotateObject: 2, deleteObject: 2, createOwn: 3, plantLookAlike: 1, flashLookAlike: 1,
	flipLookup: 3, rotateSource: 1, passHourly: 3, toggleReaper: 2, toggleKyverno: 1,
	setOwner: 3, setRole: 4, setLookedUpOwner: 2, editObject: 2,
}

// olderTrigger matches every policy, but is older than they are. So Kyverno generates nothing for it until it is updated.
const olderTrigger = "b/old"

type step struct {
	action                 action
	trigger, policy, value string
	object                 objectName
	// undoes is how many of its updates Kyverno undoes until the next step.
	undoes int32
	// pause is the time until the next step.
	pause time.Duration
}

func (s step) String() string {
	return strings.NewReplacer("TRIGGER", s.trigger, "OBJECT", s.object.String(), "POLICY", s.policy, "VALUE", s.value).Replace(string(s.action))
}

type history struct {
	policies []modelPolicy
	steps    []step
}

// facts are what the steps alone decide. They are the same with us and without.
type facts struct {
	// labels are those of the triggers that exist.
	labels map[string]map[string]string
	lookedUp
	rotations int
	// planted are the policies of which a tenant has made a look-alike, and annotated is set once a tenant has asked to keep anything.
	planted                                          map[string]bool
	annotated, reaperDown, kyvernoDown, olderWritten bool
}

// first has two triggers that share a namespace, and one that is older than the policies. All of them match.
func (h history) first() facts {
	on := map[string]string{}
	for _, p := range h.policies {
		on[p.name] = "on"
	}
	return facts{labels: map[string]map[string]string{"a/x": on, "a/y": on, olderTrigger: on}, planted: map[string]bool{}}.after(step{action: rotateSource})
}

func (f facts) after(s step) facts {
	f.labels = maps.Clone(f.labels)
	switch s.action {
	case setLabel, setOwner, setRole:
		set, key := map[string]string{}, map[action]string{setLabel: s.policy, setOwner: ownerLabel, setRole: roleLabel}[s.action]
		maps.Copy(set, f.labels[s.trigger])
		if set[key] = s.value; s.value == "" {
			delete(set, key)
		}
		f.labels[s.trigger] = set
	case setLookedUpOwner:
		f.owner = s.value
	case rotateSource:
		f.rotations++
		f.password = fmt.Sprintf("%04d", f.rotations)
	case annotateTrigger, annotateObject:
		f.annotated = true
	case plantLookAlike, flashLookAlike:
		f.planted = maps.Clone(f.planted)
		f.planted[s.policy] = true
	case deleteTrigger:
		delete(f.labels, s.trigger)
	case flipLookup:
		f.switchedOff = !f.switchedOff
	case toggleReaper:
		f.reaperDown = !f.reaperDown
	case toggleKyverno:
		f.kyvernoDown = !f.kyvernoDown
	}
	f.olderWritten = f.olderWritten || (s.trigger == olderTrigger && slices.Contains([]action{setLabel, setOwner, setRole, touchTrigger, annotateTrigger}, s.action))
	return f
}

// shown leaves out the older trigger until Kyverno has been shown it.
func (f facts) shown() facts {
	if f.labels = maps.Clone(f.labels); !f.olderWritten {
		delete(f.labels, olderTrigger)
	}
	return f
}

func (h history) wanted(f facts) map[objectName]want {
	wanted := map[objectName]want{}
	for trigger, set := range f.labels {
		for _, p := range h.policies {
			outputs, _ := p.evaluate(trigger, set, f.lookedUp)
			for _, o := range outputs {
				name := o.of(trigger)
				if !wanted[name].wanted() {
					wanted[name] = want{p, o, map[string]contents{}}
				}
				wanted[name].byTrigger[trigger] = o.renders(set, f.lookedUp)
			}
		}
	}
	return wanted
}

const historyLength = 40

func pickOne[T any](random *rand.Rand, among ...T) T { return among[random.IntN(len(among))] }

// randomHistory keeps to two policies, and mostly to one trigger, so that its steps meet at the same objects.
func randomHistory(seed uint64) history {
	random, count := rand.New(rand.NewPCG(seed, 0)), uint64(len(modelPolicies))
	h := history{policies: []modelPolicy{modelPolicies[seed%count], modelPolicies[(seed+1+random.Uint64N(count-1))%count]}}
	var actions []action
	for _, a := range slices.Sorted(maps.Keys(actionWeights)) {
		actions = append(actions, slices.Repeat([]action{a}, actionWeights[a])...)
	}
	var revoked []objectName
	for f := h.first(); len(h.steps) < historyLength; {
		p := pickOne(random, h.policies[0], h.policies[0], h.policies[1])
		s := step{
			action: pickOne(random, actions...), policy: p.name, trigger: pickOne(random, "a/x", "a/x", "a/x", "a/y", "a/y", "b/x"),
			pause: pickOne(random, settling, settling, settling, 3*time.Second, 100*time.Millisecond), undoes: pickOne[int32](random, 0, 1, 2),
		}
		// Outages are short, since less can be checked during one.
		if f.reaperDown && random.IntN(4) == 0 {
			s.action = toggleReaper
		} else if f.kyvernoDown && random.IntN(3) == 0 {
			s.action = toggleKyverno
		}
		switch s.action {
		case setLabel:
			if s.value = "on"; f.labels[s.trigger][p.name] == "on" {
				s.value = pickOne(random, "off", "")
			}
		case setOwner, setLookedUpOwner:
			s.value = pickOne(random, firstOwner, "bob", "eve")
		case setRole:
			s.value = pickOne(random, firstRole, "edit", "view")
		case annotateTrigger, annotateObject:
			s.value = pickOne(random, "off", "off", "confirm", "Off")
		case plantLookAlike, flashLookAlike:
			s.trigger, s.value = pickOne(random, s.trigger, olderTrigger), pickOne(random, "background-controller", "background-controller", "kubectl-create")
		case touchTrigger, deleteObject:
			if random.IntN(10) == 0 {
				s.trigger = olderTrigger
			}
		}
		if s.object = pickOne(random, p.outputs...).of(s.trigger); s.action == createOwn && len(revoked) > 0 {
			s.object = pickOne(random, revoked...)
		}
		before := h.wanted(f)
		f, h.steps = f.after(s), append(h.steps, s)
		now := h.wanted(f)
		revoked = slices.DeleteFunc(slices.AppendSeq(revoked, maps.Keys(before)), func(name objectName) bool { return now[name].wanted() })
		slices.SortFunc(revoked, func(a, b objectName) int { return strings.Compare(a.String(), b.String()) })
	}
	return h
}

func (h history) String() string {
	text, f := fmt.Sprintf("     a/x, a/y and the older %s match the policies %v\n", olderTrigger, h.policies), h.first()
	for i, s := range h.steps {
		f = f.after(s)
		text += fmt.Sprintf("%3d. %s; %s pass", i+1, s, s.pause)
		for _, state := range []struct {
			holds bool
			text  string
		}{{f.switchedOff, "lookup false"}, {f.reaperDown, "gpol-reaper down"}, {f.kyvernoDown, "Kyverno down"}, {s.undoes > 0, fmt.Sprint("undoes ", s.undoes)}} {
			if state.holds {
				text += " [" + state.text + "]"
			}
		}
		text += "\n"
	}
	return text
}
