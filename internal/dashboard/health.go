package dashboard

import (
	"net/http"
	"slices"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
)

// errLoading stands in for all data until it has been read once: an empty list or a 404 would be a lie.
var errLoading = refuse(http.StatusServiceUnavailable, "Loading: gpol-reaper has not read the policies and the Cleanups yet.")

// healthOf is a status's health as JSON shows it.
func healthOf(status report.Status) report.Health {
	h := status.Health
	h.AsOf, h.Problems = h.AsOf.UTC(), orEmpty(h.Problems)
	return h
}

// serveHealth answers 200 whatever the health is, also while loading.
func (s *server) serveHealth(w http.ResponseWriter, _ *http.Request) {
	s.writeJSON(w, http.StatusOK, healthOf(s.Source.Status()))
}

// Problems stand at the top of the page. What is not current always has one.
func (p page) Problems() []report.Problem {
	h := p.Status.Health
	switch {
	case len(h.Problems) > 0 || h.Current() || h.Loading:
		return h.Problems
	case h.AsOf.IsZero():
		return []report.Problem{{Reason: report.NotSynced, Message: "The first sweep has not finished.", Remedy: "Its findings appear here by themselves."}}
	default:
		return []report.Problem{{Reason: report.NotSynced, Message: "A watch is catching up.", Remedy: "This page follows by itself."}}
	}
}

// Sure reports whether the page may say that there is none of something.
func (p page) Sure() bool {
	return p.Indicator() == "Live" && len(needed(p.Status.Sweep.Unseen)) == 0 &&
		!slices.ContainsFunc(p.Status.Policies, func(policy report.Policy) bool { return len(policy.Unseen) > 0 })
}

// Unchecked is what one list of findings may lack.
func (p page) Unchecked(list report.List) []report.Unchecked { return p.Status.UncheckedIn(list) }

// Clear reports whether the page may say that a list of findings is empty.
func (p page) Clear(list report.List) bool { return p.Sure() && len(p.Unchecked(list)) == 0 }

// Partial reports whether the page is a list of findings that may lack some.
func (p page) Partial() bool {
	return len(p.Unchecked(report.List(strings.TrimPrefix(p.Query.Path, "/")))) > 0
}

// Indicator is the server's health in a word.
func (p page) Indicator() string {
	switch {
	case p.Status.Health.Loading:
		return "Loading"
	case len(p.Problems()) > 0:
		return "Degraded"
	default:
		return "Live"
	}
}
