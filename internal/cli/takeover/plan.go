// Package takeover says what will become of each object when policies that are not applied yet
// take the place of ClusterPolicies, or of deleted GeneratingPolicies. It only reads.
package takeover

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/legacy"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

// atOnce bounds the triggers whose objects are in memory whole.
const atOnce = 8

// Plan has each object in one of its lists. The JSON names are part of the public contract.
type Plan struct {
	// From are the ClusterPolicies and Policies that are replaced.
	From []string `json:"from"`
	// Unchanged, Changed and Uncompared will be adopted.
	Unchanged  []report.Finding `json:"unchanged"`
	Changed    []report.Finding `json:"changed"`
	Uncompared []report.Finding `json:"uncompared"`
	// Generated are wanted, and do not exist.
	Generated []report.Finding `json:"generated"`
	// Unwanted are the objects of From that no GeneratingPolicy is known to want.
	Unwanted []report.Finding `json:"unwanted"`
	// Warnings say what will not work.
	Warnings []string `json:"warnings,omitempty"`
	// Commands hand the objects over, once the policies are applied. A plan for one namespace has none.
	Commands []string `json:"commands"`

	// Differences has those that will be adopted.
	Differences map[cel.Key]Difference `json:"-"`
	listed      map[cel.Key]bool
}

// Scope narrows a plan. Either field may be empty.
type Scope struct {
	// From is replaced even if the policies want none of its objects.
	From, Namespace string
}

// Names spells policies as --policy takes them.
func Names(drafts []*unstructured.Unstructured) (names []string) {
	for _, draft := range drafts {
		names = append(names, api.PolicyRef{Namespace: draft.GetNamespace(), Name: draft.GetName()}.String())
	}
	return names
}

// Has reports whether the plan lists a finding's object. p may be nil.
func (p *Plan) Has(f report.Finding) bool {
	return p != nil && p.listed[downstream.KeyOf(f.Downstream)]
}

type planner struct {
	*Plan
	Comparer
	Scope
	drafts []policies.Policy
	// heirs has, for each policy that is replaced, the drafts that take over from it.
	heirs map[api.PolicyRef][]string
}

// Of returns nil if the drafts take over from no policy. found are the gaps of the snapshot, which has the drafts.
func Of(ctx context.Context, s *snapshot.Snapshot, drafts []policies.Policy, found report.Gaps, scope Scope) (*Plan, error) {
	none := func() []report.Finding { return []report.Finding{} }
	p := planner{
		Plan: &Plan{
			From: []string{}, Unchanged: none(), Changed: none(), Uncompared: none(), Unwanted: none(),
			Differences: map[cel.Key]Difference{}, listed: map[cel.Key]bool{},
		},
		Comparer: NewComparer(ctx, s), Scope: scope, drafts: drafts, heirs: map[api.PolicyRef][]string{},
	}
	found = found.Without(func(f report.Finding) bool { return !p.covers(f) || p.draft(f.Policy).Policy == nil })
	// An object that no policy generated is adopted only if it is named.
	adopted := slices.DeleteFunc(found.Unadopted, func(f report.Finding) bool { return f.Reason == api.Unlabelled })
	if err := p.findPredecessors(ctx, adopted); err != nil || len(adopted)+len(p.heirs) == 0 {
		return nil, err
	}
	p.Generated = found.Missing
	p.compare(ctx, adopted)
	p.warnOfNamesakes(adopted)
	p.warnOfLosses()
	p.findUnwanted()
	p.addCommands(adopted)
	for _, f := range slices.Concat(adopted, p.Generated, p.Unwanted) {
		p.listed[downstream.KeyOf(f.Downstream)] = true
	}
	return p.Plan, ctx.Err()
}

func (p planner) covers(f report.Finding) bool { return p.Namespace == "" || f.In(p.Namespace) }

// draft returns the zero Policy for one that is no draft.
func (p planner) draft(ref api.PolicyRef) policies.Policy {
	if i := slices.IndexFunc(p.drafts, func(d policies.Policy) bool { return d.Key() == ref.String() }); i >= 0 {
		return p.drafts[i]
	}
	return policies.Policy{}
}

// findPredecessors takes the policy of --from, those whose objects the drafts want, and those that have a draft's name.
func (p planner) findPredecessors(ctx context.Context, adopted []report.Finding) error {
	add := func(old api.PolicyRef, heir string) {
		if !slices.Contains(p.heirs[old], heir) {
			p.heirs[old] = append(p.heirs[old], heir)
		}
	}
	for _, f := range adopted {
		// Labels that a tenant wrote must not get another policy into a command that deletes it.
		if o := p.s.Index.Labelled(downstream.KeyOf(f.Downstream)); o != nil && o.Legacy != nil && !o.LegacyCopied {
			add(*o.Legacy, f.Policy.String())
		}
	}
	hasObjects := map[api.PolicyRef]bool{}
	for _, o := range p.s.Index.Legacy() {
		hasObjects[*o.Legacy] = hasObjects[*o.Legacy] || (!o.LegacyCopied && !p.s.Policies.Set().LooksAfter(o))
	}
	for _, d := range p.drafts {
		if namesake := api.ParsePolicyRef(d.Key()); hasObjects[namesake] {
			add(namesake, d.Key())
		}
	}
	if named := api.ParsePolicyRef(p.Scope.From); named.Name != "" && p.heirs[named] == nil {
		if exists, err := p.s.Finder().LegacyExists(ctx, named); err == nil && !exists && !hasObjects[named] {
			return fmt.Errorf("there is no %s, and no object has its labels: check the name in --from", legacy.Object(named))
		}
		for _, d := range p.drafts {
			add(named, d.Key())
		}
	}
	for old := range p.heirs {
		p.Plan.From = append(p.Plan.From, old.String())
	}
	slices.Sort(p.Plan.From)
	return nil
}

// Differences compares unadopted objects with what their findings' policies render.
func (c Comparer) Differences(ctx context.Context, unadopted []report.Finding) map[cel.Key]Difference {
	type rendering struct {
		policy  api.PolicyRef
		trigger api.ObjectRef
	}
	objects := map[rendering][]cel.Key{}
	for _, f := range unadopted {
		r := rendering{f.Policy, f.Trigger}
		objects[r] = append(objects[r], downstream.KeyOf(f.Downstream))
	}
	var (
		all     = map[cel.Key]Difference{}
		mu      sync.Mutex
		running errgroup.Group
	)
	running.SetLimit(atOnce)
	for r, keys := range objects {
		running.Go(func() error {
			found := c.Compare(ctx, r.policy, r.trigger, keys)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(all, found)
			return nil
		})
	}
	_ = running.Wait()
	return all
}

func (p planner) compare(ctx context.Context, adopted []report.Finding) {
	p.Plan.Differences = p.Comparer.Differences(ctx, adopted)
	for _, f := range adopted {
		switch d := p.Plan.Differences[downstream.KeyOf(f.Downstream)]; {
		case d.Summary != "":
			f.Fields, f.Message = d.Fields, d.Summary+p.whatFollows(p.draft(f.Policy), d)
			p.Changed = append(p.Changed, f)
		case d.Doubt != "":
			f.Message = d.Doubt
			p.Uncompared = append(p.Uncompared, f)
		default:
			f.Message = "it is what the policy renders"
			p.Unchanged = append(p.Unchanged, f)
		}
	}
}

// whatFollows is empty if adopt has Kyverno update the object.
func (p planner) whatFollows(policy policies.Policy, d Difference) string {
	switch {
	case !policy.Synchronized:
		return ". The policy is not synchronized, so adopt leaves that as it is; Kyverno 1.19 may change it when the trigger is updated"
	case d.Drift != nil && d.Drift.Immutable:
		return ". No update can change that, so a repair of drift will delete it and have it generated"
	case d.Random:
		return ". Kyverno makes a new one when it next updates the object, which is within the hour"
	}
	return ""
}

// warnOfNamesakes: under the old name, Kyverno caches an object with its old labels, and only its own update gets rid of those.
func (p planner) warnOfNamesakes(adopted []report.Finding) {
	warned := map[api.PolicyRef]bool{}
	for _, f := range adopted {
		key := downstream.KeyOf(f.Downstream)
		o, d := p.s.Index.Labelled(key), p.Plan.Differences[key].Drift
		stuck := key.GroupKind == schema.GroupKind{Kind: "PersistentVolumeClaim"} || (d != nil && d.Immutable)
		if stuck && o != nil && o.Legacy != nil && o.Legacy.Name == f.Policy.Name && p.draft(f.Policy).Synchronized && !warned[f.Policy] {
			warned[f.Policy] = true
			p.Warnings = append(p.Warnings, fmt.Sprintf("give policy %s a new name before you apply it. Kyverno may be unable to update %s, and under the old name it then reverts the adoption.", f.Policy, f.Downstream))
		}
	}
}

// warnOfLosses names what a migration takes away, and what no diff shows.
func (p planner) warnOfLosses() {
	if i := slices.IndexFunc(p.Changed, func(f report.Finding) bool { return p.Plan.Differences[downstream.KeyOf(f.Downstream)].Random }); i >= 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("policy %s will replace a value such as a password, in %s for one. Save it first, or have the policy read it from a Secret.", p.Changed[i].Policy, p.Changed[i].Downstream))
	}
	for _, name := range p.Plan.From {
		if old := api.ParsePolicyRef(name); p.legacy[old].OtherRules() > 0 {
			p.Warnings = append(p.Warnings, fmt.Sprintf("%s also has rules that generate nothing. Move those to another policy before you delete it.", legacy.Object(old)))
		}
	}
}

func (p planner) findUnwanted() {
	for _, o := range p.s.Index.Legacy() {
		if p.heirs[*o.Legacy] == nil || p.s.Policies.Set().LooksAfter(o) || o.DeletedAt != nil {
			continue
		}
		// This is the ruling that prune will get, once the old policy is gone.
		r := p.s.Judge.CachedFor(judge.Case{By: decide.Prune}, o)
		f := r.Finding()
		if _, adopted := p.Plan.Differences[o.Key]; adopted || r.Proof == decide.NoOrphan || !p.covers(f) {
			continue
		}
		f.Policy, f.Action = *o.Legacy, report.None
		if r.Action == decide.Delete {
			f.Action, f.Message = report.Prune, "no GeneratingPolicy wants it"
		}
		if p.exists(*o.Legacy) {
			f.Reason = api.ClusterPolicyExists
		}
		p.Unwanted = append(p.Unwanted, f)
	}
	report.Sort(p.Unwanted)
}

// exists is true if that is not known.
func (p planner) exists(old api.PolicyRef) bool {
	_, exists := p.legacy[old]
	return exists || p.legacy == nil
}

// addCommands leaves out the old policy's deletion. If adopt had stopped early, that would take the objects along.
func (p planner) addCommands(adopted []report.Finding) {
	if p.Commands = []string{}; p.Namespace != "" {
		// They would act on objects that the plan does not show.
		return
	}
	adopting := map[string]bool{}
	adopt := func(heir string, flags ...string) {
		if settings := p.s.Kyverno(); settings.LabelProtection == kyverno.On {
			flags = append(flags, "--as="+settings.BackgroundUser)
		}
		p.Commands, adopting[heir] = append(p.Commands, remedies.Shell(append([]string{"gpol-reaper", "adopt", "--policy", heir}, flags...)...)), true
	}
	for _, name := range p.Plan.From {
		for _, heir := range p.heirs[api.ParsePolicyRef(name)] {
			adopt(heir, "--from", name)
		}
	}
	for _, f := range adopted {
		if heir := f.Policy.String(); !adopting[heir] {
			adopt(heir)
		}
	}
}
