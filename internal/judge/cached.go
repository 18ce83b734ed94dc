package judge

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Cached rules from the indexes alone. It makes no call, and serves to tell which
// cases are worth a live read: nothing is deleted on its word.
func (j *Judge) Cached(c Case) []Ruling {
	return j.rule(c, j.distinct(j.Index.Downstreams(c.Subject)), cached{j})
}

// CachedFor is Cached for one object, which need not be in the inventory.
func (j *Judge) CachedFor(c Case, o *downstream.Object) Ruling {
	return j.rule(c, []*downstream.Object{o}, cached{j})[0]
}

type cached struct{ *Judge }

func (c cached) policies(o *downstream.Object) ([]policies.Policy, error) {
	named := slices.Clone(c.Policies.Set().Named(o.Subject.Policy))
	return slices.DeleteFunc(named, func(p policies.Policy) bool { return p.Namespace != "" && p.Namespace != o.Tenant() }), c.Policies.Err()
}

func (c cached) terminating(name string) (bool, error) {
	namespace := c.Index.Namespace(name)
	return namespace != nil && namespace.DeletionTimestamp != nil, nil
}

func (c cached) evaluate(p *cel.Policy, o *downstream.Object) decide.Candidate {
	if problem := c.unreadable(o.Subject.Trigger); problem != "" {
		return absent(decide.Unreadable, problem)
	}
	state, err := c.Index.Trigger(p, o.Subject.Trigger)
	switch {
	case errors.Is(err, index.ErrNotFollowed):
		// A live read finds it, and that the rules do not cover it.
		return decide.Candidate{Trigger: decide.Trigger{Presence: decide.Present}, Verdict: cel.Verdict{Result: cel.NoMatch, Detail: "the rules do not cover it"}}
	case err != nil:
		return absent(decide.ReadFailed, err.Error())
	case state == nil:
		return absent(decide.Gone, "")
	}
	candidate := decide.Candidate{
		Trigger: decide.Trigger{Ref: state.Ref, Presence: decide.Present, Terminating: state.Terminating, Cleanup: state.Cleanup},
		Verdict: cel.Verdict{Result: cel.NoMatch, Detail: "it fails a rule, a selector or a condition"},
	}
	if state.Entry != nil {
		candidate.Verdict, candidate.Wanted = state.Entry.Verdict, state.Entry.Wanted
	}
	return candidate
}

func absent(presence decide.Presence, problem string) decide.Candidate {
	return decide.Candidate{Trigger: decide.Trigger{Presence: presence, Problem: problem}}
}

// StillOrphan reports whether the indexes agree with a live read that has condemned an object.
func (j *Judge) StillOrphan(c Case, o *downstream.Object) bool {
	return slices.ContainsFunc(j.Cached(c), func(r Ruling) bool { return r.Object.UID == o.UID && r.Action == decide.Delete })
}

// State is the same for as long as a live read would only repeat itself.
type State [sha256.Size]byte

// State condenses all that the watches know about one subject's rulings, and the generation of their record.
func (j *Judge) State(generation int64, cached []Ruling) State {
	state := fmt.Append(nil, generation)
	for _, c := range cached {
		trigger := c.Object.Subject.Trigger
		_, version := j.Index.Revision(trigger)
		if namespace := j.Index.Namespace(trigger.Namespace); namespace != nil {
			version += " " + namespace.ResourceVersion
		}
		state = fmt.Appendln(state, version, c.Object.UID, c.Object.ResourceVersion, c.Action, c.Reason, c.Message)
		for _, p := range c.Policies {
			state = fmt.Appendln(state, p.UID, p.Generation, p.Cleanup, p.Delay, p.Overrides)
		}
	}
	return sha256.Sum256(state)
}
