package dashboard

import (
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

type timeRange struct {
	name    string
	step    time.Duration
	buckets int
}

var timeRanges = []timeRange{
	{"1h", time.Minute, 60},
	{"24h", 30 * time.Minute, 48},
	{"7d", 4 * time.Hour, 42},
}

func rangeNames() (names []string) {
	for _, r := range timeRanges {
		names = append(names, r.name)
	}
	return names
}

// start is a round time, so that buckets stay put between refreshes and replicas.
func (r timeRange) start(now time.Time) time.Time {
	return now.UTC().Truncate(r.step).Add(-time.Duration(r.buckets-1) * r.step)
}

// repaired is the outcome of a repair that is Done, which must not look like a deletion.
const repaired = "Repaired"

// outcome is the phase, but tells how a repair ended.
func outcome(c *v1alpha1.Cleanup) string {
	switch reason := c.Status.Reason; {
	case !c.IsRepair() || phase(c) != v1alpha1.Done:
		return string(phase(c))
	case c.CameBackUnasked():
		return string(v1alpha1.InSync)
	case reason == v1alpha1.Replaced, reason == v1alpha1.InSync:
		return string(reason)
	default:
		return repaired
	}
}

// history counts Cleanups by when the change was noticed, and by their outcome now.
type history struct {
	Range       string         `json:"range"`
	StepSeconds int            `json:"stepSeconds"`
	Totals      map[string]int `json:"totals"`
	Buckets     []bucket       `json:"buckets"`
}

type bucket struct {
	Start  time.Time      `json:"start"`
	Counts map[string]int `json:"counts"`
}

// newHistory takes the Cleanups newest first. Without a name, it picks the
// shortest range that shows them all.
func newHistory(cleanups []*v1alpha1.Cleanup, name string, now time.Time) history {
	// A request to keep an object is no cleanup, and a command that deleted nothing must not look like one.
	cleanups = slices.DeleteFunc(slices.Clone(cleanups), func(c *v1alpha1.Cleanup) bool {
		return phase(c) == v1alpha1.Kept || (c.IsCommand() && c.Spec.Reason != v1alpha1.PruneCommand)
	})
	r := timeRanges[len(timeRanges)-1]
	if i := slices.IndexFunc(timeRanges, func(r timeRange) bool {
		return r.name == name || name == "" && (len(cleanups) == 0 || !cleanups[len(cleanups)-1].Spec.ChangedAt.Time.Before(r.start(now)))
	}); i >= 0 {
		r = timeRanges[i]
	}
	start := r.start(now)
	h := history{Range: r.name, StepSeconds: int(r.step.Seconds()), Totals: map[string]int{}}
	for i := range r.buckets {
		h.Buckets = append(h.Buckets, bucket{start.Add(time.Duration(i) * r.step), map[string]int{}})
	}
	for _, c := range cleanups {
		since := c.Spec.ChangedAt.Sub(start)
		if since < 0 {
			break
		}
		// Another replica's clock may be ahead of ours.
		i := min(int(since/r.step), r.buckets-1)
		o := outcome(c)
		h.Buckets[i].Counts[o]++
		h.Totals[o]++
	}
	return h
}
