package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/input"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/takeover"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
)

// Drafts makes policies from files look stored. A namespaced one without a namespace gets the given one.
func Drafts(read []input.Policy, namespace string) ([]*unstructured.Unstructured, error) {
	var drafts []*unstructured.Unstructured
	files := map[string]string{}
	for _, p := range read {
		draft := p.Object
		if draft.GetKind() == cel.NamespacedKind {
			draft.SetNamespace(cmp.Or(draft.GetNamespace(), namespace))
		} else {
			draft.SetNamespace("")
		}
		compiled := p.Compile()
		if compiled.Err != nil {
			return nil, fmt.Errorf("%s: policy %s: %w", p.File, compiled.Key(), compiled.Err)
		}
		if other, twice := files[compiled.Key()]; twice {
			return nil, fmt.Errorf("%s: policy %s is also in %s: pass one of them", p.File, compiled.Key(), other)
		}
		files[compiled.Key()] = p.File
		// A file from `kubectl get` has the stored revision's identity, which would pass for that revision.
		draft.SetUID(uuid.NewUUID())
		draft.SetGeneration(1)
		draft.SetCreationTimestamp(metav1.Now())
		drafts = append(drafts, draft)
	}
	return drafts, nil
}

// Preview is Run with options.Drafts, less what is so without them. from may name a ClusterPolicy or Policy that they replace.
func Preview(ctx context.Context, config *rest.Config, options snapshot.Options, namespace, from string) (*Report, error) {
	// The drafts go first, so that an orphan which arises between the two is not blamed on them.
	drafted, err := snapshot.Take(ctx, config, options)
	if err != nil {
		return nil, err
	}
	defer drafted.Close()
	after, err := of(ctx, drafted, namespace)
	if err != nil {
		return nil, err
	}
	after.Drafts = takeover.Names(options.Drafts)
	scope := takeover.Scope{From: from, Namespace: namespace}
	if after.Plan, err = takeover.Of(ctx, drafted, after.drafted(drafted), after.Gaps, scope); err != nil {
		return nil, err
	}
	options.Drafts, options.OnlyDrafts = nil, false
	stored, err := snapshot.Take(ctx, config, options)
	if err != nil {
		return nil, err
	}
	defer stored.Close()
	before, err := of(ctx, stored, namespace)
	if err != nil {
		return nil, err
	}
	after.subtract(before)
	after.subtractDrift(before, drafted, stored)
	after.comparePolicies(before)
	after.blameOnlyDrafts(ctx, drafted, stored)
	after.addPlan(ctx, before, drafted, stored)
	after.addRemedies(drafted.Advisor())
	after.noteClusterPolicies(ctx, drafted)
	after.noteUnchecked()
	if len(after.Orphans) > 0 {
		after.Notes = append(after.Notes, "Kyverno itself may delete these when the policy is applied. From Kyverno 1.19 the gate stops that for those that "+
			"cleanup=confirm or off, --hold-kinds or a delay covers. The budget and gpol-reaper's other holds do not stop it.")
	}
	if slices.ContainsFunc(after.Orphans, func(f report.Finding) bool { return f.Reason == api.PossiblyRenamed }) {
		after.Notes = append(after.Notes, "A PossiblyRenamed hold ends as soon as Kyverno has generated the missing object.")
	}
	return after, ctx.Err()
}

func byObject(findings []report.Finding) map[cel.Key]report.Finding {
	all := map[cel.Key]report.Finding{}
	for _, f := range findings {
		all[downstream.KeyOf(f.Downstream)] = f
	}
	return all
}

func (r *Report) subtract(before *Report) {
	severity := func(f report.Finding) int {
		return slices.Index([]decide.Action{decide.Keep, decide.Hold, decide.Delete}, decide.Action(f.Action))
	}
	for _, lists := range [][2]*[]report.Finding{{&r.Missing, &before.Missing}, {&r.Unadopted, &before.Unadopted}, {&r.Leftovers, &before.Leftovers}} {
		already := byObject(*lists[1])
		*lists[0] = slices.DeleteFunc(*lists[0], func(f report.Finding) bool {
			was, found := already[downstream.KeyOf(f.Downstream)]
			// One that was only reported, and would now be generated, is news.
			return found && (f.Action != report.Generate || was.Action == report.Generate)
		})
	}
	failing := map[[2]string]bool{}
	for _, f := range before.Unevaluated {
		failing[[2]string{f.Policy.String(), f.Trigger.String()}] = true
	}
	r.Unevaluated = slices.DeleteFunc(r.Unevaluated, func(f report.Finding) bool { return failing[[2]string{f.Policy.String(), f.Trigger.String()}] })
	orphans, undecided := byObject(before.Orphans), byObject(before.Undecided)
	r.Orphans = slices.DeleteFunc(r.Orphans, func(f report.Finding) bool {
		was, already := orphans[downstream.KeyOf(f.Downstream)]
		if already && severity(f) > severity(was) {
			r.Escalated = append(r.Escalated, f)
		}
		return already
	})
	r.Undecided = slices.DeleteFunc(r.Undecided, func(f report.Finding) bool {
		_, already := undecided[downstream.KeyOf(f.Downstream)]
		// A read that failed both times still hides what the drafts would do.
		return already && !decide.Decision{Reason: f.Reason}.Transient()
	})
}

// comparePolicies notes the policies that the drafts delete, and those whose cleanup they end.
func (r *Report) comparePolicies(before *Report) {
	for _, key := range slices.Sorted(maps.Keys(before.outlooks)) {
		switch now, stays := r.outlooks[key]; {
		case !stays:
			r.Deleted = append(r.Deleted, key)
			r.Notes = append(r.Notes, fmt.Sprintf("Policy %s is not among the files. When it is deleted, what Kyverno does not remove with it is left behind, as listed.", key))
		case now.Cleaning == report.Never && before.outlooks[key].Cleaning != report.Never:
			r.CleanupEnds = append(r.CleanupEnds, key)
			r.Notes = append(r.Notes, fmt.Sprintf("This ends cleanup under policy %s. %s", key, now.Why[0]))
		}
	}
}
