package dashboard

import (
	"fmt"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// stacked is the order of a bar's parts, from the bottom.
var stacked = names(v1alpha1.Done, repaired, v1alpha1.Phase(v1alpha1.Replaced), v1alpha1.Phase(v1alpha1.InSync), v1alpha1.Withdrawn, v1alpha1.Pending, v1alpha1.Held, v1alpha1.Failed)

// chart is a history as SVG shapes. Lengths are percentages, so that it fills
// any width without scaling its text.
type chart struct {
	Ranges, Outcomes []string
	Bars             []bar
	// Top and Middle label the vertical axis.
	Top, Middle int
	Ticks       []string
}

type bar struct {
	X, Y, Width, Height string
	Outcome, Title      string
}

// Chart lays the history out.
func (h history) Chart() chart {
	c := chart{Ranges: rangeNames(), Outcomes: stacked}
	tallest := 0
	for _, b := range h.Buckets {
		sum := 0
		for _, n := range b.Counts {
			sum += n
		}
		tallest = max(tallest, sum)
	}
	c.Middle = roundUp((tallest + 1) / 2)
	c.Top = 2 * c.Middle

	percent := func(part float64, whole int) string { return fmt.Sprintf("%.3f%%", 100*part/float64(whole)) }
	for i, b := range h.Buckets {
		height := 0
		for _, o := range stacked {
			if n := b.Counts[o]; n > 0 {
				height += n
				c.Bars = append(c.Bars, bar{
					X: percent(float64(i)+0.1, len(h.Buckets)), Width: percent(0.8, len(h.Buckets)),
					Y: percent(float64(c.Top-height), c.Top), Height: percent(float64(n), c.Top),
					Outcome: o, Title: fmt.Sprintf("%d %s, from %s", n, o, b.Start.Format("Jan 2 15:04 MST")),
				})
			}
		}
	}
	span := time.Duration(len(h.Buckets)*h.StepSeconds) * time.Second
	c.Ticks = []string{roughly(span) + " ago", roughly(span/2) + " ago", "now"}
	return c
}

// roundUp returns the least number of one significant digit that is at least n, and at least 1.
func roundUp(n int) int {
	unit := 1
	for n > 10*unit {
		unit *= 10
	}
	return max(1, (n+unit-1)/unit*unit)
}
