package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/cel"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/snapshot"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/downstream"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

// addDrift compares the contents of the object, or of its downstreams. The whole cluster is surveyed, since a budget shows only there.
func (e *Explanation) addDrift(ctx context.Context, s *snapshot.Snapshot, key cel.Key) {
	var found report.Sweep
	if slices.ContainsFunc(s.Index.Differences(), func(d index.Difference) bool { return d.Object.Key == key || d.Entry.Subject().Trigger == key }) {
		s.AddDrift(ctx, &found)
	}
	concerns := func(f report.Finding) bool {
		return (downstream.KeyOf(f.Downstream) == key || downstream.KeyOf(f.Trigger) == key) && (e.only == "" || f.Policy.String() == e.only)
	}
	for _, f := range found.Drifted {
		if concerns(f) {
			e.Drifted = append(e.Drifted, f)
		}
	}
	for _, f := range found.Undecided {
		if concerns(f) {
			e.Notes = append(e.Notes, fmt.Sprintf("%s: %s", f.Downstream, f.Message))
		}
	}
	for _, p := range s.Policies.Set().All {
		its := func(f report.Finding) bool { return f.Policy.String() == p.Key() }
		if p.Synchronized && !p.Compares(s.Judge.Drift) && (slices.ContainsFunc(e.Downstreams, its) || (e.Downstream != nil && its(e.Downstream.Finding))) {
			e.Notes = append(e.Notes, fmt.Sprintf("Contents were not compared under policy %s, because drift is off.", p.Key()))
		}
	}
}

// orDrift returns the finding about a downstream's contents in the place of that about its name, which would read as an all-clear.
func (e *Explanation) orDrift(f report.Finding) report.Finding {
	if i := slices.IndexFunc(e.Drifted, func(d report.Finding) bool { return d.Downstream.UID == f.Downstream.UID }); i >= 0 {
		return e.Drifted[i]
	}
	return f
}

func (e *Explanation) writeDrift(page *display.Page) {
	for _, f := range e.Drifted {
		page.Gap()
		page.Linef("%s has drifted from what policy %s renders for %s.", f.Downstream, f.Policy, f.Trigger)
		rows := [][]string{{"Fields:", strings.Join(f.Fields, ", ")}, {"Values:", "see `" + remedies.Diff(f.Policy.String(), "") + "`"}}
		if f.Downstream.UID == e.Object.UID && e.Downstream != nil {
			page.Table("  ", rows)
			continue
		}
		page.Table("  ", append(rows, []string{"Action:", f.Action + " (" + string(f.Reason) + "): " + f.Message}))
		writeRemedy(page, f)
	}
}
