package snapshot

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/sweep"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno/policies"
)

// AddDrift adds what has drifted, and what could not be compared, to a report.
func (s *Snapshot) AddDrift(ctx context.Context, into *report.Sweep) {
	s.options.Progress("Comparing contents")
	history, known := s.History, judge.Mending{}
	if len(s.options.Drafts) > 0 {
		// The records speak of the stored policies. A server would witness the edit, and has usually seen Kyverno generate.
		history, known.Witnessed, known.Origin.Generated = nil, true, true
	}
	drifts := sweep.Drifts{Judge: s.Judge, Comparisons: judge.NewComparisons(s.Judge), Mending: func(*judge.Comparison, *judge.Compared) judge.Mending { return known }}
	drifts.Survey(ctx, into, history)
}

// Renders reports whether a finding's policy has a say in its downstream's contents, or may have.
func (s *Snapshot) Renders(f report.Finding) bool {
	return slices.ContainsFunc(s.Policies.Set().Named(f.Policy.Name), func(p policies.Policy) bool {
		return p.Key() == f.Policy.String() && (p.Synchronized || p.Err != nil)
	})
}

// StoredPolicies reads the cluster's policies, also those that drafts have taken the place of.
func (s *Snapshot) StoredPolicies(ctx context.Context) ([]policies.Policy, error) {
	store := policies.NewStore(s.Reader, s.Catalog, slog.New(slog.DiscardHandler), func() {}, policies.Drafts{})
	reading, stop := context.WithCancel(ctx)
	defer store.Wait()
	defer stop()
	store.Follow(reading, true)
	for errors.Is(store.Err(), kube.ErrSyncing) {
		if !kube.Sleep(ctx, 10*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
	return store.Set().All, store.Err()
}
