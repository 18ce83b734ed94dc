// Package snapshot builds the server's view of a cluster once, for a command that
// then ends. It makes no write, and needs no right to watch.
package snapshot

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/sweep"
	"github.com/gpol-reaper/gpol-reaper/internal/decide"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/engine"
	"github.com/gpol-reaper/gpol-reaper/internal/judge/gaps"
	"github.com/gpol-reaper/gpol-reaper/internal/remedies"
)

// Options say how to judge.
type Options struct {
	engine.Options
	// Namespace is where gpol-reaper keeps its Cleanups, if it is installed.
	Namespace string
	// Deletes is set for a command that may delete.
	Deletes bool
	// Progress may be nil.
	Progress func(step string)
}

// Snapshot is an Engine whose indexes have settled. Close it.
type Snapshot struct {
	*engine.Engine
	Judge *judge.Judge
	Close func()
	// History is every Cleanup. HistoryErr says why it could not be read; where none is installed, it is just empty.
	History    []*api.Cleanup
	HistoryErr error
	byName     map[string]*api.Cleanup
	cleanups   *records.Client
	config     *rest.Config
	options    Options
}

// Take fails if the policies cannot be read. What else cannot be read is in the Index's Unseen.
func Take(ctx context.Context, config *rest.Config, options Options) (*Snapshot, error) {
	if options.Progress == nil {
		options.Progress = func(string) {}
	}
	options.Once = true
	options.Progress("Reading the policies")
	e, err := engine.New(config, options.Options)
	if err != nil {
		return nil, err
	}
	cleanups, err := records.NewClient(config, options.Namespace)
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		e.Run(running)
	}()
	s := &Snapshot{Engine: e, Close: func() { stop(); <-done }, byName: map[string]*api.Cleanup{}, cleanups: cleanups, config: config, options: options}
	s.Judge = e.NewJudge(func(f *decide.Facts) error { return s.standing(running, f) })
	if err := s.load(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Snapshot) load(ctx context.Context) error {
	if err := s.WaitForPolicies(ctx); apierrors.IsForbidden(err) {
		return fmt.Errorf("the policies could not be read, so nothing can be judged: %w. This command reads the whole cluster. "+
			"With access to one namespace, use `kubectl get policyreports -n NAMESPACE -o yaml`", err)
	} else if err != nil {
		return fmt.Errorf("the policies could not be read, so nothing can be judged: %w", err)
	}
	s.options.Progress("Evaluating the triggers")
	if err := s.Index.Settle(ctx); err != nil {
		return err
	}
	s.options.Progress("Searching every kind for downstreams")
	s.Index.Scan(ctx)
	s.readHistory(ctx)
	return s.Index.Settle(ctx)
}

// Sweep is the server's sweep. Its note says what it could not take into account.
func (s *Snapshot) Sweep(ctx context.Context) (_ report.Sweep, note string, _ error) {
	s.options.Progress("Confirming each orphan")
	found := sweep.Take(ctx, s.Judge, s.Index, s.History, time.Now()).Report
	s.AddDrift(ctx, &found)
	s.options.Progress("Looking for what is missing")
	var unseen []report.Unseen
	found.Gaps, unseen = s.FindGaps(ctx)
	found.Unseen = report.MergeUnseen(s.Index.Unseen(), unseen)
	return found, s.Caveat(), ctx.Err()
}

// FindGaps is the part of a sweep that finds what is missing, unadopted or left over.
func (s *Snapshot) FindGaps(ctx context.Context) (report.Gaps, []report.Unseen) {
	return s.Gaps(s.Judge, failures(s.History)).Find(ctx, gaps.Search{})
}

// Advisor has the remedies for what this reading finds.
func (s *Snapshot) Advisor() *remedies.Advisor {
	return remedies.NewAdvisor(remedies.Site{Namespace: s.options.Namespace, Cleanups: s.History, RuleFlags: s.options.Flags(s.options.Managers), OwnReads: true})
}
