package judge

import (
	"context"
	"slices"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// Recheck wraps the live read that a deletion follows; goes picks the rulings that lead to one. No watch shows what
// other triggers look up, so those that may have come to want such an object are evaluated again. That takes
// time, so rule then runs once more. The object is not ready to go if ctx ends before they are done.
func (j *Judge) Recheck(ctx context.Context, goes func(Ruling) bool, rule func() []Ruling) []Ruling {
	rulings := rule()
	var orphans []index.Orphan
	for _, r := range rulings {
		if goes(r) {
			orphans = append(orphans, index.Orphan{Key: r.Object.Key, Ignores: func(p *cel.Policy, ref v1alpha1.ObjectRef) bool {
				trigger := downstream.KeyOf(ref)
				return r.Ignores(decide.Sharer{Policy: policies.Ref(p), Trigger: trigger, Filtered: j.filtered(trigger, ref.GroupVersionKind().Version)})
			}})
		}
	}
	if len(orphans) == 0 {
		return rulings
	}
	waited, unknown := j.Index.Recheck(ctx, orphans)
	if !waited {
		return rulings
	}
	if !slices.ContainsFunc(unknown, func(sharer decide.UnknownSharer) bool { return !sharer.Lasting }) {
		rulings = rule()
	}
	for i := range rulings {
		r := &rulings[i]
		if !goes(*r) {
			continue
		}
		r.UnknownSharers = append(r.UnknownSharers, unknown...)
		if !slices.ContainsFunc(orphans, func(o index.Orphan) bool { return o.Key == r.Object.Key }) {
			r.UnknownSharers = append(r.UnknownSharers, decide.UnknownSharer{Why: "it became an orphan only after their lookups were made again"})
		}
		r.Decision = decide.Decide(r.Facts)
	}
	return rulings
}

// BindsKyverno reports whether the gate would hold the object too, whichever hold the ruling names first.
func (r Ruling) BindsKyverno() bool {
	r.By = decide.Kyverno
	return decide.BindsKyverno(decide.Decide(r.Facts).Reason)
}

// Deletes reports whether the object is ours to delete, and nobody has begun to.
func (r Ruling) Deletes() bool { return r.Action == decide.Delete && r.Object.DeletedAt == nil }
