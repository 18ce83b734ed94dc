package server

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

// outdatedAfter is well above the longest pause between two surveys.
const outdatedAfter = 30 * time.Second

func (s *server) connected() bool { return s.lease.Last().Unreachable == nil }

// behind returns a watch that is not up to date.
func (s *server) behind() error {
	if err := s.records.Err(); err != nil {
		return fmt.Errorf("cleanups: %w", err)
	}
	return cmp.Or(s.Policies.Err(), s.Index.Behind())
}

// health says how far the rest of the Status can be trusted.
func (s *server) health() report.Health {
	lease, behind := s.lease.Last(), s.behind()
	if !errors.Is(s.records.Err(), kube.ErrSyncing) && !errors.Is(s.Policies.Err(), kube.ErrSyncing) {
		s.loaded.Store(true)
	}
	h := report.Health{Loading: !s.loaded.Load(), Connected: lease.Unreachable == nil, Synced: behind == nil, Leader: lease.Holder, AsOf: s.sweeper.AsOf(), Problems: []report.Problem{}}
	problem := func(reason report.ProblemReason, remedy, format string, args ...any) {
		h.Problems = append(h.Problems, report.Problem{Reason: reason, Message: fmt.Sprintf(format, args...), Remedy: remedy})
	}
	if !h.Connected {
		h.Synced = false
		problem(report.Disconnected, "Check the way from gpol-reaper's pods to the API server, and their log.",
			"The API server has not answered since %s, so nothing is being cleaned and what is shown may be out of date: %v", lease.AnsweredAt.UTC().Format(time.RFC3339), lease.Unreachable)
		return h
	}
	if s.leading.Load() {
		h.Leader = s.identity
	} else if h.Leader == "" {
		problem(report.NoLeader, "A takeover takes seconds. If this lasts, check that gpol-reaper may get, create and update the Lease gpol-reaper in its namespace.",
			"No replica leads, so nothing is being cleaned and approvals wait: %s.", lease.Vacancy)
	}
	switch age := time.Since(h.AsOf); {
	case behind != nil:
		problem(report.NotSynced, "It is tried again by itself. If this lasts, the log has more.", "A watch is not up to date, so what is shown may be incomplete: %v.", behind)
	case h.AsOf.IsZero():
		problem(report.Outdated, "Wait for it.", "The first sweep has not finished, so there are no findings yet.")
	case age > outdatedAfter:
		problem(report.Outdated, "Check whether the API server is slow, or gpol-reaper short of CPU.", "The findings are %s old.", age.Round(time.Second))
	}
	var needed []string
	for _, u := range s.Index.Unseen() {
		if u.Needed {
			needed = append(needed, u.Resource)
		}
	}
	if behind == nil && len(needed) > 0 {
		problem(report.Incomplete, "If permissions are missing, upgrade the chart with the values that `gpol-reaper rbac -o values` prints, or bind those rules to its ServiceAccount yourself.", "Nothing is known or cleaned where a policy needs %s, which cannot be listed.", strings.Join(needed, ", "))
	}
	return h
}
