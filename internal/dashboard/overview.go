package dashboard

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// The overview shows the top of each list, and links to the rest.
const (
	shownProblems = 6
	shownRecent   = 8
)

var overviewView = view[overview]{
	template: "overview",
	section:  "Overview",
	params:   []param{{Name: "range", options: rangeNames()}},
	load:     loadOverview,
}

type overview struct {
	Mode    string    `json:"mode"`
	SweptAt time.Time `json:"sweptAt,omitzero"`
	Counts  counts    `json:"counts"`
	// Attention has the failing Cleanups, then the held ones, then the stalled ones.
	Attention        top[stuckGroup]    `json:"attention"`
	TroubledPolicies top[policyRow]     `json:"troubledPolicies"`
	Unseen           top[report.Unseen] `json:"unseen"`
	History          history            `json:"history"`
	Recent           []cleanupRow       `json:"recent"`
	Kyverno          report.Kyverno     `json:"kyverno"`
}

type counts struct {
	Failed int `json:"failed"`
	Held   int `json:"held"`
	// Deleted counts downstreams, in the Cleanups that have not expired.
	Deleted     int `json:"deleted"`
	Orphans     int `json:"orphans"`
	KeptOrphans int `json:"keptOrphans"`
	Undecided   int `json:"undecided"`
	Missing     int `json:"missing"`
	Unadopted   int `json:"unadopted"`
	Leftovers   int `json:"leftovers"`
	Downstreams int `json:"downstreams"`
	Policies    int `json:"policies"`
}

// top is the start of a list.
type top[Row any] struct {
	Items []Row `json:"items"`
	More  int   `json:"more"`
}

func topOf[T, Row any](all []T, n int, row func(T) Row) top[Row] {
	t := top[Row]{Items: []Row{}, More: max(0, len(all)-n)}
	for _, item := range all[:len(all)-t.More] {
		t.Items = append(t.Items, row(item))
	}
	return t
}

// stuckGroup is the Cleanups of one policy that are held, or failing, for one reason.
type stuckGroup struct {
	Count  int        `json:"count"`
	Newest cleanupRow `json:"newest"`
	Remedy remedy     `json:"remedy"`
}

func loadOverview(r request) (overview, error) {
	cleanups := slices.SortedFunc(slices.Values(r.cleanups), newestFirst)
	policies := slices.DeleteFunc(slices.Clone(r.status.Policies), func(p report.Policy) bool { return !troubled(p) })
	slices.SortFunc(policies, troubledFirst)
	return overview{
		Mode:    r.status.Mode,
		SweptAt: r.status.Sweep.FinishedAt.UTC(),
		Counts:  count(r.status, cleanups),
		Attention: topOf(stuck(cleanups), shownProblems, func(group []*v1alpha1.Cleanup) stuckGroup {
			return stuckGroup{len(group), newCleanupRow(group[0]), r.remedy(group)}
		}),
		TroubledPolicies: topOf(policies, shownProblems, newPolicyRow),
		Unseen:           topOf(needed(r.status.Sweep.Unseen), shownProblems, same),
		History:          newHistory(cleanups, r.Get("range"), time.Now()),
		Recent:           topOf(cleanups, shownRecent, newCleanupRow).Items,
		Kyverno:          report.Kyverno{Settings: orEmpty(r.status.Kyverno.Settings), Warnings: orEmpty(r.status.Kyverno.Warnings)},
	}, nil
}

func count(status report.Status, cleanups []*v1alpha1.Cleanup) counts {
	sweep := status.Sweep
	n := counts{Orphans: len(sweep.Orphans), Undecided: len(sweep.Undecided), Downstreams: sweep.Downstreams, Policies: len(status.Policies)}
	n.Missing, n.Unadopted, n.Leftovers = len(sweep.Missing), len(sweep.Unadopted), len(sweep.Leftovers)
	for i := range sweep.Orphans {
		if sweep.Orphans[i].Action == "keep" {
			n.KeptOrphans++
		}
	}
	for _, c := range cleanups {
		switch c.Status.Phase {
		case v1alpha1.Failed:
			n.Failed++
		case v1alpha1.Held:
			n.Held++
		}
		for i := range c.Status.Downstreams {
			if c.Status.Downstreams[i].Outcome == v1alpha1.OutcomeDeleted {
				n.Deleted++
			}
		}
	}
	return n
}

// stuck groups the held, failed and stalled Cleanups, keeping their order within a group.
func stuck(cleanups []*v1alpha1.Cleanup) [][]*v1alpha1.Cleanup {
	type key struct {
		phase  v1alpha1.Phase
		policy string
		reason v1alpha1.Reason
	}
	groups := map[key][]*v1alpha1.Cleanup{}
	for _, c := range cleanups {
		if c.Status.Phase == v1alpha1.Failed || c.Status.Phase == v1alpha1.Held || c.Stalled(time.Now()) {
			k := key{phase(c), c.Spec.Policy.String(), c.Status.Reason}
			groups[k] = append(groups[k], c)
		}
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b []*v1alpha1.Cleanup) int {
		// Failed sorts before Held, and that before Pending.
		return cmp.Or(cmp.Compare(phase(a[0]), phase(b[0])), newestFirst(a[0], b[0]))
	})
}
