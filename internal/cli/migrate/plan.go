// Package migrate has the one-time acts of a person: backfill, adopt, prune and repair. They run with
// that person's rights, and need no server.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

const (
	// atOnce bounds the triggers in hand, and so the size of a batch.
	atOnce = 64
	// requestTimeout is a sixth of what Kyverno has to generate.
	requestTimeout = 20 * time.Second
)

// Item is one object of a Plan.
type Item struct {
	Object  api.ObjectRef `json:"object"`
	Trigger api.ObjectRef `json:"trigger,omitzero"`
	// Outcome is "planned", "skipped" or "failed", or else what was done.
	Outcome string `json:"outcome"`
	Message string `json:"message,omitempty"`
	// Fields are the paths in which a drifted object differs.
	Fields []string `json:"fields,omitempty"`
	// Steps are the remedy for one that was skipped, where it has a reason.
	Steps  report.Steps `json:"steps,omitempty"`
	reason api.Reason
	// difference is Fields in a sentence.
	difference string
	// asIs is set if it was adopted without being rendered, and unsettled says why a rendering did not last.
	asIs      bool
	unsettled string
	// replaces is set if a repair was planned to delete it, and asked once Kyverno has had a request for it.
	replaces, asked bool
	// toReplace is set if the last look found that it must be deleted.
	toReplace *judge.Compared
	// done is what the history is to say, if anything.
	done *deed
}

// stop ends an item that could not be carried out.
func (item *Item) stop(err error) {
	item.Outcome, item.Message = failed, err.Error()
	if _, refused := errors.AsType[refusal](err); refused {
		item.Outcome = skipped
	}
}

// advise gives an item that a finding stops the remedy of that finding.
func (item *Item) advise(a *remedies.Advisor, state remedies.State, f report.Finding) {
	if item.Outcome == skipped {
		item.reason, item.Steps = f.Reason, a.For(state, f)
	}
}

// refusal is a reason to leave an object alone, as opposed to a write that failed.
type refusal string

func (r refusal) Error() string { return string(r) }

func keysOf(items []*Item) (keys []cel.Key) {
	for _, item := range items {
		keys = append(keys, downstream.KeyOf(item.Object))
	}
	return keys
}

const (
	planned = "planned"
	skipped = "skipped"
	failed  = "failed"

	adopted  = "adopted"
	replaced = "replaced"
	deleted  = "deleted"
)

// Plan is what a command would do and, once it has run, what it did. The JSON names are part of the public contract.
type Plan struct {
	Items []*Item `json:"items"`
	// Notes say what may be missing from the items, or needs a second look.
	Notes []string `json:"notes,omitempty"`
	// From is the ClusterPolicy or Policy of adopt --from.
	From *Predecessor `json:"from,omitempty"`
	// Run carries out the planned items.
	Run func(context.Context) error `json:"-"`
	// DryRun is set if it is only shown.
	DryRun bool `json:"-"`
	// empty is said if there is no item.
	empty string
}

func (p *Plan) add(item Item, obstacle string) *Item {
	if item.Outcome = planned; obstacle != "" {
		item.Outcome, item.Message = skipped, obstacle
	}
	p.Items = append(p.Items, &item)
	return &item
}

// addUnevaluated keeps a command from reporting success while it does not know what a trigger wants.
func (p *Plan) addUnevaluated(a *remedies.Advisor, found report.Gaps) {
	for _, f := range found.Unevaluated {
		p.add(Item{Object: f.Trigger, Trigger: f.Trigger}, "what this trigger lacks is not known: "+f.Message).advise(a, remedies.Missing, f)
	}
}

func (p *Plan) count(outcomes ...string) int {
	return len(slices.DeleteFunc(slices.Clone(p.Items), func(item *Item) bool { return !slices.Contains(outcomes, item.Outcome) }))
}

// Planned is the number of objects that Run would act on.
func (p *Plan) Planned() int { return p.count(planned) }

// Acts reports whether Run would change anything.
func (p *Plan) Acts() bool { return p.Planned() > 0 || (p.From != nil && p.From.Planned()) }

// Complete reports whether nothing was skipped, nothing failed, and nothing is in doubt.
func (p *Plan) Complete() bool {
	return p.Remaining() == 0 && (p.From == nil || (p.From.Outcome != failed && p.From.doubt == ""))
}

// Remaining is the number of objects that were skipped, or failed.
func (p *Plan) Remaining() int { return p.count(skipped, failed) }

// Write lays the plan out for people.
func (p *Plan) Write(page *display.Page) {
	p.writeItems(page)
	if p.From != nil {
		p.From.write(page)
	}
	if p.DryRun && p.Acts() {
		page.Linef("This was a dry run. To go on, run the same command without --dry-run.")
	}
}

func (p *Plan) writeItems(page *display.Page) {
	for _, note := range p.Notes {
		page.Linef("%s", note)
	}
	if len(p.Items) == 0 {
		page.Linef("%s", p.empty)
		return
	}
	rows, counts := [][]string{{"OBJECT", "OUTCOME", "WHY"}}, map[string]int{}
	var skips []report.Finding
	for _, item := range p.Items {
		skips = append(skips, report.Finding{Downstream: item.Object, Reason: item.reason, Remedy: item.Steps.String(), Steps: item.Steps})
		rows = append(rows, []string{item.Object.String(), item.Outcome, item.Message})
		counts[item.Outcome]++
	}
	page.Table("", rows)
	page.Remedies(skips)
	page.Gap()
	var parts []string
	for _, outcome := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[outcome], " ", outcome))
	}
	page.Linef("%s.", strings.Join(parts, ", "))
}

// byTrigger runs work for the planned items of each trigger, several triggers at a time.
func (p *Plan) byTrigger(work func(trigger api.ObjectRef, items []*Item)) {
	groups := map[api.ObjectRef][]*Item{}
	for _, item := range p.Items {
		if item.Outcome == planned {
			groups[item.Trigger] = append(groups[item.Trigger], item)
		}
	}
	var running errgroup.Group
	running.SetLimit(atOnce)
	for trigger, items := range groups {
		running.Go(func() error {
			work(trigger, items)
			return nil
		})
	}
	_ = running.Wait()
}

// each runs work for the items that have an outcome, several at a time, until ctx ends.
func (p *Plan) each(ctx context.Context, outcome string, work func(*Item)) {
	var running errgroup.Group
	running.SetLimit(atOnce)
	for _, item := range p.Items {
		if item.Outcome == outcome && ctx.Err() == nil {
			running.Go(func() error {
				work(item)
				return nil
			})
		}
	}
	_ = running.Wait()
}

func end(items []*Item, outcome, message string) {
	for _, item := range items {
		item.Outcome, item.Message = outcome, message
	}
}

// Restrict skips the objects that an earlier plan, which a person has agreed to, did not plan.
func (p *Plan) Restrict(agreed *Plan) {
	listed, deletes := map[api.ObjectRef]bool{}, map[api.ObjectRef]bool{}
	for _, item := range agreed.Items {
		listed[item.Object], deletes[item.Object] = item.Outcome == planned, item.replaces
	}
	for _, item := range p.Items {
		if item.Outcome == planned && (!listed[item.Object] || (item.replaces && !deletes[item.Object])) {
			item.Outcome, item.Message = skipped, "it was not among those that you agreed to"
		}
	}
}
