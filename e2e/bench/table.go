package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

const mebibyte = 1 << 20

// row is one line of the result. One without a target is there for context.
type row struct {
	what, baseline, ours, ratio, target string
	met                                 bool
}

// noTarget is the limit of a ratio that is only reported.
const noTarget = 0

func ratioRow[T time.Duration | size](what string, baseline, ours T, limit float64) row {
	ratio := float64(ours) / float64(baseline)
	r := row{what: what, baseline: format(baseline), ours: format(ours), ratio: fmt.Sprintf("%.2f", ratio)}
	if limit != noTarget {
		r.target, r.met = fmt.Sprintf("≤ %g×", limit), ratio <= limit
	}
	return r
}

func memoryRow(what string, ours, limit size) row {
	return row{what: what, ours: format(ours), target: "≤ " + format(limit), met: ours <= limit}
}

func countRow(what string, ours, limit int) row {
	return row{what: what, ours: strconv.Itoa(ours), target: fmt.Sprintf("≤ %d", limit), met: ours <= limit}
}

// size is a number of bytes.
type size int64

func format[T time.Duration | size](value T) string {
	if _, isSize := any(value).(size); isSize {
		return fmt.Sprintf("%.0f MiB", float64(value)/mebibyte)
	}
	switch d := time.Duration(value); {
	case d < time.Millisecond:
		return fmt.Sprintf("%.1f µs", d.Seconds()*1e6)
	case d < time.Second:
		return fmt.Sprintf("%.2f ms", d.Seconds()*1e3)
	default:
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
}

// percentile is the nearest-rank one: always a sample, never an interpolation.
func percentile(samples []time.Duration, p float64) time.Duration {
	return slices.Sorted(slices.Values(samples))[int(math.Ceil(p*float64(len(samples))/100))-1]
}

func markdown(rows []row) string {
	var out strings.Builder
	out.WriteString("| What | Baseline | gpol-reaper | Ratio | Target | Result |\n|---|--:|--:|--:|---|---|\n")
	for _, r := range rows {
		fmt.Fprintln(&out, r)
	}
	return out.String()
}

func (r row) String() string {
	var result string
	switch {
	case r.target == "":
	case r.met:
		result = "met"
	default:
		result = "**missed**"
	}
	return "| " + strings.Join([]string{r.what, r.baseline, r.ours, r.ratio, r.target, result}, " | ") + " |"
}
