package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/legacy"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
)

// hearsOfEdit is how long Kyverno's controllers get to see that the old policy has changed.
const hearsOfEdit = time.Second

// Predecessor is the ClusterPolicy or Policy of adopt --from. The JSON names are part of the public contract.
type Predecessor struct {
	Policy api.ObjectRef `json:"policy"`
	// Outcome is "planned", "changed", "unchanged", "gone" or "failed".
	Outcome string `json:"outcome"`
	Message string `json:"message"`
	// Advice says when to delete it. Commands are set once that is safe.
	Advice   []string `json:"advice,omitempty"`
	Commands []string `json:"commands,omitempty"`

	edit legacy.Release
	// otherRules generate nothing, and otherObjects are not wanted by the new policy.
	otherRules, otherObjects int
	// doubt says why the new policy may not do the old one's job, and prune is the command for otherObjects.
	doubt, prune string
}

// Planned reports whether Run would change it.
func (p *Predecessor) Planned() bool { return p.Outcome == planned }

// succeed adds to a plan that the old policy gives up its objects.
func (h handover) succeed(ctx context.Context, plan *Plan) error {
	// Under the same name, Kyverno takes objects over by itself, and the two policies then fight over them.
	edit := legacy.Release{Client: h.s.Reader.Dynamic, Policy: h.leaving, StopsSync: plan.Planned() > 0 || h.leaving.Name == h.policy.Name}
	from := &Predecessor{Policy: legacy.Object(h.leaving), edit: edit, prune: h.s.Advisor().Prune(h.leaving)}
	its := slices.DeleteFunc(h.s.Index.Legacy(), func(o *downstream.Object) bool { return *o.Legacy != h.leaving })
	for _, o := range its {
		if !slices.ContainsFunc(plan.Items, func(item *Item) bool { return item.Object.UID == o.UID }) && !h.s.Policies.Set().LooksAfter(o) && o.DeletedAt == nil {
			from.otherObjects++
			if why := h.mayWant(o); why != "" {
				from.doubt = fmt.Sprintf("it is not known whether policy %s wants %s: %s", h.policy.Key(), o.Ref(), why)
			}
		}
	}
	if from.doubt == "" && from.otherObjects > 0 && len(plan.Items) == 0 && !h.hasObjects() {
		from.doubt = fmt.Sprintf("policy %s wants none of its objects, and has none of its own. Check what that matches, and the names that it generates", h.policy.Key())
	}
	old, due, err := edit.Read(ctx)
	from.otherRules = old.OtherRules()
	switch {
	case apierrors.IsNotFound(err) && len(its) == 0 && len(plan.Items) > 0:
		return fmt.Errorf("there is no %s, and no object has its labels: check the name in --from", from.Policy)
	case apierrors.IsNotFound(err):
		from.Outcome, from.Message = "gone", "does not exist, so there is nothing to change or to delete"
	case err != nil:
		return fmt.Errorf("reading %s: %w", from.Policy, err)
	case !old.Generates():
		return fmt.Errorf("%s has no generate rule: check the name in --from", from.Policy)
	case !due:
		from.Outcome, from.Message = "unchanged", "already leaves its objects behind"
	default:
		if err := from.try(ctx, h.s.Kyverno().Version); err != nil {
			return err
		}
	}
	plan.From = from
	from.advise(plan)
	run := plan.Run
	plan.Run = func(ctx context.Context) error {
		err := run(ctx)
		if err == nil {
			from.readBack(ctx)
			from.advise(plan)
		}
		return err
	}
	return nil
}

// mayWant says why the policy may want an object that it is not known to want, or returns "".
func (h handover) mayWant(o *downstream.Object) string {
	r := h.s.Judge.CachedFor(judge.Case{By: decide.Prune}, o)
	for _, sharer := range r.Sharers {
		if sharer.Policy.String() == h.policy.Key() && !r.Ignores(sharer) {
			return sharer.Doubt
		}
	}
	return ""
}

func (h handover) hasObjects() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(h.s.Index.Holdings(h.policy.Policy))), func(n int) bool { return n > 0 })
}

// try finds by a dry run whether the policy can be changed.
func (p *Predecessor) try(ctx context.Context, kyverno *version.Version) error {
	switch err := p.edit.Apply(ctx, true); {
	case err == nil:
		p.Outcome, p.Message = planned, "will get "+p.edit.Fields()+" in each generate rule, so that it leaves its objects behind"
	case reap.Refused(err) && kyverno != nil && kyverno.AtLeast(version.MajorMinor(1, 20)):
		p.Outcome, p.Message = "unchanged", "needs no change: Kyverno 1.20 no longer runs it, so it deletes nothing"
	default:
		return fmt.Errorf("%s cannot be changed, so nothing was adopted: %s. If Kyverno is 1.20 or later, pass --kyverno-version", p.Policy, firstLine(err))
	}
	return nil
}

// release must succeed before an object is touched. p may be nil.
func (p *Predecessor) release(ctx context.Context) error {
	if p == nil || !p.Planned() {
		return nil
	}
	if err := p.edit.Apply(ctx, false); err != nil {
		p.Outcome, p.Message, p.Advice = failed, "could not be changed", []string{"Do not delete it: it would take its objects along."}
		return fmt.Errorf("%s could not be changed, so nothing was adopted: %w", p.Policy, err)
	}
	p.Outcome, p.Message = "changed", "now leaves its objects behind: each generate rule has "+p.edit.Fields()
	kube.Sleep(ctx, hearsOfEdit)
	return ctx.Err()
}

func (p *Predecessor) readBack(ctx context.Context) {
	if p.Outcome != "changed" {
		return
	}
	switch _, due, err := p.edit.Read(ctx); {
	case err != nil && !apierrors.IsNotFound(err):
		p.Outcome, p.Message = failed, "was changed, but could not be read back, so run this again: "+err.Error()
	case due:
		p.Outcome, p.Message = failed, "was changed, and something changed it back, such as Argo CD or Flux. In Git, give each generate rule "+p.edit.Fields()+", and run this again"
	}
}

func (p *Predecessor) advise(plan *Plan) {
	p.Advice, p.Commands = nil, nil
	switch {
	case p.Outcome == failed:
		p.Advice = []string{"Do not delete it yet: it may take its objects along."}
		return
	case p.doubt != "" && p.Outcome == "gone":
		p.Advice = []string{"Do not prune what it left: " + p.doubt + "."}
		return
	case p.doubt != "":
		p.Advice = []string{"Do not delete it yet: " + p.doubt + "."}
		return
	case p.Outcome == "gone":
	case plan.Acts():
		p.Advice = []string{"Do not delete it before this has run."}
	case plan.Remaining() > 0:
		p.Advice = []string{"Before you delete it, see to the objects that were skipped or failed, and run this again."}
		return
	case p.otherRules == 0:
		p.Advice, p.Commands = []string{"You can delete it now."}, []string{legacy.DeleteCommand(p.edit.Policy)}
	}
	if p.otherRules > 0 {
		p.Advice = append(p.Advice, fmt.Sprintf("It also has %s. Delete it only once another policy does that job.", display.Count(p.otherRules, "rule that generates nothing", "rules that generate nothing")))
	}
	if p.otherObjects > 0 {
		p.Advice = append(p.Advice, fmt.Sprintf("It leaves %s that this policy does not want, and that nothing cleans up. Once it is deleted, prune removes what no other policy wants.",
			display.Count(p.otherObjects, "object", "objects")))
		if !plan.Acts() {
			p.Commands = append(p.Commands, p.prune)
		}
	}
}

func (p *Predecessor) write(page *display.Page) {
	page.Gap()
	page.Linef("%s %s.", p.Policy, p.Message)
	for _, advice := range p.Advice {
		page.Linef("%s", advice)
	}
	for _, command := range p.Commands {
		page.Linef("  %s", command)
	}
}
