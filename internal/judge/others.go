package judge

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// addOthers gathers the facts about other triggers. They always come from the index: no read could find
// every trigger. For an object that stays anyway, only the triggers that name it matter.
func (j *Judge) addOthers(f *decide.Facts, mayGo bool) {
	o := f.Object
	if mayGo {
		// Asked first: an evaluation that ends after this is then among the sharers.
		f.UnknownSharers = append(f.UnknownSharers, j.Index.UnknownSharers(o.Key, cmp.Or(f.OrphanedAt, f.Now))...)
		current := j.Policies.Set().Named(o.Subject.Policy)
		for _, c := range f.Candidates {
			if !slices.ContainsFunc(current, func(p policies.Policy) bool { return policies.Ref(p.Policy) == c.Policy }) {
				f.UnknownSharers = append(f.UnknownSharers, decide.UnknownSharer{Why: fmt.Sprintf("policy %s has just changed", c.Policy)})
			}
		}
	}
	for _, e := range j.Index.WantedBy(o.Key) {
		f.Sharers = append(f.Sharers, j.sharer(e, o.Key))
	}
	if !mayGo {
		return
	}
	if e := j.Index.PossibleSharer(o, func(e *index.Entry) bool { return f.Ignores(j.sharer(e, o.Key)) }); e != nil {
		f.Sharers = append(f.Sharers, j.sharer(e, o.Key))
	}
	if p := j.Index.Broken(o.Key); p != nil {
		f.Sharers = append(f.Sharers, decide.Sharer{Policy: policies.Ref(p), Doubt: "does not compile"})
	}
}

// addMistyped is for an object that was shared, when nobody saw its last sharer leave. A trigger whose condition fails with
// "no such key" is in no index, and under a revision that is new since then it may be that sharer, behind a typo.
func (j *Judge) addMistyped(f *decide.Facts) {
	for _, p := range j.Index.MissingKeys(f.Object.Key) {
		if policies.Ref(p) != *f.OwedUnder {
			f.Sharers = append(f.Sharers, decide.Sharer{Policy: policies.Ref(p), Doubt: `a condition of it fails with "no such key", as after a typo`})
		}
	}
}

func (j *Judge) sharer(e *index.Entry, key cel.Key) decide.Sharer {
	trigger := e.Subject().Trigger
	c := decide.Sharer{
		Policy: policies.Ref(e.Policy), Trigger: trigger, Named: e.Names(key), Matched: e.Matched,
		Filtered: j.filtered(trigger, e.Trigger().GroupVersionKind().Version),
	}
	switch {
	case !slices.Contains(e.Wanted.Keys, key):
		c.Doubt = e.Wanted.Detail
	case e.Verdict.Result != cel.Match:
		c.Doubt = e.Verdict.String()
	}
	return c
}

// distinct leaves one name for an object that several API groups serve, such as
// an Event: the one that is wanted, else the one that is protected, else the built-in one.
func (j *Judge) distinct(objects []*downstream.Object) []*downstream.Object {
	if len(objects) < 2 {
		return objects
	}
	rank := func(o *downstream.Object) int {
		switch {
		case len(j.Index.WantedBy(o.Key)) > 0:
			return -2
		case j.Protects(o.GroupKind):
			return -1
		}
		return len(o.Group)
	}
	slices.SortFunc(objects, func(a, b *downstream.Object) int {
		if a.UID != b.UID {
			return cmp.Compare(a.UID, b.UID)
		}
		return cmp.Compare(rank(a), rank(b))
	})
	objects = slices.CompactFunc(objects, func(a, b *downstream.Object) bool { return a.UID == b.UID })
	slices.SortFunc(objects, func(a, b *downstream.Object) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return objects
}
