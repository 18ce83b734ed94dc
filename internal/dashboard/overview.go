package dashboard

import (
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
	Mode    string        `json:"mode"`
	SweptAt time.Time     `json:"sweptAt,omitzero"`
	Health  report.Health `json:"health"`
	Counts  counts        `json:"counts"`
	// LostHolds are the objects that were deleted although they were to stay, the newest first.
	LostHolds top[lostHold] `json:"lostHolds"`
	// Attention has the failing Cleanups, then the held ones, then the stalled ones.
	Attention        top[stuckGroup]    `json:"attention"`
	TroubledPolicies top[policyRow]     `json:"troubledPolicies"`
	Unseen           top[report.Unseen] `json:"unseen"`
	// BrokenPolicies and Blocked are the two lists above by cause, so that each cause is there once.
	BrokenPolicies top[policyRow]       `json:"brokenPolicies"`
	Blocked        top[blockedResource] `json:"blockedResources"`
	History        history              `json:"history"`
	Recent         []cleanupRow         `json:"recent"`
	Kyverno        report.Kyverno       `json:"kyverno"`
	// Uncompared are the synchronized policies whose drift is not known. Unwatched are those with a lookup that only a sweep follows.
	Uncompared []string `json:"uncompared"`
	Unwatched  []string `json:"unwatched"`
	// Unchecked says which counts may be too low, and why.
	Unchecked []report.Unchecked `json:"unchecked"`
}

type counts struct {
	Failed int `json:"failed"`
	Held   int `json:"held"`
	// Deleted counts downstreams, in the Cleanups that have not expired.
	Deleted     int `json:"deleted"`
	Orphans     int `json:"orphans"`
	KeptOrphans int `json:"keptOrphans"`
	// TerminatingOrphans are being deleted, and so are not among KeptOrphans.
	TerminatingOrphans int `json:"terminatingOrphans"`
	Undecided          int `json:"undecided"`
	Drifted            int `json:"drifted"`
	Missing            int `json:"missing"`
	Unadopted          int `json:"unadopted"`
	Leftovers          int `json:"leftovers"`
	Downstreams        int `json:"downstreams"`
	Policies           int `json:"policies"`
}

func loadOverview(r request) (overview, error) {
	cleanups := slices.SortedFunc(slices.Values(r.cleanups), newestFirst)
	policies := slices.DeleteFunc(slices.Clone(r.status.Policies), func(p report.Policy) bool { return !troubled(p) })
	slices.SortFunc(policies, troubledFirst)
	broken := slices.DeleteFunc(slices.Clone(policies), func(p report.Policy) bool { return len(p.Errors) == 0 })
	return overview{
		Mode:             r.status.Mode,
		SweptAt:          r.status.Sweep.FinishedAt.UTC(),
		Health:           healthOf(r.status),
		Counts:           count(r.status, cleanups),
		LostHolds:        topOf(r.lostHolds(cleanups), shownProblems, same),
		Attention:        topOf(stuck(cleanups), shownProblems, r.stuckGroup),
		TroubledPolicies: topOf(policies, shownProblems, newPolicyRow),
		Unseen:           topOf(needed(r.status.Sweep.Unseen), shownProblems, same),
		BrokenPolicies:   topOf(broken, shownProblems, newPolicyRow),
		Blocked:          topOf(r.blockedResources(), shownProblems, same),
		History:          newHistory(cleanups, r.Get("range"), time.Now()),
		Recent:           topOf(cleanups, shownRecent, r.cleanupRow).Items,
		Kyverno:          report.Kyverno{Settings: orEmpty(r.status.Kyverno.Settings), Warnings: orEmpty(r.status.Kyverno.Warnings)},
		Unchecked:        r.status.Unchecked(),
		Uncompared:       r.policiesThat(report.Policy.Uncompared),
		Unwatched:        r.policiesThat(func(p report.Policy) bool { return len(p.Unwatched) > 0 }),
	}, nil
}

func count(status report.Status, cleanups []*v1alpha1.Cleanup) counts {
	sweep := status.Sweep
	n := counts{Orphans: len(sweep.Orphans), Drifted: len(sweep.Drifted), Undecided: len(sweep.Undecided), Downstreams: sweep.Downstreams, Policies: len(status.Policies)}
	n.Missing, n.Unadopted, n.Leftovers = len(sweep.Missing), len(sweep.Unadopted), len(sweep.Leftovers)
	for i := range sweep.Orphans {
		if sweep.Orphans[i].Terminating {
			n.TerminatingOrphans++
		} else if sweep.Orphans[i].Action == "keep" {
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

// tile is one count at the top of the overview.
type tile struct {
	Title, Link, Tone, Note string
	Count                   int
	// Gap, if set, says what the count leaves out.
	Gap string
}

// Tiles are the overview's counts.
func (o overview) Tiles() []tile {
	c := o.Counts
	gap := func(list report.List) string {
		if i := slices.IndexFunc(o.Unchecked, func(u report.Unchecked) bool { return slices.Contains(u.Lists, list) }); i >= 0 {
			return o.Unchecked[i].Message
		}
		return ""
	}
	return []tile{
		{"Failing", "/cleanups?phase=Failed", "failed", "cleanups that need a fix", c.Failed, ""},
		{"Held", "/cleanups?phase=Held", "held", "cleanups that wait", c.Held, ""},
		{"Orphans", "/orphans", "", "of " + plural(c.Downstreams, "downstream", "downstreams"), c.Orphans, gap(report.Orphans)},
		{"Drifted", "/drifted", "held", "differ from their policy", c.Drifted, gap(report.Drifted)},
		{"Deleted", "/cleanups?phase=Done", "", "downstreams in this history", c.Deleted, ""},
	}
}
