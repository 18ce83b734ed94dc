package judge

import (
	"slices"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Cached rules from the indexes alone. It makes no call, and serves to tell which
// cases are worth a live read: nothing is deleted on its word.
func (j *Judge) Cached(c Case) []Ruling {
	objects := j.Index.Downstreams(c.Subject)
	if len(objects) == 0 {
		return nil
	}
	return j.rule(c, j.distinct(objects), cached{j})
}

type cached struct{ *Judge }

func (c cached) candidates(name, tenant string) ([]policies.Policy, error) {
	return slices.DeleteFunc(slices.Clone(c.Index.Policies.Set().Named(name)), func(p policies.Policy) bool {
		return p.Namespace != "" && p.Namespace != tenant
	}), c.Index.Policies.Err()
}

func (c cached) terminating(name string) (bool, error) {
	namespace := c.Index.Namespace(name)
	return namespace != nil && namespace.DeletionTimestamp != nil, nil
}

func (c cached) view(p *cel.Policy, o *downstream.Object) view {
	if problem := c.unreadable(o.Subject.Trigger); problem != "" {
		return view{trigger: decide.Trigger{Presence: decide.Unreadable, Problem: problem}}
	}
	state, err := c.Index.Trigger(p, o.Subject.Trigger)
	switch {
	case err != nil:
		return view{trigger: decide.Trigger{Presence: decide.ReadFailed, Problem: err.Error()}}
	case state == nil:
		return view{trigger: decide.Trigger{Presence: decide.Gone}}
	}
	v := view{
		trigger: decide.Trigger{Presence: decide.Present, Terminating: state.Terminating, Cleanup: state.Cleanup},
		ref:     state.Ref, verdict: cel.Verdict{Result: cel.NoMatch, Detail: "it fails a rule, a selector or a condition"},
	}
	if state.Entry != nil {
		v.verdict, v.wanted = state.Entry.Verdict, state.Entry.Wanted
	}
	return v
}
