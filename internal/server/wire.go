package server

import (
	"context"

	"k8s.io/utils/clock"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/approvals"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/cleanup"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/gate"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/keep"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/leader"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/nominate"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/repair"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/sweep"
	"github.com/gpol-reaper/gpol-reaper/internal/index"
	"github.com/gpol-reaper/gpol-reaper/internal/judge"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
	"github.com/gpol-reaper/gpol-reaper/internal/reap"
	"github.com/gpol-reaper/gpol-reaper/urwriter"
)

// wire builds the controllers, in the order in which a change passes through them. Nothing runs yet.
func (s *server) wire(client *records.Client) {
	now := clock.RealClock{}
	s.records = records.NewStore(client, func(before, after *api.Cleanup) {
		s.announcer.Change(before, after)
		s.announcer.UnknownApprovals(before, after)
	}, now, s.log)
	s.requests = urwriter.New(s.Reader.Dynamic, urwriter.Options{Namespace: s.KyvernoNamespace, Timeout: s.UpdateRequestTimeout, Finished: s.announcer.Request})
	s.theirs = kyverno.NewRequests(now, func(name string) { s.unmarked.Add(name, 0) })
	s.reaper = reap.New(s.Reader.Dynamic, s.Catalog)

	s.keeper = &keep.Keeper{Index: s.Index, Records: s.records, Clock: now, Log: s.log}
	s.keeper.Listen()
	s.Judge = s.NewJudge(s.keeper.Standing)
	s.approvals = &approvals.Recorder{Records: s.records, Recorded: s.announcer.Approval, Clock: now, Log: s.log}
	s.nominator = &nominate.Nominator{Requests: s.theirs.For, Judge: s.Judge, Index: s.Index, Records: s.records, Metrics: s.metrics, Clock: now, Log: s.log}
	s.nominator.Listen()
	s.history = &gate.History{Judge: s.Judge, Index: s.Index, Records: s.records, Requests: s.theirs, Refused: s.announcer.Refusal, Clock: now, Log: s.log}
	s.gate = &gate.Gate{
		Refuses: s.gateRefuses, Judge: s.Judge, Index: s.Index, Policies: s.Policies, Records: s.records,
		Requests: s.theirs, History: s.history, Metrics: s.metrics, Kyverno: s.Kyverno, Clock: now,
	}
	s.gate.Listen()
	s.cleaner = &cleanup.Controller{
		Judge: s.Judge, Index: s.Index, Catalog: s.Catalog, Policies: s.Policies, Records: s.records, Requests: s.requests,
		Reaper: s.reaper, Kyverno: s.Kyverno, Theirs: s.theirs, Recheck: s.SweepInterval,
		GatesDeletion: func() bool { return s.gateRefuses().Deletion },
	}
	s.cleaner.Listen()
	comparisons := judge.NewComparisons(s.Judge)
	s.repairer = &repair.Controller{
		Judge: s.Judge, Index: s.Index, Records: s.records, Requests: s.requests, Policies: s.Policies, Comparisons: comparisons, Reaper: s.reaper,
		Theirs: s.theirs, Observe: s.Observe, Recheck: s.SweepInterval, Clock: now, Log: s.log,
	}
	s.repairer.Listen()
	s.sweeper = &sweep.Sweeper{
		Judge: s.Judge, Index: s.Index, Records: s.records, Clock: now, Leading: s.leading.Load, Witnessed: s.nominator.Recording,
		Wants:  &sweep.Wants{Finder: s.Gaps(s.Judge, s.theirs.Failure), Busy: s.theirs.Busy, Backfill: s.repairer.Backfill, Mended: s.repairer.Mended, Clock: now},
		Drifts: &sweep.Drifts{Judge: s.Judge, Comparisons: comparisons, Mending: s.repairer.Mending, Repair: s.repairer.Drifted},
	}
	s.Index.Listen(index.Listener{Planned: s.reregister.Raise})

	s.lease = &leader.Observer{Leases: s.Kube.CoordinationV1().Leases(s.Namespace)}
	s.loops = []func(context.Context){
		s.Run, s.records.Run, s.lease.Run, s.keeper.Run, s.approvals.Run, s.nominator.Run, s.followRequests, s.history.Run, s.keepSweeping,
		s.sweeper.Follow(s.connected, func() bool { return s.behind() == nil }),
	}
}
