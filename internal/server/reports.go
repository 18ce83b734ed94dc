package server

import (
	"context"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/reports"
)

// keepReports runs in observe mode too: a report changes nothing, and shows tenants what enforcing would do.
func (s *server) keepReports(ctx context.Context) {
	writer := &reports.Writer{
		Client: reports.ClientOf(s.Reader), Catalog: s.Catalog, Cleanups: s.records.All, SweepInterval: s.SweepInterval, Log: s.log,
		Findings: func() (report.Sweep, bool) { return s.sweeper.Report(), s.health().Current() },
		Active: func(name string) bool {
			namespace := s.Index.Namespace(name)
			return namespace != nil && namespace.DeletionTimestamp == nil
		},
	}
	if s.PolicyReports {
		writer.Run(ctx)
	} else {
		writer.Withdraw(ctx)
	}
}
