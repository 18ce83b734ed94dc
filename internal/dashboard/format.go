package dashboard

import (
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"
)

var templateFuncs = template.FuncMap{
	"ago":    func(t time.Time) string { return roughly(time.Since(t)) + " ago" },
	"stamp":  func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 MST") },
	"iso":    func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"offset": func(from, to time.Time) string { return took(to.Sub(from).Seconds()) },
	"took":   took,
	"number": number,
	"plural": plural,
	"spans":  spans,
	"few":    func(all []string) top[string] { return topOf(all, shownObjects, same) },
	"join":   strings.Join,
	"lower":  func(v any) string { return strings.ToLower(fmt.Sprint(v)) },
	"pager":  func(q query, l interface{ pages() paging }) pager { return pager{q, l.pages()} },
}

// roughly gives a duration in its largest useful unit.
func roughly(d time.Duration) string {
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%d s", max(0, d/time.Second))
	case d < time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 4*24*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	default:
		return fmt.Sprintf("%d days", d/(24*time.Hour))
	}
}

// took is roughly, but fine enough for steps that take milliseconds.
func took(seconds float64) string {
	switch {
	case seconds < 1:
		return fmt.Sprintf("%.0f ms", max(0, seconds*1000))
	case seconds < 60:
		return fmt.Sprintf("%.1f s", seconds)
	default:
		return roughly(time.Duration(seconds) * time.Second)
	}
}

// number groups the digits of a count.
func number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

func plural(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return number(n) + " " + many
}

// span is a stretch of prose or of code.
type span struct {
	Text string
	Code bool
}

// spans splits a text at its backticks. The template escapes each part.
func spans(text string) (all []span) {
	for i, part := range strings.Split(text, "`") {
		all = append(all, span{part, i%2 == 1})
	}
	return all
}
